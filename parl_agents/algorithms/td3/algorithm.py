import copy

import paddle

from parl_agents.algorithms.td3.config import Config
from parl_agents.compat import parl
from parl_agents.nn.modes import Modes
from parl_agents.nn.optim import FusedAdam, PolyakAverage, frozen, gradient_step
from parl_agents.nn.two_cores import on_two_cores
from parl_agents.types import Row


class TD3(parl.Algorithm):
    """Rewards and discounts are columns, [N, 1]. `noise` is standard normal, in the shape of the actions."""

    unsaved = ("numbers", "_critics")

    def __init__(self, model: parl.Model, config: Config) -> None:
        super().__init__(model)
        self.config, self.updates = config, 0
        self.target_model, self._critics = copy.deepcopy(model), list(model.get_critic_params())
        self.polyak = PolyakAverage(self.target_model, model)
        self.actor_optimizer = FusedAdam(config.lr, list(model.get_actor_params()))
        self.critic_optimizer = FusedAdam(config.lr, self._critics)
        self.modes = Modes([model], [self.target_model])
        self.numbers: Row = {}  # of the last update, for the log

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
        """One update of the critics, and at times of the actor and targets. Returns the critics' loss."""
        config = self.config
        with paddle.no_grad(), self.modes.evaluating():
            smoothing = (noise * config.target_noise).clip(-config.noise_clip, config.noise_clip)
            next_action = (self.target_model(next_obs) + smoothing).clip(-1, 1)
            target = reward + discount * paddle.minimum(*self.target_model.value(next_obs, next_action))
        first, second = self.model.value(obs, action)
        critic_loss = ((first - target).square() + (second - target).square()).mean()
        gradient_step(self.critic_optimizer, critic_loss, config.max_grad_norm)
        self.numbers, self.updates = {"q_mean": float(first.numpy().mean())}, self.updates + 1

        if self.updates % config.policy_delay == 0:
            with frozen(self._critics):
                actor_loss = -self.model.value(obs, self.model(obs))[0].mean()
                gradient_step(self.actor_optimizer, actor_loss, config.max_grad_norm)
            self.polyak.update(1 - config.tau)
            self.numbers["policy_loss"] = actor_loss.item()
        return critic_loss
