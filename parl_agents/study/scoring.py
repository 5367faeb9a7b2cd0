"""One stored run: its score on fresh episodes, and when it first reached its target."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.api.evaluating import AtRandom, evaluate
from parl_agents.config import spent_share
from parl_agents.errors import InputError
from parl_agents.naming import is_same_code
from parl_agents.reporting.log import read_metrics
from parl_agents.storage.folder import BEST, METRICS
from parl_agents.storage.own_code import own_code
from parl_agents.types import State


@dataclass(frozen=True)
class ScoringRules:
    """How every run is scored."""

    named: Mapping[str, Sequence[str]]  # the user's code, under its flag's name; a run takes what it needs
    other_env: str | None = None  # to play in place of each run's own
    target: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict)  # of `evaluate`


@dataclass
class Scored:
    folder: Path
    seed: int
    env: str  # what the score is of
    score: float
    steps: int
    target: float | None
    steps_to_target: float  # infinite if it never got there
    seconds_to_target: float
    curve: tuple[list[float], list[float]]  # of the evaluations in training
    has_crashed: bool = False
    measure: str = ""  # how the score was measured, if not as the plain return


def evaluated_on(header: State) -> str | None:
    return header["config"].get("eval_env") or header["config"]["env"]


def own_code_of(header: State, rules: ScoringRules) -> dict[str, Any]:
    """The run's own code, as keywords of `evaluate`. Code that the user has not named is None or left out."""
    found: dict[str, Any] = {"algo": None, "model": None, "encoder": None, "wrap": []}
    for keyword, stored in own_code(header):
        if keyword == "wrap":
            found["wrap"] += _named(stored, rules.named["wrap"])
        elif keyword in found:
            found[keyword] = next(iter(_named(stored, rules.named.get(keyword, []))), None)
    env = rules.other_env or evaluated_on(header)
    is_own = env and ":" in env and not rules.other_env
    return found | {"env": next(iter(_named(env or "", rules.named["env"])), None) if is_own else env}


def is_finished(header: State) -> bool:
    config, progress = header["config"], header["progress"]
    return bool(spent_share(config, progress) >= 1 or (progress["solved"] and config["early_stop"]))


def has_crashed(header: State) -> bool:
    """Whether the run ended early without being stopped. A run that is still training looks the same."""
    return not (is_finished(header) or header["stopped"])


def score_run(folder: Path, header: State, rules: ScoringRules) -> Scored:
    """A run that crashed before it had a policy scores as random actions do."""
    config = header["config"]
    options = dict(rules.options)
    if not (rules.other_env or evaluated_on(header)):
        raise InputError(f"{folder} was trained with no environment; name one to score it in, with --env")
    if not rules.other_env:  # held-out data, if the run was evaluated on that
        options["env_args"] = (config.get("eval_env_args") or {}) | (options.get("env_args") or {})
    policy = folder if (folder / BEST).exists() else AtRandom(header)
    played = evaluate(policy, **own_code_of(header, rules), **options)
    targets = rules.target, config.get("target"), None if rules.other_env else played.threshold
    target = next((value for value in targets if value is not None), None)

    log = read_metrics(folder) if (folder / METRICS).exists() else {}
    curve = log.get("eval_mean", ([], []))
    steps = seconds = math.inf
    if reached := [at for at, mean in zip(*curve, strict=True) if target is not None and mean >= target]:
        steps = reached[0]
        seconds = float(np.interp(reached[0], *log["seconds"]))
    measure = "" if played.scored_by == "return" else f", by {played.scored_by}"
    if config["max_episode_steps"]:
        measure += f", in at most {config['max_episode_steps']:,} steps"
    return Scored(
        folder, config["seed"], played.env, played.score, header["progress"]["steps"], target, steps, seconds,
        curve, has_crashed(header), measure,
    )  # fmt: skip


def _named(stored: str, names: Sequence[str]) -> list[str]:
    """The given name that matches a stored one, exactly or but for its module. Empty if there is none."""
    return [stored] if stored in names else [name for name in names if is_same_code(name, stored)][:1]
