"""Converting the rewards, flags and `info` that `step` returns to plain numbers."""

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from parl_agents.errors import EnvFault
from parl_agents.types import Row

INFO = "info/"
MAX_INFO_KEYS = 100


def is_one_number(value: Any) -> bool:
    if isinstance(value, float | int | np.number | np.bool_):
        return True
    if isinstance(value, list | tuple):
        return len(value) == 1 and is_one_number(value[0])
    array = np.asarray(value)
    return array.size == 1 and array.dtype.kind in "biuf"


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
    """The finite numbers in an `info`, each named as its column of the log. A flag is True or False."""
    numbers: Row = {}
    for key, value in info.items() if isinstance(info, dict) else ():
        name = INFO + str(key).strip()
        is_number = isinstance(value, float | int | np.ndarray | np.generic) and is_one_number(value)
        if is_number and name.isprintable() and key != "TimeLimit.truncated" and len(numbers) < MAX_INFO_KEYS:
            number = one_number(value, name)
            if np.asarray(value).dtype == bool or (names_success(key) and number in (0, 1)):
                numbers[name] = bool(number)
            elif math.isfinite(number):
                numbers[name] = number
    return numbers


def note_successes(info: Any, so_far: dict[str, bool]) -> None:
    """Keep, for each flag of success in a step's `info`, whether it has been true in this episode."""
    for key in filter(names_success, info if isinstance(info, dict) else ()):
        for name, value in info_numbers({key: info[key]}).items():
            if isinstance(value, bool):
                so_far[name] = value or so_far.get(name, False)


def episode_statistics(total: float, length: int, info: Any, successes: dict[str, bool]) -> Row:
    """Return an episode's return, length and last `info`. KEY_once says whether it succeeded at any step."""
    once = {f"{name}_once": value for name, value in successes.items()}
    numbers = {**dict.fromkeys(successes, False), **once, **info_numbers(info)}
    return {"train_return": total, "episode_length": length, **numbers}


def flags_in(episodes: Iterable[Row]) -> list[str]:
    """The names of the flags. One that an episode lacks is false there."""
    return list(dict.fromkeys(name for row in episodes for name in row if isinstance(row[name], bool)))


@functools.lru_cache(1024)
def names_success(key: Any) -> bool:
    return str(key).strip().lower().endswith(("success", "successful", "succeeded"))


def digest(values: np.ndarray) -> float:
    """One number for an observation. Unlike a hash, it changes little when the values do."""
    return float(values.ravel() @ _weights(values.size))


@functools.cache
def _weights(size: int) -> np.ndarray:
    return 2 + np.cos(np.arange(size))
