"""Which actions an environment allows: a row of flags, one for each option of each choice."""

from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, Discrete, Tuple

from parl_agents.envs import introspection
from parl_agents.envs.actions import Actions, option_counts
from parl_agents.envs.multi_agent.joint import JointEnv
from parl_agents.envs.own_reward import RewardTap
from parl_agents.envs.spaces import leaves
from parl_agents.errors import EnvFault
from parl_agents.transforms.fields import Flatten

METHOD = "action_masks"
KEY = "action_mask"
LAST_OBSERVED = "_parl_agents_mask"
SOURCES = f'{METHOD}(), info["{KEY}"] or an observation named {KEY}'


class MaskReader:
    """Finds an environment's mask under any wrappers, which may stack, flatten or drop an observed one."""

    def __init__(self, env: Any) -> None:
        self._layers = introspection.layers(env)
        below = list(takewhile(lambda layer: not _renames_actions(layer), self._layers))
        observing = [layer for layer in below if KEY in _parts_of(layer.observation_space)]
        # Read the outermost layer whose mask still has the original space, as a wrapper may forbid more.
        forms = [layer.observation_space[KEY] for layer in observing]
        self._observer = [at for at, form in zip(observing, forms, strict=True) if form == forms[0]][-1:]
        for layer in self._observer:
            for name in ("reset", "step"):
                setattr(layer, name, _remembering(getattr(layer, name), layer))

    @cached_property
    def _method_holder(self) -> Any:
        """Looked for after the first reset, which may create it."""
        return method_holder(self._layers[-1])

    def read(self, info: Any) -> Any:
        """The mask as the environment gives it, or None."""
        if (source := self._method_holder) is not None:
            given = getattr(source, METHOD)
            given = given() if callable(given) else given
        elif self._observer:
            source = self._observer[0]
            given = getattr(self._observer[0], LAST_OBSERVED)
        else:
            source = self._layers[0]
            given = held_in(None, info)
        if given is None:
            return None
        for layer in self._layers[self._layers.index(source) + 1 :]:
            if _renames_actions(layer):
                given = _through_wrapper(layer, given)
        return given


class JointMaskReader:
    """Reads the masks of several agents. An agent that is not acting, or has no mask, may take any action."""

    def __init__(self, env: Any) -> None:
        self._env = env

    def read(self, info: Any) -> Any:
        joint: JointEnv = self._env.unwrapped
        if not joint.masked:
            return None
        parts = []
        for agent, actions in joint.actions.items():
            if not (agent in joint.masks and agent in joint.masked and actions.options):
                parts.append(np.ones(actions.options, bool))
                continue
            try:
                parts.append(as_flags(joint.masks[agent], actions))
            except EnvFault as error:
                raise EnvFault(f"for the agent {agent}, {error}") from error
        return Flags(np.concatenate(parts))


class Flags(NamedTuple):
    """A mask that has been checked and put in order."""

    row: np.ndarray


def mask_reader(env: Any) -> MaskReader | JointMaskReader:
    return JointMaskReader(env) if isinstance(env.unwrapped, JointEnv) else MaskReader(env)


def method_holder(env: Any) -> Any:
    holder = introspection.holder_of(env, METHOD)
    return holder if getattr(holder, METHOD, None) is not None else None


def _parts_of(space: Any) -> Any:
    return space.spaces if isinstance(space, Dict) else ()


def _remembering(method: Any, layer: Any) -> Any:
    """Wrap a layer's `reset` or `step`, so that it also stores the observed mask on the layer."""
    if isinstance(method, RewardTap):
        method.step = _remembering(method.step, layer)
        return method

    def remember(*arguments: Any, **options: Any) -> Any:
        result = method(*arguments, **options)
        setattr(layer, LAST_OBSERVED, (result if isinstance(result, dict) else result[0])[KEY])
        return result

    return method if method.__name__ == remember.__name__ else remember


def _renames_actions(layer: Any) -> bool:
    """Whether a wrapper declares discrete actions of its own, and changes nothing else, such as the mask."""
    if getattr(type(layer), "step", None) is not gymnasium.ActionWrapper.step:
        return False
    outer, inner = layer.action_space, layer.env.action_space
    return isinstance(outer, Discrete) and isinstance(inner, Discrete) and outer is not inner


