"""gym's modules. Each has our replacements, and falls back on Gymnasium's module of the same name."""

import functools
import importlib
import importlib.util
from collections.abc import Callable
from types import ModuleType
from typing import Any

import gymnasium

from parl_agents.envs.legacy import is_modern
from parl_agents.envs.lookup import quiet_pygame
from parl_agents.porting.old_gym import core, registration, rendering, seeding, spaces, wrappers
from parl_agents.porting.old_gym.generation import current
from parl_agents.porting.old_gym.old_api import with_old_api

_CLASSES = {
    name: getattr(core, name)
    for name in ("Env", "Wrapper", "ObservationWrapper", "RewardWrapper", "ActionWrapper")
}
_REGISTRY = {name: getattr(registration, name) for name in ("make", "register", "spec", "registry")}
_LEVELS = {"DEBUG": 10, "INFO": 20, "WARN": 30, "ERROR": 40, "DISABLED": 50}
_OWN: dict[str, dict[str, Any]] = {
    "gym": _CLASSES | _REGISTRY,
    "gym.core": _CLASSES,
    "gym.envs": _REGISTRY,
    "gym.envs.registration": _REGISTRY,
    "gym.envs.classic_control.rendering": {k: v for k, v in vars(rendering).items() if k[0] != "_"},
    "gym.utils.seeding": {k: v for k, v in vars(seeding).items() if k[0] != "_"},
    "gym.logger": _LEVELS
    | dict.fromkeys(["debug", "info"], lambda *message: None)
    | dict.fromkeys(["set_level", "setLevel"], functools.partial(setattr, gymnasium.logger, "min_level")),
    "gym.vector": {
        "SyncVectorEnv": wrappers.SyncVectorEnv,
        "AsyncVectorEnv": wrappers.AsyncVectorEnv,
        "make": wrappers.make_vector,
    },
}
_SPACES = {gymnasium.spaces.Box: spaces.Box, gymnasium.spaces.Discrete: spaces.Discrete}


def filler(name: str) -> Callable[[ModuleType], None] | None:
    """The function that fills an empty module as `name`, or None if gym has no such module."""
    is_wrappers = name.startswith("gym.wrappers.") and name.count(".") == 2  # gym had one for each wrapper
    return _fill if name in _OWN or is_wrappers or _gymnasium_module(name) else None


def _gymnasium_module(name: str) -> ModuleType | None:
    real = "gymnasium" + name.removeprefix("gym")
    try:
        exists = importlib.util.find_spec(real)
    except ModuleNotFoundError:
        return None
    return importlib.import_module(real) if exists else None


def _fill(module: ModuleType) -> None:
    quiet_pygame()
    name = module.__name__
    real = gymnasium.wrappers if name.startswith("gym.wrappers") else _gymnasium_module(name)
    vars(module).update(_OWN.get(name, {}), __getattr__=functools.partial(_look_up, name, real))
    if exported := getattr(real, "__all__", None):
        vars(module)["__all__"] = exported


def _look_up(module: str, real: ModuleType | None, name: str) -> Any:
    if name == "__version__":
        return current.version
    if module.startswith("gym.wrappers") and name[0].isupper():
        return wrappers.wrapper(name)
    value = getattr(real, name, None) if not name.startswith("__") else None
    is_ours = getattr(value, "__name__", "").startswith("gymnasium.") and isinstance(value, ModuleType)
    if value is None or is_ours:
        path = f"gym{value.__name__.removeprefix('gymnasium')}" if value else f"{module}.{name}"
        if name.startswith("_") or not filler(path):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return importlib.import_module(path)
    if isinstance(value, type):
        return with_old_api(value) if is_modern(value) else _SPACES.get(value, value)
    return value
