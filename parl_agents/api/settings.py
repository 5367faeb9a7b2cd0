"""A run's settings: the algorithm's defaults, then tuned ones, then the user's."""

import difflib
import os
from dataclasses import asdict, replace
from typing import Any

from parl_agents.algorithms import config_class, presets
from parl_agents.envs.lookup import EnvSource, source_name, stored_source
from parl_agents.envs.spaces import is_image
from parl_agents.envs.task import Task
from parl_agents.errors import InputError
from parl_agents.runtime.config import flag


def new_settings(
    algo: str, env: EnvSource | None, preset: str | None, given: dict[str, Any]
) -> tuple[Any, Task | None]:
    tuned, kind, given = presets(algo), config_class(algo), _known(algo, env, given)
    base = tuned["envs"].get(given.get("env", kind.env), {}) if preset is None else _preset(algo, preset)
    config = kind(**base | given)
    task = make_task(config, env or config.env)
    if task and not base and any(map(is_image, task.spaces.fields.values())):
        config = kind(**tuned["images"] | given)
    return config, task


def resumed_settings(
    algo: str, stored: Any, env: EnvSource | None, preset: str | None, given: dict[str, Any]
) -> tuple[Any, Task | None]:
    given = _known(algo, env, given)
    if preset is not None:  # the first command may be repeated, with --resume added
        fixed = [name for name, about in stored.settings().items() if not about["resumable"]]
        given = {name: value for name, value in _preset(algo, preset).items() if name in fixed} | given
    config = replace(stored, **given)
    before, after = asdict(stored), asdict(config)
    for name, about in config.settings().items():
        if before[name] != after[name] and not about["resumable"]:
            raise InputError(
                f"this run was started with {flag(name)} {before[name]}, and a resumed run keeps its "
                "settings; leave the flag out, or start a new run"
            )
    if isinstance(env, str) and env != stored.env and ":" not in (stored.env or ""):
        raise InputError(f"this run trains on {stored.env or 'no environment'}, not {env}; leave out --env")
    return config, make_task(config, env or (stored.env and stored_source(stored.env)))


def make_task(config: Any, source: EnvSource | None) -> Task | None:
    return Task(source, config.wrap, config.max_episode_steps) if source else None


def _preset(algo: str, name: str) -> dict[str, Any]:
    named = presets(algo)["named"]
    if name not in named:
        raise InputError(f"{algo} has no preset {name!r}; its presets: {', '.join(named) or 'none'}")
    return named[name]


def _known(algo: str, env: EnvSource | None, given: dict[str, Any]) -> dict[str, Any]:
    names = config_class(algo).settings()
    for name in given:
        if name not in names:
            nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.75)
            hint = f"did you mean {flag(nearest[0])}?" if nearest else "train --help lists each algorithm's"
            raise InputError(f"{flag(name)} is not a setting of {algo}; {hint}")
    given = {
        name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in given.items() if v is not None
    }
    if "episodes" in given or "steps" in given:  # one budget replaces the other
        given = {"episodes": None, "steps": None} | given
    if env == "":
        raise InputError("--env is empty; name an environment, such as CartPole-v1")
    return given if env is None else given | {"env": source_name(env)}