def _through_wrapper(wrapper: Any, given: Any) -> Any:
    """Map a mask through an action wrapper: an outer action is allowed if its inner action is."""
    outer, inner = wrapper.action_space, wrapper.env.action_space
    if np.size(given) != inner.n:
        return given
    return [np.ravel(given)[wrapper.action(outer.start + n) - inner.start] for n in range(outer.n)]


def held_in(obs: Any, info: Any) -> Any:
    return next((place[KEY] for place in (obs, info) if isinstance(place, dict) and KEY in place), None)


def as_flags(given: Any, actions: Actions, at_end: bool = False) -> np.ndarray:
    """Check one mask and return it as a row. `at_end` of an episode, it may be missing or allow nothing."""
    if isinstance(given, Flags):
        return given.row
    if given is None and at_end:
        return np.ones(actions.options, bool)
    flags = _in_order(_required(given), actions)
    if actions.discrete and set(flags.tolist()) in ({1}, {0, 1}):  # the usual case, at a fifth of the cost
        return flags.astype(bool)
    return _checked(flags[None], actions, np.array([at_end]))[0]


def as_rows(given: Any, actions: Actions, at_end: np.ndarray) -> np.ndarray:
    """Check a batch of masks, and return a row for each."""
    size = len(at_end)
    given = _required(given)
    if isinstance(given, dict):
        given = [{key: part[row] for key, part in given.items()} for row in range(size)]
    if not hasattr(given, "__len__") or len(given) != size:
        raise EnvFault(f"a batch of {size} observations needs {size} masks, not {np.size(given)} values")
    if actions.is_nested or not isinstance(given, np.ndarray) or given.dtype == object:
        return np.array([as_flags(row, actions, end) for row, end in zip(given, at_end, strict=True)])
    _flat(given[0], actions.options, actions)  # refuses a wrong size
    return _checked(given.reshape(size, -1), actions, at_end)


def _required(given: Any) -> Any:
    if given is None:
        raise EnvFault(
            f"a mask needs {SOURCES} after each reset and step, and got none. Give one, or add --no-mask"
        )
    return given


def _checked(flags: np.ndarray, actions: Actions, at_end: np.ndarray) -> np.ndarray:
    if flags.dtype != bool and not ((flags == 0) | (flags == 1)).all():
        raise _bad_mask(actions, f"the value {flags[(flags != 0) & (flags != 1)][0]}")
    flags = flags.astype(bool)
    has_option = np.logical_or.reduceat(flags, actions.starts, axis=1)
    if has_option.all():
        return flags
    if not has_option[~at_end].all():
        raise EnvFault("the mask allows no action; end the episode there, or allow one that does nothing")
    return flags | np.repeat(~has_option, actions.counts, axis=1)


def flat_order(actions: Actions) -> dict[str, slice]:
    """The columns of each choosing part in a flat mask, which follows the space's own order."""
    parts = [name for name, _ in leaves(actions.space, actions.space, "action") if name in actions.choosing]
    return Flatten({name: sum(option_counts(actions.choosing[name])) for name in parts}).columns


def _in_order(given: Any, actions: Actions) -> np.ndarray:
    if not actions.is_nested:
        return _flat(given, actions.options, actions)
    parts = dict(_by_name(actions.space, given, "action", actions))
    return np.concatenate([parts[name] for name in actions.choosing])


def _by_name(space: Any, given: Any, name: str, actions: Actions) -> list[tuple[str, np.ndarray]]:
    """A mask is shaped like its space, where None allows all, or is flat in the space's own order."""
    if isinstance(space, Dict) and isinstance(given, dict):
        if unknown := given.keys() - space.keys():
            raise _bad_mask(actions, f"the key {unknown.pop()!r}")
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
        raise _bad_mask(actions, f"a {type(given).__name__}")
    if len(flags) != size:
        raise _bad_mask(actions, f"{len(flags)} values where {size} are needed")
    return flags


def _bad_mask(actions: Actions, what: str) -> EnvFault:
    return EnvFault(
        f"a mask for {actions.space} holds True or 1 for each allowed option and False or 0 for the rest, "
        f"{actions.options} in all; got {what}. Mend it, or add --no-mask"
    )
