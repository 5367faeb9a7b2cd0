from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from parl_agents.algorithms.ppo.config import Config
from parl_agents.compat import parl
from parl_agents.nn.distributions import Categorical, Distribution, Gaussian
from parl_agents.nn.optim import FusedAdam, gradient_step
from parl_agents.nn.two_cores import on_two_cores
from parl_agents.types import Row

FIRST_SHARE, LEAST_SHARE = 0.3, 0.003  # of --lr, for the policy
FACTORS = 0.5, 1.5  # the limits of one round's change to that share


class PPO(parl.Algorithm):
    """Everything given per step is a column, [N, 1], except observations and continuous actions.

    `critic_params` are the weights that only the value uses. The policy's KL says nothing about them, so
    they get an optimiser of their own, whose rate is not steered.
    """

    unsaved = ("numbers",)

    def __init__(
        self,
        model: parl.Model,
        config: Config,
        policy: Distribution | None = None,
        critic_params: Sequence[paddle.Tensor] = (),
    ) -> None:
        super().__init__(model)
        self.config, self.clip_range = config, config.clip_range
        self.discrete = self.log_std is None
        self.policy = policy or (Categorical() if self.discrete else Gaussian())
        apart = list(critic_params) if config.target_kl else []
        weights = {id(weight): weight for weight in [*model.parameters(), *critic_params]}.values()
        others = [weight for weight in weights if not any(weight is each for each in apart)]
        self.optimizer = FusedAdam(config.lr, others, epsilon=1e-5)
        self.critic_optimizers = [FusedAdam(config.lr, apart)] if apart else []
        self.lr_share = FIRST_SHARE if config.target_kl else 1.0  # that the KL target allows
        self.numbers: Row = {}  # of the last update, for the log

    @property
    def log_std(self) -> Any:
        return getattr(self.model, "log_std", None)

    def anneal(self, remaining: float) -> None:
        """Use this fraction of the configured learning rate and clip range."""
        self.optimizer.set_lr(self.config.lr * remaining * self.lr_share)
        for optimizer in self.critic_optimizers:
            optimizer.set_lr(self.config.lr * remaining)
        self.clip_range = self.config.clip_range * remaining

    def steer(self, kl: float) -> None:
        """After a round that moved the policy by `kl`, choose the next one's learning rate."""
        if self.config.target_kl:
            factor = np.clip((self.config.target_kl / max(kl, 1e-9)) ** 0.5, *FACTORS)
            self.lr_share = float(np.clip(self.lr_share * factor, LEAST_SHARE, 1))

    def predict(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.model(obs)

    def policy_and_value(self, obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        return self.model.policy_and_value(obs)

    def evaluate_actions(
        self, obs: paddle.Tensor, action: paddle.Tensor, kept: Any = None
    ) -> tuple[paddle.Tensor, ...]:
        """log pi(action | obs), the value of obs, and the log-probabilities of any options.

        `kept` are the rows of `obs` that have an action, if not all do.
        """
        output, value = self.policy_and_value(obs)
        if kept is not None:
            output, value = output.gather(kept), value.gather(kept)
        log_prob, log_probs = self.policy.log_prob(output, self.log_std, action)
        return log_prob, value, log_probs

    @on_two_cores()
    def learn(
        self,
        obs: paddle.Tensor,
        action: paddle.Tensor,
        old_log_prob: paddle.Tensor,
        advantage: paddle.Tensor,
        target: paddle.Tensor,
        kept: Any = None,
    ) -> paddle.Tensor:
        log_prob, value, log_probs = self.evaluate_actions(obs, action, kept)
        log_ratio = log_prob - old_log_prob
        ratio = paddle.exp(log_ratio)
        clipped = ratio.clip(1 - self.clip_range, 1 + self.clip_range)
        gain = paddle.minimum(ratio * advantage, clipped * advantage)
        error = (value - target).square()
        loss = (self.config.value_coef * error - gain).mean()
        if self.config.entropy_coef:
            loss = loss - self.config.entropy_coef * self.policy.entropy(log_probs, self.log_std)
        self.numbers = self._diagnose(log_ratio, gain, error, log_probs, self.log_std)
        gradient_step(self.optimizer, loss, self.config.max_grad_norm, *self.critic_optimizers)
        return loss

    def _diagnose(self, *tensors: Any) -> Row:
        """In NumPy, where a small sum costs far less."""
        arrays: list[Any] = [part if part is None else part.numpy() for part in tensors]
        log_ratio, gain, error, log_probs, log_std = arrays
        rows, change = len(gain), np.expm1(log_ratio)
        return {
            "entropy": float(self.policy.entropy(log_probs, log_std)),
            "policy_loss": -float(gain.sum()) / rows,
            "value_loss": float(error.sum()) / rows,
            "approx_kl": float((change - log_ratio).sum()) / rows,
            "clip_fraction": int(np.count_nonzero(abs(change) > self.clip_range)) / rows,
        }
