import copy

import paddle

from parl_agents.algorithms.td3.config import Config
from parl_agents.compat import parl
from parl_agents.nn.modes import Modes
from parl_agents.nn.optim import FusedAdam, PolyakAverage, frozen, gradient_step
from parl_agents.nn.two_cores import on_two_cores
from parl_agents.types import Row


class TD3(parl.Algorithm):
    """TD3 (Fujimoto et al., 2018, "Addressing Function Approximation Error in Actor-Critic Methods").

        next_action = clip(pi_target(next_obs) + clip(target_noise * noise, -noise_clip, noise_clip), -1, 1)
        target      = reward + discount * min_i Q_target_i(next_obs, next_action)
        critic_loss = mean(sum_i (Q_i(obs, action) - target)^2)
        actor_loss  = -mean(Q_1(obs, pi(obs)))

    The actor and the target networks are updated once in every `policy_delay` updates of the critics.
    Rewards and discounts are [N, 1]. `noise` is standard normal, shaped like the actions.

    Args:
        model: A Model with `forward`, `value`, `get_actor_params` and `get_critic_params`.
        config: The settings. This class reads `lr`, `tau`, `target_noise`, `noise_clip`, `policy_delay`
            and `max_grad_norm`.
    """

    unsaved = ("numbers", "_critics")

    def __init__(self, model: parl.Model, config: Config) -> None:
        super().__init__(model)
        self.config = config
        self.updates = 0
        self.target_model = copy.deepcopy(model)
        self._critics = list(model.get_critic_params())
        self.polyak = PolyakAverage(self.target_model, model)
        self.actor_optimizer = FusedAdam(config.lr, list(model.get_actor_params()))
        self.critic_optimizer = FusedAdam(config.lr, self._critics)
        self.modes = Modes([model], [self.target_model])
        self.numbers: Row = {}  # the last update's metrics, for the log

    def predict(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.model(obs)

    @on_two_cores()
    def learn(
        self,
        obs: paddle.Tensor,
        action: paddle.Tensor,
        reward: paddle.Tensor,
        next_obs: paddle.Tensor,
        discount: paddle.Tensor,
        noise: paddle.Tensor,
    ) -> paddle.Tensor:
        """Update the critics, and the actor and the targets if they are due. Returns the critics' loss."""
        config = self.config
        with paddle.no_grad(), self.modes.evaluating():
            smoothing = (noise * config.target_noise).clip(-config.noise_clip, config.noise_clip)
            next_action = (self.target_model(next_obs) + smoothing).clip(-1, 1)
            next_q = paddle.minimum(*self.target_model.value(next_obs, next_action))
            target = reward + discount * next_q
        q1, q2 = self.model.value(obs, action)
        critic_loss = ((q1 - target).square() + (q2 - target).square()).mean()
        gradient_step(self.critic_optimizer, critic_loss, config.max_grad_norm)
        self.numbers = {"q_mean": float(q1.numpy().mean())}
        self.updates += 1

        if self.updates % config.policy_delay == 0:
            with frozen(self._critics):
                q = self.model.value(obs, self.model(obs))[0]
                actor_loss = -q.mean()
                gradient_step(self.actor_optimizer, actor_loss, config.max_grad_norm)
            self.polyak.update(1 - config.tau)
            self.numbers["policy_loss"] = actor_loss.item()
        return critic_loss
