"""Analyses demonstrated motion: which actions are target positions, and where an episode is idle."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from parl_agents.transforms.rotations import Rotations

STILL = 0.02  # a column is still within this share of its largest range in an episode
JITTERS = 5  # it is also still within this multiple of its usual jitter
FEWEST_IDLE_STEPS = 5
MOST_COMPARED_STEPS = 2000
NONE = -1  # in place of a column's index


class Signal:
    """The states or the actions of episodes, each [steps, columns]. Rotations differ by the shortest way."""

    def __init__(self, episodes: Sequence[np.ndarray], rotations: Rotations) -> None:
        self.rotations = rotations
        self.episodes = episodes
        self.values = np.concatenate(episodes)
        # `inner` indexes the steps that have a successor, and `steps` holds the change to that successor.
        self.inner = np.flatnonzero(np.concatenate([np.arange(len(rows))[::-1] for rows in episodes]))
        self.steps = self.difference(self.values[self.inner + 1], self.values[self.inner])
        self.travel = np.array([np.ptp(self.difference(rows, rows[:1]), axis=0) for rows in episodes])
        self.spread = self.difference(self.values, self.values[:1]).std(axis=0, dtype=np.float64)

    def difference(self, rows: np.ndarray, other: np.ndarray) -> np.ndarray:
        return self.rotations.nearest(rows, other) - other

    @cached_property
    def is_white(self) -> np.ndarray:
        """For each column, whether it is like white noise: consecutive values correlate by less than 0.5."""
        return np.square(self.steps).sum(axis=0, dtype=np.float64) > len(self.steps) * self.spread**2

    @cached_property
    def is_parked(self) -> np.ndarray:
        """For each column, whether it only drifts or flickers slightly while other columns move far."""
        count = np.abs(self.steps).min(axis=0, where=self.steps != 0, initial=np.inf)
        travel = self.travel.max(axis=0)
        momentum = (self.steps[1:] * self.steps[:-1]).sum(axis=0)
        is_rough = (travel < 30 * count) | (momentum < 0.2 * np.square(self.steps).sum(axis=0))
        is_switch = (self.values == np.rint(self.values)).all(axis=0)
        return (travel > 0) & (travel < STILL * travel.max(initial=0)) & is_rough & ~is_switch

    @cached_property
    def jitter(self) -> np.ndarray:
        """For each column, the median size of a change that the next one reverses, or 0 if those are rare."""
        jitter = np.zeros(self.values.shape[1])
        for column, steps in enumerate(self.steps.T):
            moves = steps[steps != 0]
            undone = moves[:-1][moves[:-1] * moves[1:] < 0]
            if len(undone) > max(len(steps) / 20, 4 * len(self.episodes)):  # more often than a gripper does
                jitter[column] = np.median(np.abs(undone))
        return jitter

    def tolerance(self, episode: np.ndarray) -> np.ndarray:
        """How far each column may move and still count as still, scaled to this episode's range of motion."""
        furthest = self.travel.max(axis=0)
        noise = np.where(self.is_parked, np.inf, JITTERS * self.jitter)
        own = np.ptp(self.difference(episode, episode[:1]), axis=0)
        share = (own / np.where(furthest > noise, furthest, np.inf)).max(initial=0)
        return np.maximum(STILL * share * furthest, noise)


