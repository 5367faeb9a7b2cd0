"""The shape and dtype of one step's value. A spec is a dict from field names to these."""

import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from parl_agents.errors import InputError


@dataclass(frozen=True, init=False)
class ArraySpec:
    """The shape and dtype of one field in one step, as in `ArraySpec((84, 84, 4), "uint8")`.

    Attributes:
        shape: The shape, with no batch or time axis. Pass `()` for a scalar, or `n` for `(n,)`.
        dtype: A boolean, integer or float type, in any form that NumPy accepts.
    """

    shape: tuple[int, ...]
    dtype: np.dtype

    def __init__(self, shape: int | Iterable[int], dtype: DTypeLike) -> None:
        object.__setattr__(self, "shape", _checked_shape(shape))
        object.__setattr__(self, "dtype", _checked_dtype(dtype))


def step_bytes(spec: ArraySpec) -> int:
    return math.prod(spec.shape) * (spec.dtype.itemsize or 4)  # text has no width of its own


def spec_bytes(spec: Mapping[str, ArraySpec]) -> int:
    return sum(map(step_bytes, spec.values()))


def _checked_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    sizes: tuple[Any, ...] = (
        tuple(shape) if isinstance(shape, Iterable) and not isinstance(shape, str) else (shape,)
    )
    if not all(isinstance(size, int | np.integer) and size is not True and size > 0 for size in sizes):
        raise InputError(
            f"a shape holds positive whole numbers, such as (84, 84, 4), or () for a scalar; got {shape!r}. "
            "It describes one step, so leave out the batch axis."
        )
    return tuple(map(operator.index, sizes))


def _checked_dtype(dtype: DTypeLike) -> np.dtype:
    try:
        # NumPy would read None as float64.
        if dtype is not None and np.dtype(dtype).kind in "biuf":
            return np.dtype(np.dtype(dtype).name)  # in native byte order
    except (TypeError, ValueError, SyntaxError):
        pass
    raise InputError(f'a dtype is a boolean, integer or float type, such as "float32"; got {dtype!r}')
