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
    """Rewards and discounts are columns, [N, 1]. `noise` is standard normal, in the shape of the actions."""

    unsaved = ("numbers", "_critics")

    def __init__(self, model: parl.Model, config: Config, act_dim: int) -> None:
        super().__init__(model)
        self.config, self.target_entropy = config, config.target_entropy * act_dim
        self.target_model, self._critics = copy.deepcopy(model), list(model.get_critic_params())
        self.polyak = PolyakAverage(self.target_model, model, skipping=model.get_actor_params())
        start = paddle.nn.initializer.Constant(math.log(config.temperature))
        self.log_temperature = paddle.create_parameter([1], "float32", default_initializer=start)
        self.actor_optimizer = FusedAdam(config.lr, [*model.get_actor_params(), self.log_temperature])
        self.critic_optimizer = FusedAdam(config.lr, self._critics)
        self.modes = Modes([model], [self.target_model])
        self.numbers: Row = {}  # of the last update, for the log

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
            next_action, log_prob = self.sample(next_obs, next_noise)
            next_value = paddle.minimum(*self.target_model.value(next_obs, next_action))
            target = reward + discount * (next_value - log_prob * temperature)
        first, second = self.model.value(obs, action)
        critic_loss = ((first - target).square() + (second - target).square()).mean() * 0.5
        gradient_step(self.critic_optimizer, critic_loss, self.config.max_grad_norm)

        with frozen(self._critics):
            action, log_prob = self.sample(obs, noise)
            value = paddle.minimum(*self.model.value(obs, action))
            actor_loss, entropy = (log_prob * temperature - value).mean(), -float(log_prob.numpy().mean())
            # With too little entropy the temperature rises.
            temperature_loss = self.log_temperature * (entropy - self.target_entropy)
            gradient_step(self.actor_optimizer, actor_loss + temperature_loss, self.config.max_grad_norm)
        self.polyak.update(1 - self.config.tau)

        self.numbers = {"policy_loss": actor_loss.item(), "entropy": entropy, "temperature": temperature}
        self.numbers["q_mean"] = float(first.numpy().mean())
        return critic_loss
