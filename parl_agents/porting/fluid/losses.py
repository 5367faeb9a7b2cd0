"""fluid's losses and distributions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor

from parl_agents.porting.fluid import arithmetic, tensors
from parl_agents.porting.fluid.graph import Variable, operation

_log = arithmetic.CALLS["log"]


def _picked(values: Tensor, label: Tensor) -> Tensor:
    return values.take_along_axis(label.astype("int64").reshape([*values.shape[:-1], 1]), -1)


def cross_entropy(input: Tensor, label: Tensor, soft_label: bool = False) -> Tensor:
    """`input` holds probabilities, while Paddle 3's function takes logits."""
    tiny = np.finfo(np.float32).tiny.item()
    if soft_label:
        return -(label * (input + tiny).log()).sum(-1, keepdim=True)
    return -(_picked(input, label) + tiny).log()


def softmax_with_cross_entropy(logits: Tensor, label: Tensor, soft_label: bool = False) -> Tensor:
    log_probs = F.log_softmax(logits)
    return -(label * log_probs).sum(-1, keepdim=True) if soft_label else -_picked(log_probs, label)


def huber_loss(input: Tensor, label: Tensor, delta: float) -> Tensor:
    error = (input - label.reshape(input.shape)).abs()
    return paddle.where(error <= delta, 0.5 * error.square(), delta * (error - 0.5 * delta))


def smooth_l1(x: Tensor, y: Tensor, *, sigma: float | None = None) -> Tensor:
    """The loss is summed over each row."""
    steepness = (sigma or 1.0) ** 2
    return steepness * huber_loss(x, y, 1 / steepness).reshape([x.shape[0], -1]).sum(1, keepdim=True)


def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    return arithmetic.elementwise(paddle.subtract, input, label).square()


@operation
def _noise(shape: list[int], like: Tensor) -> Tensor:
    return paddle.randn([*shape, *like.shape], like.dtype)


@operation
def _draws(noise: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    return loc + noise * scale


def _as_variable(value: Any) -> Any:
    is_ready = isinstance(value, Variable | Tensor)
    return value if is_ready else tensors.assign(np.array(value, np.float32, ndmin=1))


class Normal:
    def __init__(self, loc: Any, scale: Any) -> None:
        self.loc, self.scale = _as_variable(loc), _as_variable(scale)
        self._is_single = isinstance(loc, float) and isinstance(scale, float)

    def sample(self, shape: list[int], seed: int = 0) -> Any:
        """The sample is reparameterised, so the gradient flows through it."""
        draws = _draws(_noise(shape, self.loc + self.scale), self.loc, self.scale)
        return tensors.CALLS["reshape"](draws, shape) if self._is_single else draws

    def log_prob(self, value: Any) -> Any:
        distance = (value - self.loc) / self.scale
        return -0.5 * distance * distance - _log(self.scale) - 0.5 * math.log(2 * math.pi)

    def entropy(self) -> Any:
        return 0.5 * math.log(2 * math.pi * math.e) + _log(self.loc * 0.0 + self.scale)

    def kl_divergence(self, other: "Normal") -> Any:
        ratio, distance = self.scale / other.scale, (self.loc - other.loc) / other.scale
        return 0.5 * (ratio * ratio + distance * distance - 1.0) - _log(ratio)


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "cross_entropy": cross_entropy,
    "softmax_with_cross_entropy": softmax_with_cross_entropy,
    "sigmoid_cross_entropy_with_logits": lambda x, label: F.softplus(x) - x * label,
    "square_error_cost": square_error_cost,
    "mse_loss": lambda input, label: square_error_cost(input, label).mean(),
    "huber_loss": huber_loss,
    "smooth_l1": smooth_l1,
}
CALLS = {name: operation(function) for name, function in _FUNCTIONS.items()} | {"Normal": Normal}
