"""The settings for --algo auto. Once an algorithm is chosen, the run is an ordinary run of it."""

import textwrap
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from typing import Any

from parl_agents.algorithms import AUTO, config_class, presets
from parl_agents.api.settings import Settings, layered_settings, open_for
from parl_agents.auto.choosing import Candidate, candidates
from parl_agents.auto.horizon import measure
from parl_agents.config import BUDGETS, AutoConfig, flag
from parl_agents.envs.arguments import as_words
from parl_agents.envs.lookup import EnvSource
from parl_agents.errors import InputError
from parl_agents.naming import command_text
from parl_agents.redaction import hide_secrets
from parl_agents.runtime.progress import Progress
from parl_agents.storage import own_code


def first_settings(
    env: EnvSource | None, preset: str | None, model: Any, given: dict[str, Any], cleanup: ExitStack
) -> Settings:
    """The settings of the first candidate. The others are stored with them, in case it stalls."""
    if model or preset not in (None, "none"):
        named = "--model" if model else "--preset"
        raise InputError(f"a {named} is made for one algorithm, so name that in place of --algo auto")
    given, draft, environments = open_for(AUTO, env, {}, given, cleanup)
    task = environments[0]
    assert task and isinstance(draft, AutoConfig)
    first, *others = candidates(task, draft, measure(task, draft), given)
    shared = {name: getattr(draft, name) for name in ("env", *BUDGETS, "eval_every", "log_every")}
    chosen = _settings_of(first, shared, given, environments, "Auto chose")
    # "given" names the settings that the next candidate copies from this one.
    chosen.auto = {"candidates": [each._asdict() for each in others], "given": sorted(shared | given)}
    return chosen


def next_settings(stalled: Settings, progress: Progress) -> Settings:
    """The settings of the candidate that takes over a stalled run."""
    assert stalled.auto
    first, *others = stalled.auto["candidates"]
    # A resume may have changed any setting that allows it.
    defaults = asdict(AutoConfig())
    stored = asdict(stalled.config)
    resumable = [name for name, about in AutoConfig.settings().items() if about["resumable"]]
    names = [*stalled.auto["given"], *(name for name in resumable if stored[name] != defaults[name])]
    given = {name: stored[name] for name in names}
    environments = stalled.task, stalled.eval_task, stalled.sample
    opening = (
        f"{stalled.algo} has stopped improving after {progress.steps:,} steps. Its best policy is kept until "
        "a better one comes. For the rest of the budget, auto chose"
    )
    chosen = _settings_of(Candidate(**first), {}, given, environments, opening)
    chosen.auto = stalled.auto | {"candidates": others}
    return chosen


def _settings_of(
    candidate: Candidate, shared: dict[str, Any], given: dict[str, Any], environments: Any, opening: str
) -> Settings:
    base = presets(candidate.algo)["images"] if environments[0].spaces.has_images else {}
    chosen = layered_settings(
        candidate.algo, "images", base, given, environments, shared | candidate.settings
    )
    defaults = asdict(config_class(candidate.algo)())
    flags = {name: getattr(chosen.config, name) for name in base | shared | candidate.settings | given}
    flags = {name: value for name, value in flags.items() if value != defaults[name] or name in BUDGETS}
    command = ["train", "--algo", candidate.algo, "--preset", "none", *_as_flags(flags)]
    reasons = textwrap.fill(f"{opening} {candidate.algo}: {'; '.join(candidate.reasons)}.", 100)
    chosen.explanation = f"{reasons}\nWithout auto, that is: {command_text(command)}"
    return chosen


def _as_flags(settings: Mapping[str, Any]) -> list[str]:
    words = []
    for name, value in hide_secrets(dict(settings)).items():
        if isinstance(value, bool):
            words.append(flag(name if value else f"no_{name}"))
        elif value is not None:
            items = as_words(value) if isinstance(value, dict) else value
            for item in map(str, items if isinstance(items, list | tuple) else [items]):
                is_code = name in ("env", "eval_env", "wrap")
                words += own_code.as_flags([(name, item)]) if is_code else [flag(name), item]
    return words
