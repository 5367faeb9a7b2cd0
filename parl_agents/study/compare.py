"""Grouping runs by their settings, scoring each group, and testing whether the groups differ."""

import math
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

from parl_agents.console import ProgressBar
from parl_agents.errors import InputError
from parl_agents.naming import is_same_code
from parl_agents.reporting.grouping import INCIDENTAL, differences, label, read_header
from parl_agents.runtime.progress import Progress
from parl_agents.storage import own_code
from parl_agents.storage.folder import BEST
from parl_agents.study import statistics
from parl_agents.study.scoring import (
    Scored,
    ScoringRules,
    evaluated_on,
    has_crashed,
    is_finished,
    own_code_of,
    score_run,
)
from parl_agents.study.sweep_state import read_sweep
from parl_agents.types import State


@dataclass
class Group:
    settings: dict[str, Any]  # those that set it apart from the other groups
    runs: list[Scored]

    @property
    def label(self) -> str:
        return label(self.settings)

    @property
    def scores(self) -> list[float]:
        return [run.score for run in self.runs]

    @property
    def crashed(self) -> int:
        return sum(run.has_crashed for run in self.runs)

    def summary(self) -> dict[str, Any]:
        """`low` and `high` bound the interquartile mean. A median that no finite number gives is None."""
        low, high = statistics.interval(self.scores, statistics.interquartile_mean)
        mean_low, mean_high = statistics.interval(self.scores, np.mean)
        medians = {
            name: median(getattr(run, name) for run in self.runs)
            for name in ("steps", "steps_to_target", "seconds_to_target")
        }
        return {
            "settings": self.settings, "runs": len(self.runs), "crashed": self.crashed,
            "env": self.runs[0].env,
            "mean": fmean(self.scores), "mean_low": mean_low, "mean_high": mean_high,
            "iqm": float(statistics.interquartile_mean(self.scores)), "low": low, "high": high,
            "target": self.runs[0].target,
            "reached": sum(run.steps_to_target < math.inf for run in self.runs),
            **{name: value if value < math.inf else None for name, value in medians.items()},
            "scores": self.scores, "seeds": [run.seed for run in self.runs],
            "folders": [str(run.folder) for run in self.runs],
        }  # fmt: skip


def compare(
    folders: Sequence[Path],
    named: Mapping[str, Sequence[str]],
    target: float | None = None,
    ignored: Collection[str] = (),
    sweeps: Sequence[Path] = (),
    **options: Any,
) -> list[Group]:
    """Score runs, and group them. `named` is the user's code by flag, and `options` go to `evaluate`."""
    headers = {folder: read_header(folder) for folder in folders}
    for sweep in sweeps:
        headers |= _failed_runs(sweep, headers)
    unscored = [folder for folder in headers if not (folder / BEST).exists()]
    if len(unscored) == len(headers):
        raise InputError(
            f"no run has a policy yet: {', '.join(map(str, unscored))}; continue them with --resume"
        )
    if stopped := [folder for folder in unscored if headers[folder]["stopped"]]:
        listed = ", ".join(map(str, stopped))
        warnings.warn(f"left out, as they were stopped before any evaluation: {listed}", stacklevel=1)
    headers = {folder: header for folder, header in headers.items() if folder not in stopped}
    rules = ScoringRules(named, _other_env(named["env"], list(headers.values())), target, options)
    for folder, header in headers.items():
        evaluated = header | {"config": header["config"] | {"env": evaluated_on(header), "eval_env": None}}
        own_code.require_named(evaluated, str(folder), **own_code_of(header, rules))

    groups: list[Group] = []
    with closing(ProgressBar(len(headers), "runs", len(headers) > 1)) as bar:
        for done, (folder, settings) in enumerate(zip(headers, _settings(headers, ignored), strict=True), 1):
            group = next((group for group in groups if group.settings == settings), None)
            if group is None:
                group = Group(settings, [])
                groups.append(group)
            seed = headers[folder]["config"]["seed"]
            twin = next((run for run in group.runs if run.seed == seed), None)
            if twin and not ignored:
                warnings.warn(
                    f"{folder} is left out: it has the settings and the seed of {twin.folder}", stacklevel=1
                )
            else:
                group.runs.append(score_run(folder, headers[folder], rules))
            bar.move_to(done)
    return sorted(groups, key=lambda group: [_order(value) for value in group.settings.values()])


