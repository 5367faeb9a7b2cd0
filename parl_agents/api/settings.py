"""Resolving a run's settings.

Each layer overrides the one before: the algorithm's defaults, a preset, the choices of --algo auto, what the
environment calls for, and what the user gave.
"""

import difflib
import os
import shlex
import textwrap
import warnings
from contextlib import ExitStack
from dataclasses import MISSING, asdict, dataclass, fields, replace
from itertools import pairwise
from typing import Any

from gymnasium.spaces import flatdim

from parl_agents.algorithms import AlgorithmSource, config_class, presets
from parl_agents.api.environments import Environments, Given, open_environments
from parl_agents.config import (
    ARGUMENTS,
    BUDGETS,
    OnlineConfig,
    ReplayConfig,
    RunConfig,
    check_names_are_free,
    checked,
    flag,
)
from parl_agents.data.episodes import Episodes
from parl_agents.envs.arguments import as_words, storable
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.goals import ACHIEVED
from parl_agents.envs.lookup import EnvSource, source_name
from parl_agents.envs.probe import Sample
from parl_agents.envs.wrappers.by_name import as_list
from parl_agents.errors import InputError
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.sources import observes_cameras
from parl_agents.naming import is_same_code, name_of
from parl_agents.redaction import has_hidden, hide_secrets
from parl_agents.resources import require_memory
from parl_agents.storage.own_code import wrappers_for
from parl_agents.types import State

BYTES_PER_WEIGHT = 16  # with its gradient and Adam's two moments


@dataclass
class Settings:
    algo: AlgorithmSource
    config: RunConfig
    task: EnvFactory | None
    eval_task: EnvFactory | None
    sample: Sample  # random steps in `task`
    preset: str | None
    origins: dict[str, str]  # for some settings, where the value came from
    rest: str  # where the others came from
    auto: State | None = None  # under --algo auto, the candidates that are left
    explanation: str = ""  # why --algo auto chose this algorithm

    def in_words(self) -> str:
        """The settings as a run prints them, grouped by where they came from."""
        groups: dict[str, list[str]] = {name: [] for name in ["Given", *self.origins.values(), self.rest]}
        for name in self.config.settings():
            if (value := hide_secrets(getattr(self.config, name), name)) not in (None, ()):
                items = as_words(value) if isinstance(value, dict) else value
                text = ",".join(map(str, items)) if isinstance(items, tuple | list) else str(value)
                groups[self.origins.get(name, self.rest)].append(f"{name}={shlex.quote(text)}")
        layout: dict[str, Any] = {
            "initial_indent": "  ",
            "subsequent_indent": "    ",
            "break_on_hyphens": False,
        }
        lines = [f"{origin}: {' '.join(words)}" for origin, words in groups.items() if words]
        lines = [textwrap.fill(line, 100, break_long_words=False, **layout) for line in lines]
        return "\n".join([*lines, self.explanation] if self.explanation else lines)


def new_settings(
    algo: AlgorithmSource,
    env: EnvSource | None,
    preset: str | None,
    given: dict[str, Any],
    cleanup: ExitStack,
    episodes: Episodes | None = None,
) -> Settings:
    tuned = presets(algo)
    known = _in_stored_form(algo, env, given)
    switch = None  # a setting that has a preset of its own, such as recurrent
    if preset is None:
        switch = next((name for name in tuned["switches"] if known.get(name)), None)
        preset = switch or known.get("env", config_class(algo).env)
        base = tuned["switches" if switch else "envs"].get(preset, {})
    else:
        base = named_preset(algo, preset)
    # A preset's target holds only for the environment, time limit and score that it was tuned with.
    usual = {"eval_env": None, "max_episode_steps": None, "score": "return"} | base
    if any(
        known.get(name, usual[name]) != usual[name] for name in ("eval_env", "max_episode_steps", "score")
    ):
        base = {name: value for name, value in base.items() if name != "target"}
    known, draft, environments = open_for(algo, env, base, given, cleanup)
    if (switch or not base) and preset != "none" and _has_images(draft, environments[0], episodes):
        preset, base = "images", tuned["images"]
    return layered_settings(algo, preset, base, known, environments)


def open_for(
    algo: AlgorithmSource,
    env: EnvSource | None,
    base: dict[str, Any],
    given: dict[str, Any],
    cleanup: ExitStack,
) -> tuple[dict[str, Any], RunConfig, Environments]:
    """Open the environments, on which the final settings depend.

    Returns the given settings in their stored form, a draft config, and the environments.
    """
    passed = Given(env, None if given.get("wrap") is None else as_list(given["wrap"]), given)
    known = _in_stored_form(algo, env, given)
    draft = config_class(algo)(**base | known)
    _refuse_hidden(draft)
    draft.check_limits(draft.settings())
    environments = open_environments(draft, passed, cleanup, is_new=True)
    if environments[0] is None and isinstance(draft, OnlineConfig):
        raise InputError(f"{name_of(algo)} needs an environment; name one with --env")
    _check_agents(algo, draft, environments[0])
    return known, draft, environments


