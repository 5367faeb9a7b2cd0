"""Reference episodes: a few recorded ones, whose actions show later whether the environment has changed.

No network takes part, as another processor would round its actions differently.
"""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from parl_agents.core import Row, State
from parl_agents.envs.actions import Action
from parl_agents.envs.pool import Pool, Step
from parl_agents.envs.probe import digest
from parl_agents.envs.spaces import Fields
from parl_agents.envs.task import Task

MOST_EPISODES = 4
# As shares of a value's size. Above the first, an episode has left its course; above the second, at once.
ROUNDING, CHANGE = 1e-10, 1e-3


class RecordingPool:
    """Passes each call on to a pool, and records the first episodes that are played in it."""

    def __init__(self, pool: Pool) -> None:
        self._pool, self.size = pool, pool.size
        self._episodes: list[State] = []
        self._recording: list[State] = []  # one for each of the first lanes

    def reset(self, seeds: Sequence[int]) -> Fields:
        obs = self._pool.reset(seeds)
        self._recording = [
            {"seed": int(seed), "actions": [], "outcomes": [_outcome(obs, lane, 0, False, False)]}
            for lane, seed in enumerate(seeds[: MOST_EPISODES - len(self._episodes)])
        ]
        self._episodes += self._recording
        return obs

    def step(self, action: Action, live: np.ndarray) -> Step:
        obs, *rest = step = self._pool.step(action, live)
        parts = action if isinstance(action, dict) else {"action": action}
        for lane, episode in enumerate(self._recording):
            if live[lane]:
                episode["actions"].append({name: values[lane] for name, values in parts.items()})
                episode["outcomes"].append(_outcome(obs, lane, *(values[lane] for values in rest)))
        return step

    def take_episodes(self) -> list[tuple[int, Row]]:
        return self._pool.take_episodes()

    def close(self) -> None:
        self._pool.close()

    def reference(self) -> list[State]:
        return [
            {
                "seed": episode["seed"],
                "actions": {
                    name: np.array([action[name] for action in episode["actions"]])
                    for name in episode["actions"][0]
                },
                "outcomes": np.array(episode["outcomes"]),
            }
            for episode in self._episodes
        ]


def plays_differently_now(task: Task, reference: list[State]) -> bool:
    """Whether an episode departs from its record at once, and in the same way twice, so not by chance."""
    for episode in reference:
        if (first := _departure(task, episode)) is not None:
            return first == _departure(task, episode)
    return False


def _departure(task: Task, episode: State) -> tuple[int, list[float]] | None:
    """The step and its outcome. None also if rounding comes first, since that grows in a chaotic system."""
    recorded = episode["outcomes"]
    sizes = abs(recorded).max(axis=0)
    with closing(task.local_pool(1, training=False)) as pool:
        outcome = _outcome(pool.reset([episode["seed"]]), 0, 0, False, False)
        for index, expected in enumerate(recorded):
            if index:
                parts = {name: values[index - 1 : index] for name, values in episode["actions"].items()}
                obs, *rest = pool.step(parts.get("action", parts), np.ones(1, bool))
                outcome = _outcome(obs, 0, *(values[0] for values in rest))
            error = abs(outcome - expected)
            if (error > CHANGE * sizes).any():
                return index, outcome
            if (error > ROUNDING * sizes).any():
                return None
    return None


def _outcome(obs: Fields, lane: int, reward: float, terminated: bool, truncated: bool) -> list[float]:
    digests = [digest(obs[name][lane]) for name in sorted(obs)]
    return [float(reward), float(terminated), float(truncated), *digests]
