"""From a network's outputs to actions and their log-probabilities. Options lie along the last axis."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import paddle

from parl_agents.nn.tensors import tensor

# Paddle's own log_softmax takes time quadratic in the classes on a CPU; up to here it is still the quicker.
FEW_CLASSES = 64


def log_softmax(logits: paddle.Tensor) -> paddle.Tensor:
    """Over the last axis, and quick for any number of actions."""
    if logits.shape[-1] <= FEW_CLASSES:
        return paddle.nn.functional.log_softmax(logits)
    return logits - paddle.logsumexp(logits, axis=-1, keepdim=True)


def draw(prob: np.ndarray, rng: np.random.Generator) -> Any:
    """One action for each row of probabilities."""
    # The last total may round below 1, and the gap must not go to an action of probability 0.
    totals = prob.cumsum(-1)
    return (totals[..., :-1] <= rng.random((*prob.shape[:-1], 1)) * totals[..., -1:]).sum(-1)


def entropy(prob: np.ndarray) -> float:
    """The mean over rows of probabilities, in nats."""
    return float(-(prob * np.log(prob + 1e-30)).sum(-1).mean())


LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
LOG_STD_RANGE = -20.0, 2.0
NEVER = -1e9  # a logit whose probability is 0, and that can still be multiplied by it


class Distribution(Protocol):
    """`acted` is what a Model's forward gives, and `output` its logits or means. `log_std` may be None."""

    def sample(self, acted: np.ndarray, log_std: Any, rng: np.random.Generator) -> np.ndarray: ...

    def greedy(self, acted: np.ndarray) -> np.ndarray: ...

    def as_tensor(self, action: np.ndarray) -> paddle.Tensor: ...

    def log_prob(
        self, output: paddle.Tensor, log_std: Any, action: paddle.Tensor
    ) -> tuple[paddle.Tensor, Any]:
        """A column, and the log-probabilities of all options, from which `entropy` follows."""

    def entropy(self, log_probs: Any, log_std: Any) -> Any:
        """The mean over rows. It takes tensors, or arrays, in which a small sum costs far less."""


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
        return -(log_probs.exp() * log_probs).flatten(1).sum(1).mean()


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
    """tanh(mean + std * noise), and as a column its log-probability, which counts how tanh crowds values."""
    log_std = log_std.clip(*LOG_STD_RANGE)
    action = paddle.tanh(mean + log_std.exp() * noise)
    crowding = (1 - action.square() + 1e-6).log()
    return action, (noise.square().scale(-0.5, -LOG_SQRT_2PI) - log_std - crowding).sum(1, keepdim=True)


class ProductDistribution:
    """Independent choices among `counts` options each, then `values` Gaussians. Forward gives the outputs."""

    def __init__(self, counts: Sequence[int], values: int) -> None:
        self.choices, self.options, self.values = len(counts), sum(counts), values
        # As [choices, widest], so that all choices take one operation.
        places = np.arange(max(counts))
        is_option = places < np.array(counts)[:, None]
        self._columns = (np.cumsum([0, *counts[:-1]])[:, None] + places) * is_option
        self._padding = np.where(is_option, 0, NEVER)

    def sample(self, acted: np.ndarray, log_std: Any, rng: np.random.Generator) -> np.ndarray:
        logits = acted[:, self._columns] + self._padding
        values = Gaussian().sample(acted[:, self.options :], self._own(log_std), rng)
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
            total = total + Gaussian().log_prob(means, self._own(log_std), values)[0]
        return total, log_probs

    def entropy(self, log_probs: Any, log_std: Any) -> Any:
        entropy = Categorical().entropy(log_probs, None)
        return entropy + Gaussian().entropy(None, self._own(log_std)) if self.values else entropy

    def _own(self, log_std: Any) -> Any:
        """A Model has one for each output, or one for all."""
        flat = log_std.reshape([-1])
        return flat[self.options :] if len(flat) > 1 else flat

    def _joined(self, choices: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.concatenate([choices, values], axis=1, dtype=np.float32) if self.values else choices
