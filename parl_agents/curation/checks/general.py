"""The base classes of checks, and the general checks: NaN, timestamps, duplicates and lengths."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from parl_agents.data.episodes import Episodes
from parl_agents.data.source import within
from parl_agents.data.trajectories import is_clock
from parl_agents.types import Batch

GAP = 1.75  # times the usual step; one lost step makes it 2
ODD_FACTOR, ODD_DEVIATIONS, FEWEST_EPISODES = 3, 1.5, 5


class Problem(NamedTuple):
    episode: int
    field: str | None  # None for the episode as a whole
    problem: str


class Check:
    """Is shown each episode block by block, from step 0. `end` follows, unless the episode is unreadable."""

    def __init__(self, episodes: Episodes) -> None:
        self.found: list[Problem] = []

    def see(self, block: Batch, start: int) -> None:
        raise NotImplementedError

    def end(self, episode: int) -> None:
        raise NotImplementedError

    def problems(self) -> Iterable[Problem]:
        return self.found


class EpisodeCheck(Check):
    """A check that measures each block of steps, and then examines the measurements of the whole episode."""

    def measure(self, block: Batch, start: int) -> Batch:
        raise NotImplementedError

    def examine(self, episode: int, measured: Batch) -> None:
        raise NotImplementedError

    def see(self, block: Batch, start: int) -> None:
        self._blocks: list[Batch] = self._blocks if start else []
        self._blocks.append(self.measure(block, start))

    def end(self, episode: int) -> None:
        self.examine(
            episode, {key: np.concatenate([b[key] for b in self._blocks]) for key in self._blocks[0]}
        )


def at_steps(steps: np.ndarray) -> str:
    if len(steps) == 1:
        return f"at step {steps[0]}"
    if steps[-1] - steps[0] + 1 == len(steps):
        return f"from step {steps[0]} to {steps[-1]}"
    return f"at {len(steps):,} steps, first at step {steps[0]}"


class NotFinite(EpisodeCheck):
    def measure(self, block: Batch, start: int) -> Batch:
        floats = {name: values for name, values in block.items() if values.dtype.kind == "f"}
        return {name: ~np.all(np.isfinite(rows).reshape(len(rows), -1), 1) for name, rows in floats.items()}

    def examine(self, episode: int, measured: Batch) -> None:
        for name, is_bad in measured.items():
            if is_bad.any():
                self.found.append(
                    Problem(episode, name, f"NaN or infinity {at_steps(np.flatnonzero(is_bad))}")
                )


class Timestamps(EpisodeCheck):
    def measure(self, block: Batch, start: int) -> Batch:
        return {
            name: values.ravel().astype(np.float64)
            for name, values in block.items()
            if is_clock(name) and not name.startswith("next_")
            if values.dtype.kind in "iuf" and values.size == len(values)
        }

    def examine(self, episode: int, measured: Batch) -> None:
        for name, times in measured.items():
            gaps = np.diff(times)
            if (back := np.flatnonzero(gaps <= 0)).size:
                self.found.append(Problem(episode, name, f"jumps back or stands still {at_steps(back + 1)}"))
            forward = np.sort(gaps[gaps > 0])
            usual = forward[(len(forward) - 1) // 2] if len(forward) else math.inf
            if (late := np.flatnonzero(gaps > GAP * usual)).size:
                size = f"a gap of up to {forward[-1]:.4g}, where a step takes {usual:.4g},"
                self.found.append(Problem(episode, name, f"{size} {at_steps(late + 1)}"))


class Duplicates(Check):
    """Finds copies of an episode. Only observations and actions count, as a copy's labels may differ."""

    def __init__(self, episodes: Episodes) -> None:
        super().__init__(episodes)
        names = [name for name in episodes.fields if within(name, "obs") or within(name, "action")]
        self._names = names or list(episodes.fields)
        self._first: dict[bytes, int] = {}

    def see(self, block: Batch, start: int) -> None:
        if not start:
            self._digest = hashlib.sha256()
        for values in map(block.__getitem__, self._names):
            is_text = values.dtype.kind == "U"
            self._digest.update(
                repr(values.tolist()).encode() if is_text else np.ascontiguousarray(values).data
            )

    def end(self, episode: int) -> None:
        if (first := self._first.setdefault(self._digest.digest(), episode)) != episode:
            self.found.append(Problem(episode, None, f"a duplicate of episode {first}"))


def odd_lengths(lengths: Mapping[int, int]) -> list[Problem]:
    """Find lengths far from the median, both as a ratio and in deviations. If many are, none is reported."""
    if len(lengths) < FEWEST_EPISODES:
        return []
    logs = np.log(list(lengths.values()))
    middle = np.median(logs)
    distance = np.abs(logs - middle)
    spread = 1.4826 * np.median(distance)  # a robust estimate of the standard deviation
    expected = math.sqrt(2 * math.log(len(logs)))  # the expected maximum of that many normal draws
    is_odd = (distance > math.log(ODD_FACTOR)) & (distance > (expected + ODD_DEVIATIONS) * spread)
    if is_odd.sum() > max(2, len(lengths) / 10):
        return []
    return [
        Problem(
            episode,
            None,
            f"its length, {length:,}, is an outlier; the median is {math.exp(middle):,.0f}",
        )
        for (episode, length), odd in zip(lengths.items(), is_odd, strict=True)
        if odd
    ]
