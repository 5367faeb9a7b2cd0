"""From what the user named to a fresh environment."""

import copy
import dataclasses
import difflib
import os
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from parl_agents.envs.legacy import LegacyEnv, accepts, is_modern
from parl_agents.errors import EnvCrash, InputError
from parl_agents.extras import require
from parl_agents.naming import import_module

# An id, "module:Id", an environment, or a function that makes one.
EnvSource = str | gymnasium.Env | Callable[[], Any]

_ATARI_ID = re.compile(r"ALE/.*|\w+NoFrameskip-v\d")


def source_name(source: EnvSource) -> str:
    """The name that a checkpoint records. An object's name holds a colon, like "module:Id"."""
    if isinstance(source, str):
        return source
    named = getattr(getattr(source, "spec", None), "id", None) or getattr(source, "__name__", None)
    return f"<python:{named or type(getattr(source, 'unwrapped', source)).__name__}>"


def create(source: EnvSource, render: bool) -> tuple[gymnasium.Env, Any]:
    """Make a bare environment. Also return its registration, or None."""
    _quiet_pygame()
    found = _find(source) if isinstance(source, str) else source
    if hasattr(found, "entry_point"):
        return _from_registration(found, render), found
    if isinstance(found, type) or not hasattr(found, "step"):
        if not callable(found):
            raise InputError(f"{source!r} is not an environment, its id, or a function that makes one")
        env = _call(found, {}, render)
    else:
        try:
            env = copy.deepcopy(found)
        except Exception as error:
            raise InputError(
                f"the environment cannot be copied ({error}); pass a function that makes one instead"
            ) from error
    return env if is_modern(env) else LegacyEnv(env), getattr(env, "spec", None)


def _find(name: str) -> Any:
    module_name, _, env_id = name.rpartition(":")
    module = import_module(module_name, "--env") if module_name else None
    if env_id.startswith("gym_pusht/"):
        require("gym_pusht", "pusht")
    elif _ATARI_ID.fullmatch(env_id):
        ale = require("ale_py", "atari")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)

    known: dict[str, Any] = dict(gymnasium.registry)
    if module and "gym" in sys.modules:
        old = sys.modules["gym"].envs.registry
        old = dict(old if isinstance(old, dict) else old.env_specs)
        known = known | old if module_name == "gym" else old | known
    if env_id in known:
        return known[env_id]
    if module and hasattr(module, env_id):
        return getattr(module, env_id)
    by_lower_case = {key.lower(): key for key in known}
    nearest = difflib.get_close_matches(env_id.lower(), by_lower_case, n=1)
    hint = f"did you mean {by_lower_case[nearest[0]]}?" if nearest else "for your own, use --env module:Id"
    raise InputError(f"unknown environment {name!r}; {hint}")


def _from_registration(spec: Any, render: bool) -> gymnasium.Env:
    if str(spec.entry_point).startswith("gymnasium.envs.box2d"):
        require("Box2D", "box2d")
    try:
        creator = spec.entry_point if callable(spec.entry_point) else load_env_creator(spec.entry_point)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise InputError(f"{spec.id} needs a package that is not installed: {error}") from error
    if isinstance(spec, EnvSpec) and is_modern(creator):
        # Monitor applies the time limit; Gymnasium's checks would cost a call on every step.
        bare = dataclasses.replace(
            spec, max_episode_steps=None, order_enforce=False, disable_env_checker=True
        )
        mode: dict[str, Any] = {"render_mode": "rgb_array"} if render and _can_draw(creator) else {}
        return _call(lambda: gymnasium.make(bare, **mode), {}, render=False)
    env = _call(creator, getattr(spec, "kwargs", None) or getattr(spec, "_kwargs", {}), render)
    return env if is_modern(env) else LegacyEnv(env)


def _can_draw(creator: Any) -> bool:
    metadata = getattr(creator, "metadata", None)
    listed = not isinstance(metadata, dict) or "rgb_array" in metadata.get("render_modes", [])
    return listed and accepts(creator, "render_mode")


def _call(creator: Callable[..., Any], kwargs: dict[str, Any], render: bool) -> Any:
    if render and _can_draw(creator):
        kwargs = {**kwargs, "render_mode": "rgb_array"}
    try:
        return creator(**kwargs)
    except (gymnasium.error.DependencyNotInstalled, ImportError) as error:
        raise InputError(f"the environment needs a package that is not installed: {error}") from error
    except Exception as error:
        raise EnvCrash("making the environment raised the exception above") from error


def _quiet_pygame() -> None:
    """Environments that draw start all of pygame: its banner, and sound, which a server lacks."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    warnings.filterwarnings("ignore", message="pkg_resources is deprecated")
