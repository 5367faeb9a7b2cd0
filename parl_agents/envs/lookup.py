"""From what the user named to a fresh environment."""

import copy
import dataclasses
import difflib
import functools
import importlib.util
import inspect
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, load_env_creator, parse_env_id
from gymnasium.vector import VectorEnv

from parl_agents.envs.arguments import check_accepted
from parl_agents.envs.legacy import LegacyEnv, accepts, is_modern
from parl_agents.envs.multi_agent.joint import is_multi_agent, joint_env
from parl_agents.envs.multi_agent.registry import registered_maker
from parl_agents.envs.opengl import prepare_rendering
from parl_agents.errors import EnvCrash, InputError
from parl_agents.extras import require
from parl_agents.naming import import_module

# An id, "module:Id", an environment, or a function that makes one.
EnvSource = str | gymnasium.Env | VectorEnv | Callable[[], Any]

# The packages that register ids when they are imported, each with its extra and the substrings of its ids.
_PROVIDERS = {
    "ale_py": ("atari", ("ALE/", "NoFrameskip-")),
    "gym_pusht": ("pusht", ("gym_pusht/",)),
    "minigrid": ("minigrid", ("MiniGrid-", "BabyAI-")),
}


def source_name(source: EnvSource) -> str:
    """The name that a checkpoint records. An object's name holds a colon, like "module:Id"."""
    if isinstance(source, str):
        return source if ":" in source else _with_version(source)
    named = getattr(getattr(source, "spec", None), "id", None) or getattr(source, "__name__", None)
    return f"<python:{named or type(getattr(source, 'unwrapped', source)).__name__}>"


def find(source: EnvSource) -> Any:
    """Resolve a source to a registration, an environment, or a function that makes one."""
    quiet_pygame()
    found = _look_up(source) if isinstance(source, str) else source
    if isinstance(found, ModuleType):  # as PettingZoo has one for each environment
        found = getattr(found, "parallel_env", None) or getattr(found, "env", None)
    if not (is_registration(found) or is_built(found) or callable(found)):
        raise InputError(f"{source!r} is not an environment, its id, or a function that makes one")
    return found


def is_registration(found: Any) -> bool:
    return hasattr(found, "entry_point")


def is_built(found: Any) -> bool:
    return not isinstance(found, type) and hasattr(found, "step")


def create(found: Any, args: Mapping[str, Any], render: bool, limit: int | None) -> Any:
    """A new environment from what `find` gave. `limit` replaces a registered time limit."""
    quiet_pygame()
    env = _create(found, args, render, limit)
    prepare_rendering(env)
    return env


def _create(found: Any, args: Mapping[str, Any], render: bool, limit: int | None) -> gymnasium.Env:
    if is_registration(found):
        return _from_registration(found, args, render, limit)
    if not is_built(found):
        check_accepted(found, args)
        return modernised(_call(found, {**_copied(args), **_mode(found, render)}))
    try:
        return modernised(copy.deepcopy(found))
    except Exception as error:
        raise InputError(
            f"the environment cannot be copied ({error}); pass a function that makes one instead, or "
            "single_env=True"
        ) from error


def modernised(env: Any) -> Any:
    if is_multi_agent(env):
        return joint_env(env)
    return env if isinstance(env, VectorEnv) or is_modern(env) else LegacyEnv(env)


def _look_up(name: str) -> Any:
    module_name, _, env_id = name.rpartition(":")
    if module_name.partition(".")[0] in ("pettingzoo", "mpe2"):
        require(module_name.partition(".")[0], "pettingzoo")
    module = import_module(module_name, "--env") if module_name else None
    for package, (extra, marks) in _PROVIDERS.items():
        if env_id not in gymnasium.registry and not module and any(mark in env_id for mark in marks):
            require(package, extra)

    known: dict[str, Any] = dict(gymnasium.registry)
    if module and "gym" in sys.modules:
        old = sys.modules["gym"].envs.registry
        old = dict(old if isinstance(old, dict) else old.env_specs)
        known = known | old if module_name == "gym" else old | known
    if env_id in known:
        return known[env_id]
    if module and hasattr(module, env_id):
        return getattr(module, env_id)
    is_in_package = module and "__path__" in vars(module) and env_id.isidentifier()
    if is_in_package and importlib.util.find_spec(f"{module_name}.{env_id}"):
        return import_module(f"{module_name}.{env_id}", "--env")
    if _with_version(env_id) not in known:
        for package in filter(importlib.util.find_spec, _PROVIDERS):
            require(package, _PROVIDERS[package][0])
        known |= gymnasium.registry
    if _with_version(env_id) in known:
        return known[_with_version(env_id)]
    if maker := registered_maker(env_id):
        return maker
    by_lower_case = {key.lower(): key for key in known}
    nearest = difflib.get_close_matches(env_id.lower(), by_lower_case, n=1)
    hint = f"did you mean {by_lower_case[nearest[0]]}?" if nearest else "for your own, use --env module:Id"
    raise InputError(f"unknown environment {name!r}; {hint}")


