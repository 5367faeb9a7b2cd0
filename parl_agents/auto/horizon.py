"""Measuring with random actions how long episodes last, and whether actions have delayed effects."""

import math
import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from parl_agents.config import RunConfig
from parl_agents.envs.actions import Action
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.probe import FIRST_SEED, one_env
from parl_agents.envs.vector.base import Step, VecEnv, rollout
from parl_agents.types import Fields

MOST_STEPS = 1000  # of one episode
SHARE_OF_BUDGET = 0.05  # the most that the measurement may use
TRIALS = 5  # episodes that must all agree before the task is taken for a bandit
UNCHANGED = np.zeros(MOST_STEPS, bool)


class Horizon(NamedTuple):
    time_limit: int | None  # where a random episode was truncated, if it was; at most MOST_STEPS
    has_future: bool  # whether an action may change anything but its own reward
    step_seconds: float


class RandomPlay:
    """Plays episodes until its share of the budget is spent."""

    def __init__(self, envs: VecEnv, config: RunConfig) -> None:
        self._envs = envs
        self._steps_left = SHARE_OF_BUDGET * (config.steps or math.inf)
        self._deadline = time.monotonic() + SHARE_OF_BUDGET * 60 * (config.minutes or math.inf)

    def episode(self, seed: int, changed: np.ndarray = UNCHANGED) -> Iterator[Step]:
        """Yield at least one step. The same seed gives the same actions, except at the `changed` steps."""
        moments = enumerate(changed)

        def act(obs: Fields) -> Action:
            moment, is_changed = next(moments)
            rng = np.random.default_rng([seed, moment, int(is_changed)])
            return self._envs.actions.random(rng, self._envs.size, obs.get("mask"))

        self._envs.reset([seed])
        for _, _, step in islice(rollout(self._envs, act, episodes=1), len(changed)):
            self._steps_left -= 1
            yield step
            if self._steps_left <= 0 or time.monotonic() > self._deadline:
                return


def measure(task: EnvFactory, config: RunConfig) -> Horizon:
    with one_env(task) as envs:
        play = RandomPlay(envs, config)
        began = time.perf_counter()
        episode = list(play.episode(FIRST_SEED))
        step_seconds = (time.perf_counter() - began) / len(episode)
        # Ruling out delayed effects needs an environment that repeats an episode from its seed.
        has_future = not task.repeats or _has_future(play, episode)
    last = episode[-1]
    is_cut = (last.truncated[0] or len(episode) == MOST_STEPS) and not last.terminated[0]
    return Horizon(len(episode) if is_cut else None, has_future, step_seconds)


def _has_future(play: RandomPlay, first_episode: list[Step]) -> bool:
    """Whether an action affects more than its own reward: replay episodes with half the actions changed."""
    has_mattered = False
    for seed in range(FIRST_SEED, FIRST_SEED + TRIALS):
        episode = first_episode if seed == FIRST_SEED else list(play.episode(seed))
        changed = np.random.default_rng(seed).random(len(episode)) < 0.5
        changed[-1] = False  # so that a reward for the whole episode shows
        for one, other, is_changed in zip(episode, play.episode(seed, changed), changed, strict=False):
            same_reward = one.reward[0] == other.reward[0]
            if not (_looks_alike(one, other) and (same_reward or is_changed)):
                return True
            has_mattered |= not same_reward
        if not other.episodes:  # it was not played to its end
            return True
    return not has_mattered  # if no reward ever differed, it may only be sparse


def _looks_alike(one: Step, other: Step) -> bool:
    return one.terminated[0] == other.terminated[0] and all(
        np.array_equal(values[0], other.final_obs[name][0]) for name, values in one.final_obs.items()
    )
