import math

import numpy as np
import paddle

from parl_agents.algorithms.ppo.config import Config
from parl_agents.compat import parl
from parl_agents.core import Row
from parl_agents.nn.distributions import log_softmax
from parl_agents.nn.optim import FusedAdam, descend

LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class PPO(parl.Algorithm):
    """Everything given per step is a column, [N, 1], except observations and continuous actions."""

    unsaved = ("numbers",)

    def __init__(self, model: parl.Model, config: Config) -> None:
        super().__init__(model)
        self.config, self.clip_range = config, config.clip_range
        self.discrete = getattr(model, "log_std", None) is None
        self.optimizer = FusedAdam(config.lr, epsilon=1e-5, parameters=model.parameters())
        self.numbers: Row = {}  # of the last update, for the log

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
        log_ratio = log_prob - old_log_prob
        ratio = paddle.exp(log_ratio)
        clipped = ratio.clip(1 - self.clip_range, 1 + self.clip_range)
        gain = paddle.minimum(ratio * advantage, clipped * advantage)
        error = (value - target).square()
        loss = (self.config.value_coef * error - gain).mean()
        if self.config.entropy_coef:
            loss = loss - self.config.entropy_coef * self._entropy(output)
        self.numbers = self._diagnose(*(part.numpy() for part in (log_ratio, gain, error, output)))
        descend(self.optimizer, loss, self.config.max_grad_norm)
        return loss

    def _entropy(self, output: paddle.Tensor) -> paddle.Tensor:
        if self.discrete:
            return -(output.exp() * output).sum(1).mean()
        return (self.model.log_std + 0.5 + LOG_SQRT_2PI).sum()

    def _diagnose(
        self, log_ratio: np.ndarray, gain: np.ndarray, error: np.ndarray, output: np.ndarray
    ) -> Row:
        """In NumPy, where a small sum costs far less."""
        rows, change = len(gain), np.expm1(log_ratio)
        if self.discrete:
            entropy = -float(np.vdot(np.exp(output), output)) / rows
        else:
            entropy = float((self.model.log_std.numpy() + (0.5 + LOG_SQRT_2PI)).sum())
        return {
            "entropy": entropy,
            "policy_loss": -float(gain.sum()) / rows,
            "value_loss": float(error.sum()) / rows,
            "approx_kl": float((change - log_ratio).sum()) / rows,
            "clip_fraction": int(np.count_nonzero(abs(change) > self.clip_range)) / rows,
        }
