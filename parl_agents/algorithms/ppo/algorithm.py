import math

import paddle
from paddle.nn.functional import log_softmax

from parl_agents.algorithms.ppo.config import Config
from parl_agents.compat import parl
from parl_agents.runtime.optim import descend

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class PPO(parl.Algorithm):
    """Everything given per step is a column, [N, 1], except observations and continuous actions."""

    def __init__(self, model: parl.Model, config: Config) -> None:
        super().__init__(model)
        self.config, self.clip_range = config, config.clip_range
        self.discrete = getattr(model, "log_std", None) is None
        self.optimizer = paddle.optimizer.Adam(
            config.lr, epsilon=1e-5, parameters=model.parameters(), use_multi_tensor=True
        )

    def anneal(self, remaining: float) -> None:
        """Use this fraction of the configured learning rate and clip range."""
        self.optimizer.set_lr(self.config.lr * remaining)
        self.clip_range = self.config.clip_range * remaining

    def predict(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.model(obs)

    def assess(self, obs: paddle.Tensor, action: paddle.Tensor) -> tuple[paddle.Tensor, ...]:
        """log pi(action | obs), the value of obs, and the policy's log-probabilities or mean."""
        output, value = self.model.policy_and_value(obs)
        if self.discrete:
            output = log_softmax(output)
            return paddle.take_along_axis(output, action, axis=1, broadcast=False), value, output
        log_std = self.model.log_std
        deviation = (action - output) * paddle.exp(-log_std)
        return (-0.5 * deviation.square() - log_std - LOG_SQRT_2PI).sum(1, keepdim=True), value, output

    def learn(
        self,
        obs: paddle.Tensor,
        action: paddle.Tensor,
        old_log_prob: paddle.Tensor,
        advantage: paddle.Tensor,
        target: paddle.Tensor,
    ) -> paddle.Tensor:
        log_prob, value, output = self.assess(obs, action)
        ratio = paddle.exp(log_prob - old_log_prob)
        clipped = ratio.clip(1 - self.clip_range, 1 + self.clip_range)
        gain = paddle.minimum(ratio * advantage, clipped * advantage)
        loss = (self.config.value_coef * (value - target).square() - gain).mean()
        if self.config.entropy_coef:
            loss = loss - self.config.entropy_coef * self._entropy(output)
        descend(self.optimizer, loss, self.config.max_grad_norm)
        return loss

    def _entropy(self, output: paddle.Tensor) -> paddle.Tensor:
        if self.discrete:
            return -(output.exp() * output).sum(1).mean()
        return (self.model.log_std + 0.5 + LOG_SQRT_2PI).sum()
