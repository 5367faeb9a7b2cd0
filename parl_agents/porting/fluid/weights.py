"""Creating parameters: fluid's initialisers and ParamAttr."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import paddle
from paddle import Tensor

from parl_agents.nn.tensors import tensor
from parl_agents.porting import notes
from parl_agents.porting.fluid.graph import current, stored, unique_name

Initializer = Callable[[list[int]], Tensor]

dynamic_parameters: WeakValueDictionary[int, Tensor] = WeakValueDictionary()


def constant(value: float = 0.0, force_cpu: bool = False) -> Initializer:
    return lambda shape: paddle.full(shape, value)


def uniform(low: float = -1.0, high: float = 1.0, seed: int = 0) -> Initializer:
    return lambda shape: paddle.uniform(shape, min=low, max=high)


def normal(loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> Initializer:
    return lambda shape: loc + scale * paddle.randn(shape)


def truncated_normal(loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> Initializer:
    bound = math.erf(math.sqrt(2))  # two deviations
    return lambda shape: loc + scale * math.sqrt(2) * paddle.uniform(shape, min=-bound, max=bound).erfinv()


def _fans(shape: list[int]) -> tuple[int, int]:
    if len(shape) <= 2:
        return shape[0], shape[-1]
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])


def _with_variance(variance: float, is_uniform: bool) -> Initializer:
    limit = math.sqrt(3 * variance)
    return uniform(-limit, limit) if is_uniform else normal(0, math.sqrt(variance))


def xavier(uniform: bool = True, fan_in: int = 0, fan_out: int = 0, seed: int = 0) -> Initializer:
    def initialize(shape: list[int]) -> Tensor:
        own_in, own_out = _fans(shape)
        return _with_variance(2 / ((fan_in or own_in) + (fan_out or own_out)), uniform)(shape)

    return initialize


def msra(uniform: bool = True, fan_in: int = 0, seed: int = 0) -> Initializer:
    return lambda shape: _with_variance(2 / (fan_in or _fans(shape)[0]), uniform)(shape)


def from_array(value: np.ndarray) -> Initializer:
    return lambda shape: tensor(value).reshape(shape)


@dataclass
class ParamAttr:
    name: str | None = None
    initializer: Initializer | None = None
    learning_rate: float = 1.0
    regularizer: Callable[[Tensor], Tensor] | None = None
    trainable: bool = True
    place: tuple[str, int] = field(default_factory=notes.place, init=False)  # where the layer is defined

    @staticmethod
    def _to_attr(given: Any) -> Any:  # PARL calls it by this name
        if isinstance(given, ParamAttr) or given is False:
            return given
        return ParamAttr(given) if isinstance(given, str) else ParamAttr(initializer=given or None)


def parameter(
    given: Any, key: str, shape: Sequence[int], default: Initializer, dtype: Any = "float32"
) -> Any:
    """Create a parameter: a Variable, or in dygraph a tensor. None if `given` is False, as for no bias."""
    attr = ParamAttr._to_attr(given)
    shape = [int(size) for size in shape]
    if attr is False:
        return None

    def initialize() -> Tensor:
        value = (attr.initializer or default)(shape).astype(dtype)
        value.stop_gradient = not attr.trainable
        return value

    if current.is_dynamic:
        made = paddle.create_parameter(shape, dtype)
        made.set_value(initialize())
        dynamic_parameters[id(made)] = made
    else:
        made = stored(attr.name or unique_name(key), shape, dtype, initialize)
    made.attr = attr
    made.trainable = attr.trainable
    made.stop_gradient = not attr.trainable
    return made


def create_parameter(
    shape: Sequence[int],
    dtype: Any,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Any:
    default = default_initializer or (constant() if is_bias else xavier())
    return parameter(attr or name, unique_name("create_parameter") + ".w", shape, default, dtype)


_INITIALIZERS: dict[str, Callable[..., Initializer]] = {
    "Constant": constant,
    "Uniform": uniform,
    "Normal": normal,
    "TruncatedNormal": truncated_normal,
    "Xavier": xavier,
    "MSRA": msra,
    "NumpyArray": from_array,
}
INITIALIZERS = {name + ending: make for name, make in _INITIALIZERS.items() for ending in ("", "Initializer")}