def _check_agents(algo: AlgorithmSource, config: RunConfig, task: EnvFactory | None) -> None:
    if task and task.roster and not config.plays_several_agents:
        raise InputError(
            f"{task.name} has several agents, which {name_of(algo)} cannot play; use --algo auto or ppo"
        )
    if task and not task.roster and getattr(config, "policies", None) == "separate":
        raise InputError(f"--policies is for several agents, and {task.name} has one; leave it out")
    if task and task.roster and task.roster.is_game and config.score == "max_reward":
        raise InputError("a game is scored by its return or by info/KEY; leave out --score max_reward")


def layered_settings(
    algo: AlgorithmSource,
    preset: str | None,
    base: dict[str, Any],
    given: dict[str, Any],
    environments: Environments,
    chosen: dict[str, Any] | None = None,
) -> Settings:
    """`base` holds the preset's settings, and `chosen` those of --algo auto."""
    kind = config_class(algo)
    task = environments[0]
    chosen = chosen or {}
    others = {name: value for name, value in given.items() if name != "num_envs"}
    suited = _suited_to(task, kind(**base | chosen | others), given) if task else {}
    layers = {f"Preset {preset}": base, "Auto": chosen, "For this environment": suited, "Given": given}
    config = kind(**{name: value for layer in layers.values() for name, value in layer.items()})
    if not config.budget[1]:
        raise InputError(f"{name_of(algo)} has no default budget; give --steps, --episodes or --minutes")
    _require_memory_for_network(config, task)
    origins = {name: origin for origin, layer in layers.items() for name in layer}
    rest = "Defaults" if base else "Defaults, no preset"
    return Settings(algo, config, *environments, preset if base else None, origins, rest)


def _suited_to(task: EnvFactory, usual: RunConfig, given: dict[str, Any]) -> dict[str, Any]:
    """The changes to `usual` that the environment calls for: by its mask, goals, agents and vector size."""
    suited: dict[str, Any] = {"mask": True} if task.masked else {}
    if not isinstance(usual, OnlineConfig):
        return suited
    if isinstance(usual, ReplayConfig):
        suited |= _for_goals(task, usual, given.get("hindsight"))
    if roster := task.roster:
        suited |= usual.for_agents(roster)
        usual = replace(usual, **suited)
    asked = given.get("num_envs")
    is_vector = task.fastest_form(asked or 1, whole_episodes=False).is_vector
    size = task.fixed_size or (asked if is_vector else None)
    if size and size != usual.num_envs:
        suited |= usual.for_num_envs(int(size))
    if is_vector and size:
        suited["num_envs"] = int(size)
    if "num_envs" in given:
        _check_size(task, given["num_envs"], "--num-envs is")
        if size and "num_envs" in suited and given["num_envs"] != suited["num_envs"]:
            raise InputError("--single-env has one environment; leave out --num-envs")
    return suited


def _for_goals(task: EnvFactory, usual: ReplayConfig, copies: int | None) -> dict[str, Any]:
    if copies == 0:
        return {}
    if not task.goal_problem:
        return usual.for_goals()
    if copies:
        raise InputError(f"--hindsight does not suit {task.name}: {task.goal_problem}. Leave it out")
    if ACHIEVED in task.spaces.fields:
        warnings.warn(f"hindsight replay is off, because {task.goal_problem}", stacklevel=1)
    return {}


def _check_size(task: EnvFactory, size: int, whose: str) -> None:
    if task.is_vector and task.fixed_size not in (None, size):
        raise InputError(
            f"this vector environment always has {task.fixed_size:,} copies, and {whose} {size:,}; make "
            "the two agree, or name a class or function that takes num_envs"
        )


def _require_memory_for_network(config: RunConfig, task: EnvFactory | None) -> None:
    outputs = flatdim(task.spaces.action) if task else 1
    weights = sum(width * next_width for width, next_width in pairwise([*config.hidden, outputs]))
    require_memory(
        BYTES_PER_WEIGHT * weights,
        f"a network of these hidden layers and {outputs:,} outputs",
        "give --hidden fewer or narrower ones, or use a smaller action space",
    )


def _has_images(config: RunConfig, task: EnvFactory | None, episodes: Episodes | None) -> bool:
    if task:
        return task.spaces.has_images
    return isinstance(config, ImitationConfig) and observes_cameras(config, episodes)


