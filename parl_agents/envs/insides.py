"""What an environment holds under its wrappers: time limits, random generators and statistics."""

import random
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from parl_agents.envs.legacy import LegacyEnv

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
SEARCH_DEPTH = 3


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
        and _attributes(layer).get("_max_episode_steps")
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
            item = _attributes(item).get(name)
        if isinstance(item, GENERATORS):
            found[path] = item
    return found


def running_statistics(env: gymnasium.Env) -> list[str]:
    """The names of the layers that keep a running mean and variance, and have not frozen them."""
    stack, names = layers(env), []
    for path, item in _holdings(env):
        if {"mean", "var", "count"} <= _attributes(item).keys():
            layer = stack[int(path.partition(".")[0])]
            settings = _attributes(layer)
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
    seen = {id(layer) for _, layer in level}
    for _ in range(SEARCH_DEPTH + 1):
        yield from level
        holders, level = level, []
        for path, holder in holders:
            for name, item in _attributes(holder).items():
                is_object = isinstance(item, GENERATORS) or _attributes(item)
                # A class's spaces are shared by all its copies, and the system's generator has no state.
                if (
                    is_object
                    and id(item) not in seen
                    and not isinstance(item, gymnasium.Space | random.SystemRandom)
                ):
                    seen.add(id(item))
                    level.append((f"{path}.{name}", item))


def _attributes(item: Any) -> dict[str, Any]:
    if not type(item).__dictoffset__ or isinstance(item, type | ModuleType):
        return {}
    return vars(item)
