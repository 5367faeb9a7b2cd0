"""fluid's elementwise calls, reductions and activations, and the operators of a Variable."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from parl_agents.porting.fluid.graph import Variable, operation

Call = Callable[..., Any]

_PLAIN = "abs ceil cos erf exp floor log reciprocal round rsqrt sign sin sqrt square tanh atan acos asin"
ACTIVATIONS: dict[str, Call] = {
    **{name: functools.partial(lambda call, x: call(x), getattr(paddle, name)) for name in _PLAIN.split()},
    "relu": lambda x: F.relu(x),
    "relu6": lambda x, threshold=6.0: x.clip(0, threshold),
    "leaky_relu": lambda x, alpha=0.02: F.leaky_relu(x, alpha),
    "elu": lambda x, alpha=1.0: F.elu(x, alpha),
    "selu": lambda x: F.selu(x),
    "gelu": lambda x, approximate=False: F.gelu(x, approximate),
    "swish": lambda x, beta=1.0: x * F.sigmoid(beta * x),
    "sigmoid": lambda x: F.sigmoid(x),
    "logsigmoid": lambda x: F.log_sigmoid(x),
    "softplus": lambda x: F.softplus(x),
    "softsign": lambda x: F.softsign(x),
    "softmax": lambda input, use_cudnn=False, axis=-1: F.softmax(input, axis),
    "log_softmax": lambda input, axis=-1: F.log_softmax(input, axis),
}
_BINARY: dict[str, Call] = {
    "add": paddle.add,
    "sub": paddle.subtract,
    "mul": paddle.multiply,
    "div": lambda x, y: x / y if x.is_floating_point() else (x / y).astype(x.dtype),
    "pow": paddle.pow,
    "mod": paddle.remainder,
    # At a tie fluid sends the gradient to y, while Paddle 3 splits it. PPO's first update is all ties.
    "min": lambda x, y: paddle.where(x < y, x, y),
    "max": lambda x, y: paddle.where(x > y, x, y),
}
_COMPARISONS = {
    "less_than": "lt",
    "less_equal": "le",
    "greater_than": "gt",
    "greater_equal": "ge",
    "equal": "eq",
    "not_equal": "ne",
}


def activated(x: Tensor, act: str | None) -> Tensor:
    if act and act not in ACTIVATIONS:
        raise ValueError(f"the activation {act!r} is not covered; these are: {', '.join(ACTIVATIONS)}")
    return ACTIVATIONS[act](x) if act else x


def elementwise(combine: Call, x: Tensor, y: Tensor, axis: int = -1, act: str | None = None) -> Tensor:
    """Broadcast as fluid does: the operand with fewer axes is aligned at `axis`. -1 means NumPy's rule."""
    y = y if y.dtype == x.dtype else y.astype(x.dtype)
    if axis != -1 and x.ndim != y.ndim:
        rank = max(x.ndim, y.ndim)
        x, y = (
            part if part.ndim == rank else part.reshape(([1] * axis + part.shape + [1] * rank)[:rank])
            for part in (x, y)
        )
    return activated(combine(x, y), act)


def _reduce(reduce: Call, input: Tensor, dim: Any = None, keep_dim: bool = False) -> Tensor:
    return reduce(input, axis=dim, keepdim=keep_dim)


def scale(
    x: Tensor, scale: Any = 1.0, bias: float = 0.0, bias_after_scale: bool = True, act: str | None = None
) -> Tensor:
    return activated(x * scale + bias if bias_after_scale else (x + bias) * scale, act)


def clip_by_norm(x: Tensor, max_norm: float) -> Tensor:
    return x * (max_norm / x.square().sum().sqrt().clip(min=max_norm))


def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1.0
) -> Tensor:
    return alpha * paddle.matmul(x, y, transpose_x, transpose_y)


_FUNCTIONS: dict[str, Call] = {
    **ACTIVATIONS,
    **{f"elementwise_{name}": functools.partial(elementwise, call) for name, call in _BINARY.items()},
    **{name: functools.partial(elementwise, getattr(operator, sign)) for name, sign in _COMPARISONS.items()},
    **{
        f"reduce_{name}": functools.partial(_reduce, getattr(paddle, name))
        for name in ("sum", "mean", "max", "min", "prod", "all", "any")
    },
    **{f"logical_{name}": getattr(paddle, f"logical_{name}") for name in ("and", "or", "not", "xor")},
    "mean": lambda x: x.mean(),
    "sum": lambda x: paddle.add_n(x),
    "sums": lambda input: paddle.add_n(input),
    "pow": lambda x, factor=1.0: x**factor,
    "clip": lambda x, min, max: x.clip(float(min), float(max)),
    "l2_normalize": lambda x, axis, epsilon=1e-12: x / (x.square().sum(axis, keepdim=True) + epsilon).sqrt(),
    "mul": lambda x, y: x.flatten(1) @ y.flatten(1),
    "scale": scale,
    "clip_by_norm": clip_by_norm,
    "matmul": matmul,
}
CALLS = {name: operation(function) for name, function in _FUNCTIONS.items()}


def _operator(combine: Call, is_reflected: bool = False) -> Call:
    @operation
    def apply(own: Tensor, other: Any, axis: int) -> Tensor:
        other = other.astype(own.dtype) if isinstance(other, Tensor) else paddle.full([1], other, own.dtype)
        return elementwise(combine, *((other, own) if is_reflected else (own, other)), axis)

    def method(own: Variable, other: Any) -> Variable:
        if not isinstance(other, Variable):
            return apply(own, float(other), -1)
        # Unlike NumPy, fluid aligns the batch axes, so that [N, 1] * [N] is [N, 1].
        return apply(own, other, 0 if other.shape[:1] == (-1,) else -1)

    return method


def _give_operators() -> None:
    methods: dict[str, Call] = {
        "__neg__": lambda own: own * -1.0,
        "__getitem__": operation(lambda x, index: x[tuple(index) if isinstance(index, list) else index]),
        "astype": operation(lambda x, dtype: x.astype(dtype)),
    }
    for name in ("add", "sub", "mul", "div", "pow", "mod"):
        word = name.replace("div", "truediv")
        methods[f"__{word}__"] = _operator(_BINARY[name])
        methods[f"__r{word}__"] = _operator(_BINARY[name], is_reflected=True)
    for sign in _COMPARISONS.values():
        methods[f"__{sign}__"] = _operator(getattr(operator, sign))
    for name, method in methods.items():
        setattr(Variable, name, method)


_give_operators()
