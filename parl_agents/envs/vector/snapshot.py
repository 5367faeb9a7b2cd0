"""The state of a vector simulator: the arrays, numbers and generators that have changed since it was made.

What has not changed is left out, so that large constants are not stored, and new arguments take effect.
"""

import copy
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv

from parl_agents.envs.introspection import attributes, members
from parl_agents.generators import GENERATORS, GLOBAL_GENERATORS, fingerprint, set_state, state_of
from parl_agents.types import State

LARGE_BYTES = 1 << 24


class Snapshots:
    """Takes and restores snapshots of a simulator, relative to the newly made `env`."""

    def __init__(self, env: Any) -> None:
        values = _values(env)
        self._fingerprints = {path: fingerprint(value) for path, value in values.items()}
        self._as_made = {
            path: copy.copy(v) for path, v in values.items() if getattr(v, "nbytes", 0) < LARGE_BYTES
        }

    def take(self, env: Any) -> State:
        changed = {
            path: v for path, v in _values(env).items() if self._fingerprints.get(path) != fingerprint(v)
        }
        return {path: copy.copy(value) for path, value in changed.items()}

    def restore(self, env: Any, saved: State) -> bool:
        """Return False if the simulator lacks a saved attribute. A checkpoint may not add one."""
        changed_since = self.take(env).keys() & self._as_made.keys()
        return _put(env, {path: self._as_made[path] for path in changed_since} | saved)


def _put(env: Any, saved: State) -> bool:
    holders = _holders(env)
    for path, value in saved.items():
        place, _, name = path.rpartition(".")
        holder = holders.get(place)
        if name not in attributes(holder) or isinstance(holder, tuple):
            return False
        now = attributes(holder)[name]
        if isinstance(now, GENERATORS):
            set_state(now, value)
        elif (
            isinstance(now, np.ndarray)
            and now.flags.writeable
            and now.shape == np.shape(value)
            and now.dtype == np.asarray(value).dtype
        ):
            now[...] = value  # something else may hold this array too
        elif isinstance(holder, list | dict):
            keys = holder if isinstance(holder, dict) else range(len(holder))
            holder[dict(zip(attributes(holder), keys, strict=True))[name]] = copy.copy(value)
        else:
            vars(holder)[name] = copy.copy(value)
    return True


def _values(env: Any) -> State:
    found = {}
    for place, holder in _holders(env).items():
        for name, item in () if isinstance(holder, (*GENERATORS, tuple)) else attributes(holder).items():
            if isinstance(item, GENERATORS) and item not in GLOBAL_GENERATORS:
                found[f"{place}.{name}"] = state_of(item)
            elif _is_numeric(item):
                found[f"{place}.{name}"] = item
    return found


def _holders(env: Any) -> dict[str, Any]:
    """Every object in the simulator by its path, and in each of its copies if it is made of such."""
    found = dict(members(env))
    if isinstance(env.unwrapped, SyncVectorEnv):
        found = {path: item for path, item in found.items() if not path.startswith("0.envs")}
        for index, each in enumerate(env.unwrapped.envs):
            found |= {f"copy {index}.{path}": item for path, item in members(each)}
    return found


def _is_numeric(item: Any) -> bool:
    if type(item) is tuple:
        return all(map(_is_numeric, item))
    is_array = isinstance(item, np.ndarray | np.generic) and item.dtype.kind in "biuf"
    return is_array or type(item) in (bool, int, float)
