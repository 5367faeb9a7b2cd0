"""Action distributions: from a network's outputs to actions and their log-probabilities."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import paddle

from parl_agents.nn.tensors import tensor

# Paddle's own log_softmax takes time quadratic in the classes on a CPU; up to here it is still the quicker.
FEW_CLASSES = 64


def log_softmax(logits: paddle.Tensor) -> paddle.Tensor:
    """Return the log-softmax over the last axis. It stays fast with any number of actions.

    Args:
        logits: Unnormalised log-probabilities, with the actions along the last axis.
    """
    if logits.shape[-1] <= FEW_CLASSES:
        return paddle.nn.functional.log_softmax(logits)
    return logits - paddle.logsumexp(logits, axis=-1, keepdim=True)


def draw(prob: np.ndarray, rng: np.random.Generator) -> Any:
    """Sample one action index for each row of probabilities.

    Args:
        prob: Probabilities, with the actions along the last axis. A row need not sum to 1.
        rng: The random generator to draw from.
    """
    # Scale by the row's sum: it may round below 1, and the gap must not go to an action of probability 0.
    totals = prob.cumsum(-1)
    return (totals[..., :-1] <= rng.random((*prob.shape[:-1], 1)) * totals[..., -1:]).sum(-1)


def entropy(prob: np.ndarray) -> float:
    """The mean entropy of rows of probabilities, in nats."""
    return float(-(prob * np.log(prob + 1e-30)).sum(-1).mean())


LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
LOG_STD_RANGE = -20.0, 2.0
NEVER = -1e9  # a logit of probability 0; it is finite, because 0 * -inf would be NaN


class Distribution(Protocol):
    """An action distribution.

    `acted` is the result of a Model's forward, which for a discrete action is probabilities. `output` is the
    logits or the means. `log_std` is None for a discrete action.
    """

    def sample(self, acted: np.ndarray, log_std: Any, rng: np.random.Generator) -> np.ndarray: ...

    def greedy(self, acted: np.ndarray) -> np.ndarray: ...

    def as_tensor(self, action: np.ndarray) -> paddle.Tensor: ...

    def log_prob(
        self, output: paddle.Tensor, log_std: Any, action: paddle.Tensor
    ) -> tuple[paddle.Tensor, Any]:
        """The log-probability of `action`, [N, 1], and those of all discrete options, for `entropy`."""

    def entropy(self, log_probs: Any, log_std: Any) -> Any:
        """The mean entropy over rows. It takes tensors, or arrays, which are faster for logging."""


class Categorical:
    def sample(self, acted: np.ndarray, log_std: Any, rng: np.random.Generator) -> np.ndarray:
        return draw(acted, rng)

    def greedy(self, acted: np.ndarray) -> np.ndarray:
        return acted.argmax(-1)

    def as_tensor(self, action: np.ndarray) -> paddle.Tensor:
        return tensor(action[:, None], "int64")

    def log_prob(
        self, output: paddle.Tensor, log_std: Any, action: paddle.Tensor
    ) -> tuple[paddle.Tensor, Any]:
        log_probs = log_softmax(output)
        return paddle.take_along_axis(log_probs, action, axis=-1, broadcast=False), log_probs

    def entropy(self, log_probs: Any, log_std: Any) -> Any:
        if isinstance(log_probs, np.ndarray):
            return -float(np.vdot(np.exp(log_probs), log_probs)) / len(log_probs)
        return (log_probs.exp() * log_probs).sum() * (-1 / log_probs.shape[0])


class Gaussian:
    def sample(self, acted: np.ndarray, log_std: Any, rng: np.random.Generator) -> np.ndarray:
        return acted + np.exp(log_std) * rng.standard_normal(acted.shape, np.float32)

    def greedy(self, acted: np.ndarray) -> np.ndarray:
        return acted

    def as_tensor(self, action: np.ndarray) -> paddle.Tensor:
        return tensor(action)

    def log_prob(
        self, output: paddle.Tensor, log_std: Any, action: paddle.Tensor
    ) -> tuple[paddle.Tensor, Any]:
        deviation = (action - output) * paddle.exp(-log_std)
        return (-0.5 * deviation.square() - log_std - LOG_SQRT_2PI).sum(1, keepdim=True), None

    def entropy(self, log_probs: Any, log_std: Any) -> Any:
        return (log_std + 0.5 + LOG_SQRT_2PI).sum()


def squashed_gaussian(
    mean: paddle.Tensor, log_std: paddle.Tensor, noise: paddle.Tensor
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """The action tanh(mean + std * noise), and its log-probability, [N, 1], corrected for the tanh."""
    log_std = log_std.clip(*LOG_STD_RANGE)
    action = paddle.tanh(mean + log_std.exp() * noise)
    log_jacobian = (1 - action.square() + 1e-6).log()
    return action, (noise.square().scale(-0.5, -LOG_SQRT_2PI) - log_std - log_jacobian).sum(1, keepdim=True)


class ProductDistribution:
    """Independent categorical choices, with `counts` options each, followed by `values` Gaussians.

    The Model's forward returns the logits of all choices, and then the means.
    """

    def __init__(self, counts: Sequence[int], values: int) -> None:
        self.choices = len(counts)
        self.options = sum(counts)
        self.values = values
        # The logits are padded to [choices, most options], so that one operation handles all choices.
        places = np.arange(max(counts))
        is_option = places < np.array(counts)[:, None]
        self._columns = (np.cumsum([0, *counts[:-1]])[:, None] + places) * is_option
        self._padding = np.where(is_option, 0, NEVER)

    def sample(self, acted: np.ndarray, log_std: Any, rng: np.random.Generator) -> np.ndarray:
        logits = acted[:, self._columns] + self._padding
        values = Gaussian().sample(acted[:, self.options :], self._gaussian_log_std(log_std), rng)
        return self._joined((logits + rng.gumbel(size=logits.shape)).argmax(-1), values)

    def greedy(self, acted: np.ndarray) -> np.ndarray:
        return self._joined((acted[:, self._columns] + self._padding).argmax(-1), acted[:, self.options :])

    def as_tensor(self, action: np.ndarray) -> paddle.Tensor:
        return tensor(action)

    def log_prob(
        self, output: paddle.Tensor, log_std: Any, action: paddle.Tensor
    ) -> tuple[paddle.Tensor, Any]:
        logits = paddle.index_select(output, tensor(self._columns.ravel(), "int64"), axis=1)
        logits = logits.reshape([-1, *self._columns.shape]) + tensor(self._padding)
        chosen = action[:, : self.choices].astype("int64").unsqueeze(-1)
        each, log_probs = Categorical().log_prob(logits, None, chosen)
        total = each.sum(1)
        if self.values:
            means, values = output[:, self.options :], action[:, self.choices :]
            total = total + Gaussian().log_prob(means, self._gaussian_log_std(log_std), values)[0]
        return total, log_probs

    def entropy(self, log_probs: Any, log_std: Any) -> Any:
        entropy = Categorical().entropy(log_probs, None)
        return entropy + Gaussian().entropy(None, self._gaussian_log_std(log_std)) if self.values else entropy

    def _gaussian_log_std(self, log_std: Any) -> Any:
        """The Gaussians' part of `log_std`, which has an entry for each output or one for all."""
        flat = log_std.reshape([-1])
        return flat[self.options :] if len(flat) > 1 else flat

    def _joined(self, choices: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.concatenate([choices, values], axis=1, dtype=np.float32) if self.values else choices
