"""A run's counters. They are part of its checkpoint."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from parl_agents.envs.outcomes import INFO, flags_in
from parl_agents.errors import InputError
from parl_agents.types import Row

RESERVED = ("episodes", "steps", "seconds", "eval_mean", "eval_std", "val_loss", "env_errors")


class Means:
    """The running mean of each named number. A NaN is skipped."""

    def __init__(self, sums: dict[str, list[float]] | None = None) -> None:
        self.sums = {} if sums is None else sums  # the total and the count

    def add(self, numbers: Mapping[str, Any]) -> None:
        for name, value in numbers.items():
            if name not in self.sums:
                _check_name(name)
            number = value if type(value) is float else _as_number(name, value)
            if not math.isnan(number):
                pair = self.sums.setdefault(name, [0.0, 0])
                pair[0] += number
                pair[1] += 1

    def take(self) -> Row:
        # Rounded, so that the mean of a constant is that constant.
        means = {name: float(f"{total / count:.12g}") for name, (total, count) in self.sums.items()}
        self.sums.clear()
        return means


@dataclass
class Played:
    """An actor's steps, and the statistics of each episode that ended, since they were last taken."""

    steps: int = 0
    episodes: list[Row] = field(default_factory=list)

    def take(self) -> tuple[int, list[Row]]:
        taken = self.steps, self.episodes
        self.steps = 0
        self.episodes = []
        return taken


@dataclass
class Progress:
    reports: int = 0
    episodes: int = 0
    steps: int = 0
    seconds: float = 0.0
    solved: bool = False
    env_errors: int = 0
    evaluation_failed: bool = False  # if so, a resumed run may evaluate with other seeds
    next_evaluation: int = 0  # the earliest step count for it
    stalled: bool = False  # if so, another algorithm takes over
    inherited_steps: int = 0  # taken by an earlier algorithm that stalled
    rows: int = 0
    row_due: bool = False
    sums: dict[str, list[float]] = field(default_factory=dict)  # since the last row of the log
    flags: list[str] = field(default_factory=list)  # columns in which a missing value is false

    @property
    def own_steps(self) -> int:
        """The steps that the current algorithm has taken, which its schedules use."""
        return self.steps - self.inherited_steps

    def add(self, steps: int, episodes: list[Row], numbers: Row) -> None:
        self.reports += 1
        self.steps += int(steps)
        self.episodes += len(episodes)
        means = Means(self.sums)
        for named in [*episodes, numbers]:
            means.add(named)
        self.flags += [name for name in flags_in(episodes) if name not in self.flags]

    def with_flags(self, scores: Row, flags: Sequence[str]) -> Row:
        """An evaluation's scores, with 0 for each flag that only earlier evaluations had."""
        self.flags += [name for name in flags if name not in self.flags]
        return scores | {name: 0.0 for name in self.flags if name.startswith("eval_") and name not in scores}

    def count(self, unit: str) -> int:
        return int(getattr(self, unit))

    def take_row(self) -> Row:
        """The totals, and the means since the last row."""
        self.row_due = False
        if "train_return" in self.sums:  # a flag's mean is over all episodes, even those that lack it
            for name in [name for name in self.flags if name.startswith(INFO)]:
                self.sums.setdefault(name, [0.0, 0])[1] = self.sums["train_return"][1]
        totals: Row = {"episodes": self.episodes, "steps": self.steps}
        if self.env_errors:
            totals["env_errors"] = self.env_errors
        return totals | Means(self.sums).take()


def _check_name(name: str) -> None:
    if name in RESERVED:
        raise InputError(f"the run fills the column {name} itself; record your number under another name")
    # A spreadsheet would run a header that starts with =, +, - or @.
    if not (name[:1].isalnum() or name[:1] == "_") or not name.isprintable() or name != name.strip():
        raise InputError(f"{name!r} cannot name a column of the log; begin it with a letter")


def _as_number(name: str, value: Any) -> float:
    try:
        return float(value if isinstance(value, int | float) else value.item())
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be one number, not {type(value).__name__} {value}; take its mean"
        ) from error
