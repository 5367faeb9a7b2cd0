"""The functions that rewrite.py inserts. Each changes a value only if today's libraries would refuse it."""

import sys
from typing import Any

import numpy as np

from parl_agents.porting.notes import note


def version_check(result: Any, passing: bool) -> bool:
    if bool(result) != passing:
        note("version-check")
    return passing


def integer(value: Any) -> Any:
    if isinstance(value, np.integer):
        note("numpy-integer")
        return int(value)
    return value


def number(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim and value.size == 1:
        note("one-element")
        return value.reshape(())
    return value


def formatted(text: str, values: Any) -> str:
    try:
        return text % values
    except TypeError:
        values = tuple(map(number, values)) if isinstance(values, tuple) else number(values)
    return text % values


def array(values: Any, *arguments: Any, **options: Any) -> np.ndarray:
    try:
        return np.array(values, *arguments, **options)
    except ValueError as error:
        if options.get("copy") is False:
            options["copy"] = None
        elif "inhomogeneous" in str(error) and not arguments and options.get("dtype") is None:
            options["dtype"] = object
        elif "inhomogeneous" in str(error) and all(np.size(value) == 1 for value in values):
            values = [np.asarray(value).item() for value in values]
        else:
            raise
    note("array-call")
    return array(values, *arguments, **options)


def shape(value: Any) -> Any:
    if value is None:
        note("array-call")
        return ()
    return value


def assignable(container: Any) -> Any:
    return _Assignable(container) if type(container) is np.ndarray else container


class _Assignable:
    """Lets `array[i] = value` take a value of shape [1], as NumPy 1 did."""

    __slots__ = ("_array",)

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def __getitem__(self, index: Any) -> Any:  # for +=
        return self._array[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        try:
            self._array[index] = value
        except (ValueError, TypeError):
            if not (isinstance(value, np.ndarray) and value.ndim and value.size == 1):
                raise
            self._array[index] = number(value)


def no_command(command: Any) -> Any:
    """In place of an xparl command, one that succeeds and does nothing."""
    note("xparl")
    return "exit 0" if isinstance(command, str) else [sys.executable, "-c", ""]
