"""Checking a field's values against its spec or space. `label` names the field in error messages."""

from typing import Any

import numpy as np

from parl_agents.errors import InputError


def check_shape(
    label: str,
    shape: tuple[int, ...],
    expected: tuple[int, ...],
    advice: str,
    by: str = "expected",
    error: type[InputError] = InputError,
) -> None:
    if shape != expected:
        raise error(f"{label} has shape {shape}, {by} {expected}. {advice}")


def check_finite(label: str, values: np.ndarray, advice: str, error: type[InputError] = InputError) -> None:
    if values.dtype.kind == "f" and np.count_nonzero(np.isfinite(values)) != values.size:
        raise error(f"there is NaN or infinity in {label}. {advice}")


def refuse_outside(label: str, outside: np.ndarray, space: Any, advice: str) -> None:
    if outside.size:
        raise InputError(f"{label} holds {outside[0]:g}, which is outside its space, {space}. {advice}")


def choice_counts(space: Any) -> np.ndarray:
    """The number of choices in each column of a Discrete or MultiDiscrete space."""
    return np.ravel(space.nvec if space.shape else space.n)


def checked_choices(label: str, values: np.ndarray, space: Any, advice: str) -> np.ndarray:
    """Check values of a Discrete or MultiDiscrete space, and return them counted from 0, a row per step."""
    rows = values.reshape(len(values), -1)
    index = rows.astype(np.float64) - np.ravel(space.start)
    wrong = (index < 0) | (index >= choice_counts(space)) | (index != np.rint(index))
    refuse_outside(label, rows[wrong], space, advice)
    return index.astype(np.int64)


def as_numbers(name: str, value: Any) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(f"field {name!r} is not a rectangular array of numbers: {error}") from error


def cast_exactly(name: str, given: Any, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`array` as `dtype`, if every value survives."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"field {name!r} must hold {dtype} numbers, got {array.dtype} values")
    if _always_fits(given, dtype):
        return array.astype(dtype)
    with np.errstate(all="ignore"):
        cast = array.astype(dtype)
        if array.dtype.kind == dtype.kind == "f":
            # A Python float has no width of its own, as in NumPy: it may round, but not overflow.
            rounds = type(given) in (float, list, tuple)
            lost = np.isinf(cast) != np.isinf(array) if rounds else (cast != array) & (array == array)
        else:
            # The first test misses rounded large integers; the second misses a wrapped sign.
            lost = (cast != array) | (cast.astype(array.dtype) != array)
    if lost.any():
        raise InputError(
            f"field {name!r} is {array.dtype} and the spec says {dtype}, which would store "
            f"{array[lost][0].item()} as {cast[lost][0].item()}. If that is meant, convert it with "
            f"np.asarray(value).astype('{dtype}'); otherwise change the spec."
        )
    return cast


def _always_fits(given: Any, dtype: np.dtype) -> bool:
    """A short cut for the everyday Python reward or action, which NumPy is slow to check."""
    if type(given) is float:
        return dtype.kind == "f" and abs(given) <= 65504  # the largest float16
    return type(given) is int and dtype.kind != "b" and 0 <= given <= 127
