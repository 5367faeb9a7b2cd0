"""What `step` really returns, as plain numbers."""

import math
from typing import Any

import numpy as np

from parl_agents.core import Row
from parl_agents.errors import EnvFault

INFO = "info/"
MAX_INFO_KEYS = 100


def one_number(value: Any, what: str) -> float:
    """From a number, or from an array or tensor that holds one."""
    if isinstance(value, float | int | np.number | np.bool_):
        return float(value)
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        shown = f"an array of shape {array.shape}" if array.size != 1 else repr(value)
        raise EnvFault(f"the environment's step() gave {shown} as {what}; it must be one number")
    return float(array.item())


def info_numbers(info: Any) -> Row:
    """The finite numbers in an `info`, each named as its column of the log."""
    numbers: Row = {}
    for key, value in info.items() if isinstance(info, dict) else ():
        name = INFO + str(key).strip()
        is_number = isinstance(value, float | int) or (
            isinstance(value, np.ndarray | np.generic) and value.size == 1 and value.dtype.kind in "biuf"
        )
        if is_number and name.isprintable() and key != "TimeLimit.truncated" and len(numbers) < MAX_INFO_KEYS:
            number = one_number(value, name)
            numbers |= {name: number} if math.isfinite(number) else {}
    return numbers
