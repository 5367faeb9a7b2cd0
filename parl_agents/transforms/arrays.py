"""The few calls in which NumPy and Paddle differ. Paddle is only met while an export is traced."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

LARGEST = float(np.finfo(np.float32).max)


def library(values: Any) -> Any:
    return np if isinstance(values, np.ndarray) else sys.modules["paddle"]


def constant(numbers: Any, like: Any) -> Any:
    """`numbers` in a form that can be combined with `like`."""
    if isinstance(like, np.ndarray):
        return numbers
    return library(like).assign(
        np.atleast_1d(numbers).astype(float).clip(-LARGEST, LARGEST).astype("float32")
    )


def as_float(values: Any) -> Any:
    return (
        values.astype(np.float32, copy=False) if isinstance(values, np.ndarray) else values.astype("float32")
    )


def flat(values: Any) -> Any:
    """[rows, columns]."""
    if values.ndim == 2:
        return values
    if isinstance(values, np.ndarray):
        return values.reshape(len(values), math.prod(values.shape[1:]))
    return values.reshape([-1, math.prod(values.shape[1:])])


def joined(parts: Sequence[Any]) -> Any:
    """Each part flat, side by side."""
    return (
        flat(parts[0])
        if len(parts) == 1
        else library(parts[0]).concat([flat(part) for part in parts], axis=1)
    )
