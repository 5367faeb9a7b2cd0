"""Settings from a --config file and from the run that --init names. The file overrides the run."""

import difflib
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from parl_agents.algorithms import config_class, owner_of
from parl_agents.api.loading import own_model, read_policy
from parl_agents.api.settings import named_preset, stored_config
from parl_agents.config import BUDGETS, PROCESSES, TAKEN, TEXT, checked, flag, setting
from parl_agents.envs.lookup import source_name
from parl_agents.envs.wrappers.by_name import as_list, is_outside
from parl_agents.errors import InputError
from parl_agents.files import StrPath, user_path
from parl_agents.imitation.config import IN_MEMORY
from parl_agents.naming import is_same_code, name_of, short_name
from parl_agents.redaction import safe_message
from parl_agents.storage import own_code, settings_file
from parl_agents.types import State

Options = dict[str, Any]  # keywords of `train`
# Besides its algorithm's settings, a file may hold these.
KEYWORDS = {
    name: setting(None, TEXT, "").metadata for name in ("algo", "model", "preset", "output", "device")
}
KEYWORDS["actors"] = setting(None, PROCESSES, "").metadata
ENV_SPECIFIC = ("target", "env_args", "eval_env", "eval_env_args")
NOT_INHERITED = ("seed", "init", "save_every", "tensorboard", "visualdl", "verbose")


class Gathered(NamedTuple):
    options: Options
    origins: dict[str, str]  # where each option that the user did not give came from
    start: State | None  # the checkpoint that --init names


def gather(given: Options, file: StrPath | None, is_resumed: bool = False) -> Gathered:
    """Merge the options: `given` overrides the settings file, which overrides the run that `init` names."""
    options = given = {name: value for name, value in given.items() if value is not None}
    origins = {}
    start = None
    if file is not None:
        options = with_file(given, file)
        origins = dict.fromkeys(options.keys() - given.keys(), f"From {file}")
    if "init" in options:
        init = options["init"]
        init = checked("init", os.fspath(init) if isinstance(init, os.PathLike) else init, TEXT)
        options = options | {"init": os.path.abspath(user_path(init))}
        if not is_resumed:
            start = read_policy(init, options.get("model"))
            explicit = options
            if not own_model(start, explicit.get("model")):
                explicit.pop("model", None)
            options = _with_run(explicit, start, init)
            origins |= dict.fromkeys(options.keys() - explicit.keys(), f"From {init}")
    return Gathered(options, origins, start)


def with_file(given: Options, file: StrPath) -> Options:
    path = settings_file.located(file)
    nodes = settings_file.read(path)
    preset = given.get("preset") or (
        settings_file.plain_value(nodes["preset"]) if "preset" in nodes else None
    )
    algo = given.get("algo") or settings_file.stored_algorithm(path, given.get("init")) or owner_of(preset)
    known = {**config_class(algo).settings(), **KEYWORDS}
    found = {}
    for name, node in nodes.items():
        try:
            found[name] = typed_value(name, node, known, name_of(algo))
        except InputError as error:
            raise InputError(f"{path}, line {node.start_mark.line + 1}: {error}") from error
    return _override(given, {name: v for name, v in found.items() if v is not None}, algo, str(path))


def typed_value(name: str, node: Any, known: Mapping[str, Mapping[str, Any]], algo: str) -> Any:
    """Convert a YAML node to the setting's type, and check it."""
    if name not in known:
        fix = f"give {flag(name)} as a flag" if name in TAKEN else f"did you mean {_nearest(name, known)}?"
        raise InputError(f"{name} is not a setting of {algo}; {fix}")
    about = known[name]
    value = settings_file.setting_value(node, about)
    if value is None:
        return None
    if about["many"] or (about["repeatable"] and isinstance(value, list)):
        return [checked(name, item, about["rule"]) for item in value]
    return checked(name, value, about["rule"])


def _nearest(name: str, known: Mapping[str, Mapping[str, Any]]) -> str:
    """The closest setting, by help text (learning_rate finds lr) or else by spelling."""
    words = name.lower().replace("_", " ")
    described = [key for key, about in known.items() if about["help"] == f"the {words}"]
    return (described or difflib.get_close_matches(name.lower(), known, n=1, cutoff=0))[0]


def _with_run(given: Options, start: State, origin: str) -> Options:
    """Add the settings of the run `start`. From another algorithm, its training settings are left out."""
    algo = given.get("algo") or start["algo"]
    own_code.require_named(start, algo=given.get("algo"), model=given.get("model"))
    if is_same_code(start["algo"], name_of(algo)):
        own_code.check_model(start, given.get("model"))
        config = stored_config(algo, start)
        # Bare weights were stored with no settings but their sizes.
        names = [name for name in config.settings() if name in start["config"] or "seed" in start["config"]]
        inherited = {name: getattr(config, name) for name in names if name not in NOT_INHERITED}
        inherited |= {"preset": "none"}
        if "exclude_episodes" in inherited and _is_other_dataset(given.get("dataset"), config):
            del inherited["exclude_episodes"]  # its numbers would name other episodes
        if (
            "trim_idle" in inherited and "trim_idle" not in start["config"]
        ):  # nobody chose these before format 3
            inherited |= {"trim_idle": None, "by_task": inherited["by_task"] or None}
    else:
        about_env = ("env", "wrap", "max_episode_steps", "single_env", "score", *ENV_SPECIFIC[1:])
        inherited = {name: start["config"].get(name) for name in about_env}
        inherited |= config_class(algo).for_start(start)
    inherited = {name: value for name, value in inherited.items() if value is not None}
    return _override(given, inherited | {"algo": algo}, algo, origin)


def _is_other_dataset(dataset: Any, config: Any) -> bool:
    return dataset is not None and (
        dataset == IN_MEMORY or replace(config, dataset=dataset).dataset != config.dataset
    )


def _override(given: Options, stored: Options, algo: Any, origin: str) -> Options:
    """The stored options, overridden by the given ones. Any code that they name must be given again."""
    stored, given = dict(stored), dict(given)
    if "env" in given and stored.get("env") and not is_same_code(source_name(given["env"]), stored["env"]):
        dropped = [n for n in ENV_SPECIFIC if stored.pop(n, None) is not None and n not in given]
        if dropped:
            message = f"{origin} is for {stored['env']}, so this is left out: {', '.join(dropped)}"
            warnings.warn(safe_message(message), stacklevel=1)
    code = {name: given.get(name) for name in ("algo", "model", "encoder", "env", "eval_env", "wrap")}
    own_code.require_named(own_code.as_header(stored), origin, **code)
    outside = [short_name(name) for name in stored.get("wrap", ()) if is_outside(name)]
    named = [name_of(source) for source in as_list(given.get("wrap"))]
    if outside and all(map(is_outside, named)) and list(map(short_name, named)) == outside:
        mine = iter(as_list(given["wrap"]))  # the user's own wrappers, named again; the built-in ones stay
        given["wrap"] = [next(mine) if is_outside(name) else name for name in stored["wrap"]]

    preset = named_preset(algo, given["preset"]) if "preset" in given else {}
    replaced = {*given, *preset}
    if replaced.intersection(BUDGETS):  # one budget replaces the others
        replaced.update(BUDGETS)
    if given.get("single_env"):
        replaced.add("num_envs")
    for name in given.keys() & stored.keys() & {"env_args", "eval_env_args"}:
        given[name] = {**stored[name], **given[name]}
    return {name: value for name, value in stored.items() if name not in replaced} | given
