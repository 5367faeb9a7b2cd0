"""What an environment holds under its wrappers: time limits, generators, statistics and attributes."""

import copy
import random
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv

from parl_agents.envs.legacy import LegacyEnv
from parl_agents.envs.multi_agent.joint import JointEnv
from parl_agents.errors import InputError
from parl_agents.generators import GENERATORS, GLOBAL_GENERATORS

SEARCH_DEPTH = 3
MOST_MEMBERS = 32


def is_vector(env: Any) -> bool:
    return isinstance(env, VectorEnv)


def layers(env: Any) -> list[Any]:
    """The environment and each wrapper around it, innermost first. Those of gym and PettingZoo count too."""
    found = []
    while env is not None:
        found.append(env)
        env = _wrapped_by(env)
    return found[::-1]


def _wrapped_by(layer: Any) -> Any:
    if isinstance(layer, LegacyEnv):
        return layer.old
    if isinstance(layer, JointEnv):
        return layer.inner
    kinds = {kind.__name__ for kind in type(layer).__mro__}
    if kinds & {"AECEnv", "ParallelEnv"} and layer.unwrapped is not layer:
        return vars(layer).get("aec_env") or vars(layer).get("env")
    return layer.env if kinds & {"Wrapper", "VectorWrapper"} else None


def time_limits(env: Any) -> list[Any]:
    """The TimeLimit wrappers. Neither Gymnasium nor gym has a public name for `_max_episode_steps`."""
    return [
        layer
        for layer in layers(env)
        if any(kind.__name__ == "TimeLimit" for kind in type(layer).__mro__)
        and attributes(layer).get("_max_episode_steps")
    ]


def generator_paths(env: Any) -> list[str]:
    """Where each random generator lies: the number of its layer, then attributes, as in "0.market.rng"."""
    return [path for path, item in members(env) if isinstance(item, GENERATORS)]


def at_paths(env: Any, paths: list[str]) -> dict[str, Any]:
    """The generators that are at those paths now. A reset may have put new ones there."""
    stack = layers(env)
    found = {}
    for path in paths:
        number, *names = path.split(".")
        item = stack[int(number)] if int(number) < len(stack) else None
        for name in names:
            item = attributes(item).get(name)
        if isinstance(item, GENERATORS):
            found[path] = item
    return found


def running_statistics(env: Any) -> list[str]:
    """The names of the layers that keep a running mean and variance, and have not frozen them."""
    stack = layers(env)
    names = []
    for path, item in members(env):
        if not isinstance(item, dict) and {"mean", "var", "count"} <= attributes(item).keys():
            layer = stack[int(path.partition(".")[0])]
            settings = attributes(layer)
            if settings.get("_update_running_mean", True) and not settings.get("frozen"):
                names.append(type(layer).__name__)
    names += ["NormalizeObservation"] if copies_have(env, "obs_rms") else []
    names += ["NormalizeReward"] if copies_have(env, "return_rms") else []
    return list(dict.fromkeys(names))


def module_generators(env: Any) -> list[Any]:
    """Return the generators that all copies in a process share: those of a layer's class or of its module."""
    kinds = dict.fromkeys(kind for layer in layers(env) for kind in type(layer).__mro__)
    homes = [*kinds, *filter(None, (sys.modules.get(kind.__module__) for kind in kinds))]
    found = {id(item): item for home in homes for item in vars(home).values() if _is_generator(item)}
    return [item for item in found.values() if item not in GLOBAL_GENERATORS]


def holder_of(env: Any, name: str) -> Any:
    """The outermost layer that has this attribute itself, or None."""
    return next((at for at in layers(env)[::-1] if name in attributes(at) or hasattr(type(at), name)), None)


def has_attribute(env: Any, name: str) -> bool:
    return holder_of(env, name) is not None or copies_have(env, name)


def get_attribute(env: Any, name: str) -> Any:
    holder = holder_of(env, name)
    return env.unwrapped.get_attr(name)[0] if holder is None else getattr(holder, name)


def set_attribute(env: Any, name: str, value: Any) -> None:
    if (holder := holder_of(env, name)) is not None:
        setattr(holder, name, copy.deepcopy(value))
    elif copies_have(env, name):
        env.unwrapped.set_attr(name, [copy.deepcopy(value) for _ in range(env.num_envs)])
    else:
        raise InputError(f"the environment has no attribute {name!r}; give it one in its constructor")


def copies_have(env: Any, name: str) -> bool:
    """Whether `env` is a SyncVectorEnv or AsyncVectorEnv whose copies all have this attribute."""
    bare = getattr(env, "unwrapped", env)
    return isinstance(bare, SyncVectorEnv | AsyncVectorEnv) and all(bare.call("has_wrapper_attr", name))


def _is_generator(item: Any) -> bool:
    return issubclass(type(item), GENERATORS) and not isinstance(item, random.SystemRandom)  # it has no state


def members(env: Any) -> Iterator[tuple[str, Any]]:
    """Each layer, and the objects that it holds, nearest first."""
    level = [(str(number), layer) for number, layer in enumerate(layers(env))]
    seen = {id(layer) for _, layer in level} | set(map(id, [*GLOBAL_GENERATORS, *module_generators(env)]))
    for _ in range(SEARCH_DEPTH + 1):
        yield from level
        holders, level = level, []
        for path, holder in holders:
            for name, item in attributes(holder).items():
                is_object = isinstance(item, GENERATORS) or attributes(item)
                # A class's spaces are shared by all its copies, and the system's generator has no state.
                if (
                    is_object
                    and id(item) not in seen
                    and not isinstance(item, gymnasium.Space | random.SystemRandom)
                ):
                    seen.add(id(item))
                    level.append((f"{path}.{name}", item))


def attributes(item: Any) -> dict[str, Any]:
    """Return an object's attributes, or the members of a short list or dict."""
    if isinstance(item, list | tuple | dict):
        members = item.items() if isinstance(item, dict) else enumerate(item)
        return {str(key).replace(".", ","): v for key, v in members} if len(item) <= MOST_MEMBERS else {}
    return vars(item) if type(item).__dictoffset__ and not isinstance(item, type | ModuleType) else {}
