"""Which actions an environment allows: a row of flags, one for each option of each choice."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Tuple

from parl_agents.envs.actions import Actions, option_counts
from parl_agents.envs.spaces import leaves
from parl_agents.errors import EnvCrash, EnvFault

METHOD, KEY = "action_masks", "action_mask"
SOURCES = f'{METHOD}(), info["{KEY}"] or an observation named {KEY}'


def offered_mask(env: gymnasium.Env, obs: Any, info: Any) -> Any:
    """The mask as the environment gives it, or None."""
    if env.has_wrapper_attr(METHOD):
        method = env.get_wrapper_attr(METHOD)
        try:
            return method() if callable(method) else method
        except Exception as error:
            raise EnvCrash(f"the environment raised the exception above in {METHOD}()") from error
    return next((place[KEY] for place in (obs, info) if isinstance(place, dict) and KEY in place), None)


def as_flags(given: Any, actions: Actions, at_end: bool = False) -> np.ndarray:
    """One mask as a row. After an episode's last step, nothing need be allowed."""
    if given is None and not at_end:
        raise EnvFault(f"--mask needs {SOURCES} after each reset and step, and the environment gave none")
    if given is None:
        return np.ones(actions.options, bool)
    flags = _in_order(given, actions)
    if flags.dtype != bool and not ((flags == 0) | (flags == 1)).all():
        raise _misfit(actions, f"the value {flags[(flags != 0) & (flags != 1)][0]}")
    flags = flags.astype(bool)
    has_option = np.logical_or.reduceat(flags, actions.starts)
    if has_option.all():
        return flags
    if not at_end:
        raise EnvFault("the mask allows no action; end the episode there, or allow one that does nothing")
    return flags | np.repeat(~has_option, actions.counts)


def _in_order(given: Any, actions: Actions) -> np.ndarray:
    if not actions.is_nested:
        return _flat(given, actions.options, actions)
    parts = dict(_by_name(actions.space, given, "action", actions))
    return np.concatenate([parts[name] for name in actions.choosing])


def _by_name(space: Any, given: Any, name: str, actions: Actions) -> list[tuple[str, np.ndarray]]:
    """A mask is shaped like its space, where None allows all, or is flat in the space's own order."""
    if isinstance(space, Dict) and isinstance(given, dict):
        if unknown := given.keys() - space.keys():
            raise _misfit(actions, f"the key {unknown.pop()!r}")
        members: list[Any] = [(key, space[key], given.get(key)) for key in space]
    elif isinstance(space, Tuple) and isinstance(given, tuple | list) and len(given) == len(space):
        members = list(zip(range(len(space)), space, given, strict=True))
    else:
        sizes = {
            key: sum(option_counts(part))
            for key, part in leaves(space, space, name)
            if key in actions.choosing
        }
        total = sum(sizes.values())
        flags = np.ones(total, bool) if given is None or not total else _flat(given, total, actions)
        return list(zip(sizes, np.split(flags, np.cumsum(list(sizes.values()), dtype=int)), strict=False))
    return [pair for key, part, mask in members for pair in _by_name(part, mask, f"{name}/{key}", actions)]


def _flat(given: Any, size: int, actions: Actions) -> np.ndarray:
    is_in_pieces = isinstance(given, tuple | list) and len(given) and np.ndim(given[0]) > 0
    flags = np.concatenate([np.ravel(piece) for piece in given]) if is_in_pieces else np.ravel(given)
    if flags.dtype.kind not in "biuf":
        raise _misfit(actions, f"a {type(given).__name__}")
    if len(flags) != size:
        raise _misfit(actions, f"{len(flags)} values where {size} are needed")
    return flags


def _misfit(actions: Actions, what: str) -> EnvFault:
    return EnvFault(
        f"a mask for {actions.space} holds True or 1 for each allowed option and False or 0 for the rest, "
        f"{actions.options} in all; got {what}"
    )
