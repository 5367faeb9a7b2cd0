"""What an environment holds under its wrappers: time limits, random generators and statistics."""

import random
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from parl_agents.envs.legacy import LegacyEnv

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
SEARCH_DEPTH, MOST_MEMBERS = 3, 32
# The whole program's, which SciPy's distributions hold, for one.
_SHARED = (np.random.mtrand._rand, random._inst)  # type: ignore[attr-defined]


def layers(env: Any) -> list[Any]:
    """The environment and each wrapper around it, innermost first. Old gym's wrappers count too."""
    found = []
    while env is not None:
        found.append(env)
        is_wrapper = any(kind.__name__ == "Wrapper" for kind in type(env).__mro__)
        env = env.old if isinstance(env, LegacyEnv) else env.env if is_wrapper else None
    return found[::-1]


def time_limits(env: gymnasium.Env) -> list[Any]:
    """The TimeLimit wrappers. Neither Gymnasium nor gym has a public name for `_max_episode_steps`."""
    return [
        layer
        for layer in layers(env)
        if any(kind.__name__ == "TimeLimit" for kind in type(layer).__mro__)
        and attributes(layer).get("_max_episode_steps")
    ]


def generator_paths(env: gymnasium.Env) -> list[str]:
    """Where each random generator lies: the number of its layer, then attributes, as in "0.market.rng"."""
    return [path for path, item in _holdings(env) if isinstance(item, GENERATORS)]


def at_paths(env: gymnasium.Env, paths: list[str]) -> dict[str, Any]:
    """The generators that are at those paths now. A reset may have put new ones there."""
    stack, found = layers(env), {}
    for path in paths:
        number, *names = path.split(".")
        item = stack[int(number)] if int(number) < len(stack) else None
        for name in names:
            item = attributes(item).get(name)
        if isinstance(item, GENERATORS):
            found[path] = item
    return found


def running_statistics(env: gymnasium.Env) -> list[str]:
    """The names of the layers that keep a running mean and variance, and have not frozen them."""
    stack, names = layers(env), []
    for path, item in _holdings(env):
        if not isinstance(item, dict) and {"mean", "var", "count"} <= attributes(item).keys():
            layer = stack[int(path.partition(".")[0])]
            settings = attributes(layer)
            if settings.get("_update_running_mean", True) and not settings.get("frozen"):
                names.append(type(layer).__name__)
    return list(dict.fromkeys(names))


def state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state(legacy=False)


def set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif isinstance(generator, random.Random):
        generator.setstate(state)
    else:
        generator.set_state(state)


def reseed(generator: Any, seeds: np.random.Generator) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seeds.integers(2**63)).state
    else:
        generator.seed(int(seeds.integers(2**32)))


def _holdings(env: gymnasium.Env) -> Iterator[tuple[str, Any]]:
    """Each layer, and the objects that it holds, nearest first."""
    level = [(str(number), layer) for number, layer in enumerate(layers(env))]
    seen = {id(layer) for _, layer in level} | set(map(id, _SHARED))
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
    """Those of an object, or the members of a short list or dict."""
    if isinstance(item, list | tuple | dict):
        members = item.items() if isinstance(item, dict) else enumerate(item)
        return {str(key).replace(".", ","): v for key, v in members} if len(item) <= MOST_MEMBERS else {}
    return vars(item) if type(item).__dictoffset__ and not isinstance(item, type | ModuleType) else {}
