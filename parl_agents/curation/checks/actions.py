"""Actions that never change, or that sit at their limits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from parl_agents.curation.checks.general import EpisodeCheck, Problem
from parl_agents.data.episodes import Episodes
from parl_agents.data.trajectories import Trajectories
from parl_agents.transforms.motion import NONE
from parl_agents.types import Batch

FEWEST_STEPS, FEWEST_CHOICES = 5, 20  # the shortest episode checked, for continuous and discrete actions
SWITCH_VALUES = 3  # a column with at most this many values is a gripper or a button, normally at its limits
PARKED = 0.01  # a column whose usual range is under this share of the widest is not expected to move
SATURATED, USUALLY, THROUGHOUT = 0.5, 0.2, 0.9  # shares of an episode's steps


class Extremes(NamedTuple):
    """The minimum and maximum of each action column in one episode, and how often it is at each."""

    low: np.ndarray
    high: np.ndarray
    at_low: np.ndarray  # the share of the steps
    at_high: np.ndarray


class ActionCheck(EpisodeCheck):
    def __init__(self, episodes: Episodes, trajectories: Trajectories) -> None:
        super().__init__(episodes)
        fields = {name: episodes.fields[name] for name in trajectories.actions}
        self._names, self._motion = trajectories.actions, trajectories.motion
        self._is_discrete = all(spec.dtype.kind != "f" for spec in fields.values())
        self._columns = [
            (name, f"column {at} is " if np.prod(fields[name].shape) > 1 else "")
            for name in self._names
            for at in range(int(np.prod(fields[name].shape)))
        ]
        self._values: list[set[float]] = [set() for _ in self._columns]
        self._extremes: dict[int, Extremes] = {}

    def measure(self, block: Batch, start: int) -> Batch:
        return {name: block[name].reshape(len(block[name]), -1) for name in self._names}

    def examine(self, episode: int, measured: Batch) -> None:
        if not measured:
            return
        actions = np.hstack(list(measured.values())).astype(np.float64)
        if len(actions) < (FEWEST_CHOICES if self._is_discrete else FEWEST_STEPS):
            return
        if (actions == actions[0]).all():
            field = self._names[0] if len(self._names) == 1 else "action"
            self.found.append(Problem(episode, field, f"constant over all {len(actions):,} steps"))
        elif not self._is_discrete and np.isfinite(actions).all():
            low, high = actions.min(axis=0), actions.max(axis=0)
            steps = max(len(actions), 2 * FEWEST_STEPS)  # or a few steps would be a large share
            shares = (actions == low).sum(axis=0) / steps, (actions == high).sum(axis=0) / steps
            self._extremes[episode] = Extremes(low, high, *shares)
            for seen, column in zip(self._values, actions.T, strict=True):
                if len(seen) <= SWITCH_VALUES:
                    seen.update(np.unique(column)[: SWITCH_VALUES + 1].tolist())

    def problems(self) -> Iterator[Problem]:
        """Columns are judged against the other episodes; the limits are the extremes of the whole set."""
        yield from self.found
        if not (self._extremes and self._motion):
            return
        low, high, at_low, at_high = np.array(list(self._extremes.values())).swapaxes(0, 1)
        is_graded = np.array([len(seen) > SWITCH_VALUES for seen in self._values])
        is_still = low == high
        share = np.minimum(1, at_low * (low == low.min(axis=0)) + at_high * (high == high.max(axis=0)))
        is_free = is_graded & (np.quantile(share, 0.5, axis=0, method="lower") < USUALLY)
        is_stuck = is_still & is_free & (is_still.sum(axis=0) <= max(1, USUALLY * len(low)))
        travel = np.median(high - low, axis=0)
        is_stuck &= travel > PARKED * travel.max()
        stands_out = is_free & (share > SATURATED)
        everywhere = (share[:, is_graded] >= THROUGHOUT).all(axis=1, keepdims=True)
        is_saturated = is_graded & (stands_out | everywhere) & ~is_stuck
        is_saturated &= self._motion.close_columns == NONE  # a joint may well rest at its limit
        episodes = list(self._extremes)
        for row, column in np.argwhere(is_stuck | is_saturated).tolist():
            name, which = self._columns[column]
            saturated = f"saturated: at its limits in {share[row, column]:.0%} of the steps"
            constant = f"constant at {low[row, column]:g}, and varies in other episodes"
            is_at_limit = share[row, column] > SATURATED
            yield Problem(episodes[row], name, which + (saturated if is_at_limit else constant))