def _failed_runs(sweep: Path, headers: Mapping[Path, State]) -> dict[Path, State]:
    """The headers of a sweep's failed runs. A run that left no folder borrows the header of another seed."""
    try:
        _, entries = read_sweep(sweep)
    except InputError as error:
        warnings.warn(f"runs that failed as they started cannot be counted: {error}", stacklevel=1)
        return {}
    entries = {name: entry for name, entry in entries.items() if "/" not in name}  # not a search's trials
    variants = {name: repr(entry.values | {"seed": None}) for name, entry in entries.items()}
    stored = {variants[name]: headers[sweep / name] for name in entries if sweep / name in headers}
    found = {}
    for name in [name for name, entry in entries.items() if entry.error]:
        if sweep / name in headers:
            found[sweep / name] = headers[sweep / name] | {"stopped": False}
        elif other := stored.get(variants[name]):
            config = other["config"] | {"seed": entries[name].values["seed"]}
            found[sweep / name] = dict(other, config=config, progress=asdict(Progress()), stopped=False)
        else:
            warnings.warn(f"{sweep / name} failed as it started, like its other seeds", stacklevel=1)
    return found


def by_environment(groups: Sequence[Group]) -> dict[str, list[Group]]:
    """The groups by environment and measure. Scores are comparable only within one of these."""
    found: dict[str, list[Group]] = {}
    for group in groups:
        number = group.settings.get("env", "").partition(" #")[2]
        first = group.runs[0]
        env = f"{first.env} #{number}" if number else first.env
        found.setdefault(env + first.measure, []).append(group)
    return found


def verdicts(groups: Sequence[Group]) -> list[str]:
    """Sentences that say which groups differ significantly, and what limits the comparison."""
    sentences = [
        f"{group.crashed} of the {len(group.runs)} runs of {group.label} crashed, or are still training. "
        "Each counts with its best policy, or as random actions if it has none."
        for group in groups
        if group.crashed
    ]
    if (fewest := min(len(group.runs) for group in groups)) < statistics.ENOUGH_RUNS:
        sentences.append(
            f"Too few runs to tell groups apart: a group has only {fewest}, and with under "
            f"{statistics.ENOUGH_RUNS} its interval is too narrow. Add seeds."
        )
    for rivals in by_environment(groups).values():
        rivals = [group for group in rivals if len(group.runs) >= statistics.ENOUGH_RUNS]
        if len(rivals) > 1:
            sentences.append(_verdict(rivals, "scores higher than", "In score", lambda run: run.score))
            runs = [run for group in rivals for run in group.runs]
            if len({run.target for run in runs}) == 1 and any(run.steps_to_target < math.inf for run in runs):
                words = "reaches the target in fewer steps than", "In steps to the target"
                sentences.append(_verdict(rivals, *words, lambda run: -run.steps_to_target))
    return sentences


def _verdict(groups: Sequence[Group], beats: str, measure: str, objective: Callable[[Scored], float]) -> str:
    objectives = {group.label: list(map(objective, group.runs)) for group in groups}
    leader = max(objectives, key=lambda name: (median(objectives[name]), fmean(objectives[name])))
    leading = objectives.pop(leader)
    beaten = [name for name in objectives if statistics.is_above(leading, objectives[name], len(groups))]
    sentences = []
    if beaten:
        sentences.append(f"{leader} {beats} {'; '.join(beaten)}.")
    if close := [name for name in objectives if name not in beaten]:
        sentences.append(f"{measure}, these runs are too few to tell {leader} from {'; '.join(close)}.")
    return " ".join(sentences)


def _settings(headers: Mapping[Path, State], ignored: Collection[str]) -> list[dict[str, Any]]:
    """The settings that decide each run's group.

    Runs that were stopped on purpose are grouped separately. A crashed run stays with its settings.
    """
    known = {name for header in headers.values() for name in header["config"]} | {"model", "finished"}
    if unknown := sorted(set(ignored) - known - {"env"}):
        raise InputError(f"--ignore {unknown[0]} is no setting of these runs; see their settings.yaml")
    found = differences(list(headers.values()), {*INCIDENTAL, *ignored})
    finished = [is_finished(header) or has_crashed(header) for header in headers.values()]
    if not all(finished) and "finished" not in ignored:
        found = [settings | {"finished": state} for settings, state in zip(found, finished, strict=True)]
    same = [name for name in ("algo", "env") if len({settings[name] for settings in found}) == 1]
    apart = [{name: value for name, value in settings.items() if name not in same} for settings in found]
    return apart if all(apart) and any(settings != found[0] for settings in found) else found


def _other_env(names: Sequence[str], headers: Sequence[State]) -> str | None:
    """The environment in which to score all runs, if --env does more than name a run's own code again."""
    stored = {header["config"].get(key) or "" for header in headers for key in ("env", "eval_env")}
    others = [name for name in names if not any(is_same_code(name, own) for own in stored)]
    if others and len(names) > 1:
        raise InputError(f"no run was trained on {others[0]}; to score them all in it, give no other --env")
    # A plain id that only some runs were evaluated on applies to all of them too.
    is_shared = len(names) == 1 and ":" not in names[0] and any(evaluated_on(h) != names[0] for h in headers)
    return names[0] if others or is_shared else None


def _order(value: Any) -> tuple[bool, Any]:
    is_number = isinstance(value, int | float)
    return not is_number, value if is_number else str(value)
