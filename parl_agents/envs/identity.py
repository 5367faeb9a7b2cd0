"""Telling apart environments that share a name, and noticing that one has changed.

An identity is a dict of "made_with" and of the "trace" of a probe.
"""

import functools
import inspect
import zlib
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from parl_agents.core import State
from parl_agents.envs import insides
from parl_agents.envs.arguments import is_plain
from parl_agents.envs.lookup import is_registration
from parl_agents.envs.pool import EnvPool
from parl_agents.envs.single import Borrowed
from parl_agents.envs.task import Task
from parl_agents.redaction import hide_secrets


def made_with(task: Task, pool: EnvPool) -> int:
    """A hash of the values that the pool's environment, which has not played yet, was made with."""
    values: list[Any] = [_bound_values(task.source)]
    for layer in insides.layers(pool.monitors[0].env):
        if not isinstance(layer, Borrowed):
            held = insides.attributes(layer)  # most keep an argument under its name
            values += [type(layer).__name__, _plain({name: held.get(name) for name in _parameters(layer)})]
    return zlib.crc32(repr(values).encode())


def plays_differently(first: State | None, second: State | None) -> bool:
    """False too if either cannot repeat its episodes. Another machine's rounding is no difference."""
    if not first or not second or first["trace"] is None or second["trace"] is None:
        return False
    ours, theirs = first["trace"], second["trace"]
    return ours.shape != theirs.shape or bool(
        (abs(ours - theirs) > 1e-4 * np.ptp(ours, axis=0) + 1e-6 * abs(ours)).any()
    )


def is_another(first: State | None, second: State | None) -> bool:
    return bool(first and second and first["made_with"] != second["made_with"]) or plays_differently(
        first, second
    )


def _bound_values(source: Any) -> list[Any]:
    if isinstance(source, functools.partial):
        return [_plain(dict(enumerate(source.args)) | source.keywords), _bound_values(source.func)]
    if not isinstance(source, FunctionType):
        return [_plain(getattr(source, "kwargs", None) or {})] if is_registration(source) else []
    held = [*source.__code__.co_consts, *(source.__defaults__ or ())]
    # Not a list that it closes over, which may be one that it fills.
    for cell in source.__closure__ or ():
        with suppress(ValueError):  # not yet assigned
            held += [] if isinstance(cell.cell_contents, list | dict) else [cell.cell_contents]
    return _plain(dict(enumerate(held)))


def _parameters(layer: Any) -> list[str]:
    constructor = type(layer).__init__
    return list(inspect.signature(constructor).parameters) if isinstance(constructor, FunctionType) else []


def _plain(values: Any) -> list[Any]:
    """Without secrets: a short password could be worked out from its hash."""
    plain = {key: value for key, value in values.items() if is_plain(value)}
    return list(hide_secrets(plain).items())