def resumed_settings(
    algo: AlgorithmSource,
    saved: State,
    env: EnvSource | None,
    preset: str | None,
    given: dict[str, Any],
    cleanup: ExitStack,
) -> Settings:
    stored = stored_config(algo, saved)
    passed = Given(env, wrappers_for(saved, given.get("wrap")), given)
    given = {name: value for name, value in _in_stored_form(algo, env, given).items() if name != "wrap"}
    if preset is not None:  # the first command may be repeated, with --resume added
        fixed = [name for name, about in stored.settings().items() if not about["resumable"]]
        given = {name: value for name, value in named_preset(algo, preset).items() if name in fixed} | given
    for name in given.keys() & {"env_args", "eval_env_args"}:
        given[name] = (getattr(stored, name) or {}) | given[name]
    if is_same_code(given.get("encoder", ""), saved["config"].get("encoder", "")):
        given.pop("encoder", None)  # its module may have been renamed
    config = replace(stored, **given)
    before, after = asdict(stored), asdict(config)
    _refuse_hidden(config)
    changed = [
        name
        for name in config.settings()
        if before[name] not in (after[name], hide_secrets(after[name], name))
    ]
    for name in changed:
        if not config.settings()[name]["resumable"]:
            raise InputError(
                f"this run was started with {flag(name)} {before[name]}, and a resumed run keeps its "
                "settings; leave the flag out, or start a new run"
            )
    config.check_limits(changed)
    if isinstance(env, str) and config.env != stored.env and ":" not in (stored.env or ""):
        raise InputError(f"this run trains on {stored.env or 'no environment'}, not {env}; leave out --env")
    environments = open_environments(config, passed, cleanup, is_new=False)
    if isinstance(config, OnlineConfig) and environments[0]:
        _check_size(environments[0], config.num_envs, "the run has")
    began = f", which began with preset {saved['preset']}" if saved["preset"] else ""
    return Settings(
        algo,
        config,
        *environments,
        saved["preset"],
        dict.fromkeys(changed, "Given"),
        f"From the run{began}",
        saved.get("auto"),
    )


def _refuse_hidden(config: RunConfig) -> None:
    """Refuse a setting whose secret or path was hidden when it was stored."""
    # These are checked where they are used, if they are needed at all.
    exempt = ("env_args", "eval_env_args", "wrap", "init", "encoder_weights")
    for name in config.settings():
        if name not in exempt and has_hidden(value := getattr(config, name)):
            raise InputError(
                f"{name} is stored as {value}, as files do not hold secrets, nor a policy file absolute "
                f"paths; give {flag(name)} again"
            )


def stored_config(algo: AlgorithmSource, saved: State) -> RunConfig:
    """A checkpoint's config. A setting that was added since it was written gets its `before` value."""
    kind = config_class(algo)
    if unknown := sorted(saved["config"].keys() - {item.name for item in fields(kind)}):
        raise InputError(
            f"the checkpoint has the setting {unknown[0]}, which {saved['algo']} has not; use the code that "
            "wrote it"
        )
    before = {
        name: about["before"] for name, about in kind.settings().items() if about["before"] is not MISSING
    }
    return kind(**before | saved["config"])


def named_preset(algo: AlgorithmSource, name: str) -> dict[str, Any]:
    named = presets(algo)["named"] | {"none": {}}
    if name not in named:
        raise InputError(f"{name_of(algo)} has no preset {name!r}; its presets: {', '.join(named)}")
    return named[name]


def _in_stored_form(algo: AlgorithmSource, env: EnvSource | None, given: dict[str, Any]) -> dict[str, Any]:
    """Check the names of the given settings, and replace objects and paths by the text that is stored."""
    names = config_class(algo).settings()
    check_names_are_free(config_class(algo), name_of(algo))
    for name in given:
        if name not in names:
            nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.75)
            hint = f"did you mean {flag(nearest[0])}?" if nearest else "train --help lists each algorithm's"
            raise InputError(f"{flag(name)} is not a setting of {name_of(algo)}; {hint}")
    given = {
        name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in given.items() if v is not None
    }
    if "wrap" in given:
        given["wrap"] = [name_of(source) if callable(source) else source for source in as_list(given["wrap"])]
    for name in given.keys() & {"env_args", "eval_env_args"}:
        if arguments := storable(checked(name, given.pop(name), ARGUMENTS)):
            given[name] = arguments
    if "encoder" in given and callable(given["encoder"]):
        given["encoder"] = name_of(given["encoder"])
    if "eval_env" in given:
        given["eval_env"] = source_name(given["eval_env"])
    if given.keys() & BUDGETS:  # one budget replaces the others
        given = dict.fromkeys(BUDGETS) | given
    if env == "":
        raise InputError("--env is empty; name an environment, such as CartPole-v1")
    return given if env is None else given | {"env": source_name(env)}
