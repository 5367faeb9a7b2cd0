import copy
import math

import paddle

from parl_agents.algorithms.sac.config import Config
from parl_agents.compat import parl
from parl_agents.nn.distributions import squashed_gaussian
from parl_agents.nn.modes import Modes
from parl_agents.nn.optim import FusedAdam, PolyakAverage, frozen, gradient_step
from parl_agents.nn.two_cores import on_two_cores
from parl_agents.types import Row


class SAC(parl.Algorithm):
    """SAC (Haarnoja et al., 2018, "Soft Actor-Critic Algorithms and Applications").

    With a and a' drawn from the policy at obs and next_obs, and alpha the learned temperature:

        target           = reward + discount * (min_i Q_target_i(next_obs, a') - alpha * log pi(a'))
        critic_loss      = mean(sum_i (Q_i(obs, action) - target)^2) / 2
        actor_loss       = mean(alpha * log pi(a) - min_i Q_i(obs, a))
        temperature_loss = log(alpha) * (entropy - target_entropy)

    Rewards and discounts are [N, 1]. `noise` and `next_noise` are standard normal, shaped like the actions.

    Args:
        model: A Model with `forward`, `policy`, `value`, `get_actor_params` and `get_critic_params`.
        config: The settings. This class reads `lr`, `tau`, `temperature`, `target_entropy` and
            `max_grad_norm`.
        act_dim: The number of action dimensions, by which `config.target_entropy` is multiplied.
    """

    unsaved = ("numbers", "_critics")

    def __init__(self, model: parl.Model, config: Config, act_dim: int) -> None:
        super().__init__(model)
        self.config = config
        self.target_entropy = config.target_entropy * act_dim
        self.target_model = copy.deepcopy(model)
        self._critics = list(model.get_critic_params())
        self.polyak = PolyakAverage(self.target_model, model, skipping=model.get_actor_params())
        start = paddle.nn.initializer.Constant(math.log(config.temperature))
        self.log_temperature = paddle.create_parameter([1], "float32", default_initializer=start)
        self.actor_optimizer = FusedAdam(config.lr, [*model.get_actor_params(), self.log_temperature])
        self.critic_optimizer = FusedAdam(config.lr, self._critics)
        self.modes = Modes([model], [self.target_model])
        self.numbers: Row = {}  # the last update's metrics, for the log

    def predict(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.model(obs)

    def sample(self, obs: paddle.Tensor, noise: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        """An action, and its log-probability."""
        mean, log_std = self.model.policy(obs)
        return squashed_gaussian(mean, log_std, noise)

    @on_two_cores()
    def learn(
        self,
        obs: paddle.Tensor,
        action: paddle.Tensor,
        reward: paddle.Tensor,
        next_obs: paddle.Tensor,
        discount: paddle.Tensor,
        noise: paddle.Tensor,
        next_noise: paddle.Tensor,
    ) -> paddle.Tensor:
        """One update of the critics, then of the actor and the temperature. Returns the critics' loss."""
        temperature = math.exp(self.log_temperature.item())
        with paddle.no_grad(), self.modes.evaluating():
            next_action, next_log_prob = self.sample(next_obs, next_noise)
            next_q = paddle.minimum(*self.target_model.value(next_obs, next_action))
            target = reward + discount * (next_q - next_log_prob * temperature)
        q1, q2 = self.model.value(obs, action)
        critic_loss = ((q1 - target).square() + (q2 - target).square()).mean() * 0.5
        gradient_step(self.critic_optimizer, critic_loss, self.config.max_grad_norm)

        with frozen(self._critics):
            new_action, log_prob = self.sample(obs, noise)
            q = paddle.minimum(*self.model.value(obs, new_action))
            actor_loss = (log_prob * temperature - q).mean()
            entropy = -float(log_prob.numpy().mean())
            # With too little entropy the temperature rises.
            temperature_loss = self.log_temperature * (entropy - self.target_entropy)
            gradient_step(self.actor_optimizer, actor_loss + temperature_loss, self.config.max_grad_norm)
        self.polyak.update(1 - self.config.tau)

        self.numbers = {"policy_loss": actor_loss.item(), "entropy": entropy, "temperature": temperature}
        self.numbers["q_mean"] = float(q1.numpy().mean())
        return critic_loss