def _with_version(env_id: str) -> str:
    """An id with no version means the latest."""
    if env_id in gymnasium.registry:
        return env_id
    try:
        namespace, name, version = parse_env_id(env_id)
    except gymnasium.error.Error:
        return env_id
    latest = find_highest_version(namespace, name) if version is None else None
    return env_id if latest is None else f"{env_id}-v{latest}"


def vector_form(spec: Any) -> Any:
    """What makes a registration's vector environment, with the registered arguments, or None."""
    entry = getattr(spec, "vector_entry_point", None)
    if not entry or spec.additional_wrappers:
        return None
    return functools.partial(creator_of(dataclasses.replace(spec, entry_point=entry)), **spec.kwargs)


def takes_size(found: Any) -> bool:
    """Whether it makes as many environments as `num_envs` asks for."""
    if is_registration(found) or is_built(found) or "num_envs" in getattr(found, "keywords", ()):
        return False
    kind = getattr(found, "func", found)
    is_vector_class = isinstance(kind, type) and issubclass(kind, VectorEnv)
    return accepts(found, "num_envs") if is_vector_class else has_parameter(found, "num_envs")


def has_parameter(function: Any, name: str) -> bool:
    with suppress(ValueError):  # written in C
        return name in inspect.signature(function).parameters
    return False


def creator_of(spec: Any) -> Any:
    """What a registration calls to make its environment."""
    if spec.entry_point is None:
        raise InputError(f"{spec.id} has no entry_point that makes a single copy")
    if str(spec.entry_point).startswith("gymnasium.envs.box2d"):
        require("Box2D", "box2d")
    elif str(spec.entry_point).startswith("gymnasium.envs.mujoco"):
        require("mujoco", "mujoco")
        require("imageio", "mujoco")
    elif str(spec.entry_point).startswith("ale_py"):
        ale = require("ale_py", "atari")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
    try:
        return spec.entry_point if callable(spec.entry_point) else load_env_creator(spec.entry_point)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise InputError(f"{spec.id} needs a package that is not installed: {error}") from error


def _from_registration(spec: Any, args: Mapping[str, Any], render: bool, limit: int | None) -> gymnasium.Env:
    creator = creator_of(spec)
    registered = getattr(spec, "kwargs", None) or getattr(spec, "_kwargs", {})
    check_accepted(creator, {**registered, **args})
    given = {**_copied(args), **_mode(creator, render)}
    if not isinstance(spec, EnvSpec):
        return modernised(_call(creator, copy.deepcopy(registered) | given))
    # Monitor applies the time limit, unless it lies under the registration's own wrappers. Gymnasium's checks
    # would cost a call on every step.
    bare = dataclasses.replace(
        spec,
        entry_point=spec.entry_point if is_modern(creator) else functools.partial(_modern_from, creator),
        max_episode_steps=(limit or spec.max_episode_steps) if spec.additional_wrappers else None,
        order_enforce=False,
        disable_env_checker=True,
    )
    return _call(functools.partial(gymnasium.make, bare), given)


def _modern_from(creator: Callable[..., Any], /, **kwargs: Any) -> gymnasium.Env:
    return modernised(creator(**kwargs))


def _copied(args: Mapping[str, Any]) -> dict[str, Any]:
    """Copy lists and dicts, so that one environment cannot change another's. Other objects stay shared."""
    return {key: copy.deepcopy(v) if isinstance(v, list | dict) else v for key, v in args.items()}


def _mode(creator: Any, render: bool) -> dict[str, Any]:
    metadata = getattr(getattr(creator, "func", creator), "metadata", None)
    listed = not isinstance(metadata, dict) or "rgb_array" in metadata.get("render_modes", [])
    return {"render_mode": "rgb_array"} if render and listed and accepts(creator, "render_mode") else {}


def _call(creator: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    try:
        return creator(**kwargs)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise InputError(f"the environment needs a package that is not installed: {error}") from error
    except InputError:
        raise
    except Exception as error:
        refused = [key for key in kwargs if f"unexpected keyword argument {key!r}" in str(error)]
        if refused and isinstance(error, TypeError):
            raise InputError(f"the environment takes no argument {refused[0]}; leave it out") from error
        raise EnvCrash("making the environment raised the exception above") from error


def quiet_pygame() -> None:
    """Turn off pygame's banner and sound, and its video without a display. Rendering starts all of pygame."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    warnings.filterwarnings("ignore", message="pkg_resources is deprecated")
