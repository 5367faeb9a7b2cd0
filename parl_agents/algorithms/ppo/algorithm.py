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

# With --target-kl, the policy's learning rate is --lr times a share that adapts after each rollout.
INITIAL_LR_SHARE = 0.3
MIN_LR_SHARE = 0.003
LR_FACTOR_RANGE = 0.5, 1.5  # limits what one rollout can multiply the share by


class PPO(parl.Algorithm):
    """PPO with a clipped objective (Schulman et al., 2017, "Proximal Policy Optimization Algorithms").

        ratio     = pi(action | obs) / pi_old(action | obs)
        surrogate = min(ratio * advantage, clip(ratio, 1 - clip_range, 1 + clip_range) * advantage)
        loss      = mean(value_coef * (V(obs) - target)^2 - surrogate) - entropy_coef * entropy

    Every per-step tensor is [N, 1], except observations, and actions that are vectors.

    Args:
        model: A Model with `forward`, `policy_and_value` and `log_std`, as in `ActorCritic`.
        config: The settings. This class reads `lr`, `clip_range`, `value_coef`, `entropy_coef`,
            `max_grad_norm` and `target_kl`.
        policy: The action distribution. The default is categorical if the model's `log_std` is None, and
            Gaussian otherwise.
        critic_params: The weights that only the value function uses. With `target_kl` they get their own
            optimiser, whose learning rate does not adapt, as the policy's KL says nothing about them.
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
        self.config = config
        self.clip_range = config.clip_range
        self.discrete = self.log_std is None
        self.policy = policy or (Categorical() if self.discrete else Gaussian())
        critic_only = list(critic_params) if config.target_kl else []
        weights = {id(weight): weight for weight in [*model.parameters(), *critic_params]}.values()
        others = [weight for weight in weights if not any(weight is each for each in critic_only)]
        self.optimizer = FusedAdam(config.lr, others, epsilon=1e-5)
        self.critic_optimizers = [FusedAdam(config.lr, critic_only)] if critic_only else []
        self.lr_share = INITIAL_LR_SHARE if config.target_kl else 1.0  # `adapt_lr` changes it
        self.numbers: Row = {}  # the last update's metrics, for the log

    @property
    def log_std(self) -> Any:
        return getattr(self.model, "log_std", None)

    def anneal(self, remaining: float) -> None:
        """Use this fraction of the configured learning rate and clip range."""
        self.optimizer.set_lr(self.config.lr * remaining * self.lr_share)
        for optimizer in self.critic_optimizers:
            optimizer.set_lr(self.config.lr * remaining)
        self.clip_range = self.config.clip_range * remaining

    def adapt_lr(self, kl: float) -> None:
        """Adapt the policy's learning rate towards `target_kl`, given the last rollout's `kl`."""
        if self.config.target_kl:
            factor = np.clip((self.config.target_kl / max(kl, 1e-9)) ** 0.5, *LR_FACTOR_RANGE)
            self.lr_share = float(np.clip(self.lr_share * factor, MIN_LR_SHARE, 1))

    def predict(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.model(obs)

    def policy_and_value(self, obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        return self.model.policy_and_value(obs)

    def evaluate_actions(
        self, obs: paddle.Tensor, action: paddle.Tensor, kept: Any = None
    ) -> tuple[paddle.Tensor, ...]:
        """Return log pi(action | obs), V(obs), and the log-probabilities of all discrete actions.

        If only some rows of `obs` have an action, as in a recurrent policy's sequences, `kept` indexes them.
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
        """Take one gradient step on a minibatch, and return the loss. `target` is the value target."""
        log_prob, value, log_probs = self.evaluate_actions(obs, action, kept)
        log_ratio = log_prob - old_log_prob
        ratio = paddle.exp(log_ratio)
        clipped = ratio.clip(1 - self.clip_range, 1 + self.clip_range)
        surrogate = paddle.minimum(ratio * advantage, clipped * advantage)
        value_error = (value - target).square()
        loss = (self.config.value_coef * value_error - surrogate).mean()
        if self.config.entropy_coef:
            loss = loss - self.config.entropy_coef * self.policy.entropy(log_probs, self.log_std)
        self.numbers = self._metrics(log_ratio, surrogate, value_error, log_probs, self.log_std)
        gradient_step(self.optimizer, loss, self.config.max_grad_norm, *self.critic_optimizers)
        return loss

    def _metrics(self, *tensors: Any) -> Row:
        """The update's metrics for the log. They are computed in NumPy, where small sums cost far less."""
        arrays: list[Any] = [part if part is None else part.numpy() for part in tensors]
        log_ratio, surrogate, value_error, log_probs, log_std = arrays
        rows = len(surrogate)
        change = np.expm1(log_ratio)  # ratio - 1
        return {
            "entropy": float(self.policy.entropy(log_probs, log_std)),
            "policy_loss": -float(surrogate.sum()) / rows,
            "value_loss": float(value_error.sum()) / rows,
            "approx_kl": float((change - log_ratio).sum()) / rows,
            "clip_fraction": int(np.count_nonzero(abs(change) > self.clip_range)) / rows,
        }