class Motion:
    """The states and the actions of the same episodes."""

    def __init__(self, state: Signal, action: Signal) -> None:
        self.state = state
        self.action = action
        compared = slice(None, None, len(state.inner) // MOST_COMPARED_STEPS + 1)
        rows = state.inner[compared]
        self._states, self._actions = state.values[rows], action.values[rows]
        self._changes = state.steps[compared]

    @cached_property
    def close_columns(self) -> np.ndarray:
        """For each action column, the state column that it stays close to, or NONE."""
        return self._matching(self._states, self.action.spread / 2)

    @cached_property
    def changed_columns(self) -> np.ndarray:
        """For each action column, the state column whose change per step it equals, or NONE."""
        return self._matching(self._changes, np.abs(self._actions).max(axis=0, initial=0) / 10)

    @cached_property
    def targets(self) -> np.ndarray:
        """For each action column, the state column for which it is the target position, or NONE."""
        targets = self._matching(self._states, self.action.spread / 2, must_follow=True)
        return self._with_neighbours(targets) if (targets != NONE).any() else targets

    def _matching(self, candidates: np.ndarray, limits: np.ndarray, must_follow: bool = False) -> np.ndarray:
        found = np.full(len(limits), NONE)
        for column, actions in enumerate(self._actions.T if candidates.size else ()):
            gaps = actions[:, None] - candidates
            sizes = np.quantile(np.abs(gaps), 0.9, axis=0)
            if must_follow:  # a goal may be close to the action too, but it does not move towards it
                towards = np.sign(gaps * self._changes).sum(axis=0)
                sizes[towards <= 0.3 * np.count_nonzero(self._changes, axis=0)] = np.inf
            found[column] = sizes.argmin() if sizes.min() < limits[column] else NONE
        return found

    def _with_neighbours(self, targets: np.ndarray) -> np.ndarray:
        """Match parked joints, grippers and rotations, which move too little, by their neighbours' offset."""
        paired = np.flatnonzero(targets != NONE)
        offsets, counts = np.unique(targets[paired] - paired, return_counts=True)
        offset = int(offsets[counts.argmax()])
        small = self.action.spread[paired].max() / 10
        for column in np.flatnonzero(targets == NONE):
            other = column + offset
            if 0 <= other < self._states.shape[1]:
                gap = np.abs(self._actions[:, column] - self._states[:, other])
                spread = self.action.spread[column]
                is_parked = max(self.state.spread[other], spread) < small / 10 and gap.max() < small
                is_between = {column - 1, column + 1} <= {*paired[targets[paired] - paired == offset]}
                if is_parked or is_between or gap.mean() < 0.6 * spread:  # unrelated columns have over 1
                    targets[column] = other
        observed = {(rotation.kind, rotation.start) for rotation in self.state.rotations}
        for rotation in self.action.rotations:
            own = [targets[column] - column for column in rotation.columns if targets[column] != NONE]
            shift = own[0] if own else offset
            is_observed = (rotation.kind, rotation.start + shift) in observed
            if is_observed or rotation.size > 1:
                targets[rotation.columns] = np.add(rotation.columns, shift) if is_observed else NONE
        return targets

    def idle_steps(self, states: np.ndarray, actions: np.ndarray) -> int:
        """The number of idle steps before an episode's motion starts. Waiting for a cue is not idle."""
        start = self._first_move(actions)
        if start < FEWEST_IDLE_STEPS:
            return 0
        has_moved = np.abs(self.state.difference(states, states[:1])) > self.state.tolerance(states)
        # A joint may still be settling on its target, unless the targets are waypoints, which come in jumps.
        # Anything else that moves is a cue, or is being driven.
        jump = np.abs(self.action.difference(actions[start], actions[start - 1])).max()
        is_waypoint = jump > np.abs(self.action.difference(actions, actions[:1])).max() / 4
        joints = np.setdiff1d([] if is_waypoint else [self.close_columns, self.targets], [NONE]).astype(int)
        if np.delete(has_moved[: start + 1], joints, axis=1).any():
            return 0
        # With no state that shows motion, as with cameras alone, a steady action may be a speed.
        is_switch = np.array([len(np.unique(column)) == 2 for column in actions.T])
        is_zero = np.abs(actions[0]) <= self.action.tolerance(actions)
        return start if has_moved.any() or (is_zero.any() and (is_zero | is_switch).all()) else 0

    def _first_move(self, actions: np.ndarray) -> int:
        """The step at which the first move that is more than jitter begins; 0 if there is none."""
        moved = self.action.difference(actions, actions[:1])
        # Cap the tolerance, so that large jitter does not count as standing still.
        tolerance = np.minimum(self.action.tolerance(actions), np.abs(moved).max() / 10)
        steps, columns = np.nonzero(np.abs(moved) > tolerance)
        if not len(steps):
            return 0
        progress = moved[: steps[0] + 1, columns[0]] * np.sign(moved[steps[0], columns[0]])
        stalls = np.flatnonzero(np.diff(progress) <= 0)
        return int(stalls[-1]) + 2 if len(stalls) else 0
