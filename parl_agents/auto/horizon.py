"""What two short plays show of how far an action's consequences reach."""

import time
from itertools import islice
from typing import NamedTuple

import numpy as np

from parl_agents.envs.actions import Action
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.probe import FIRST_SEED, one_env
from parl_agents.envs.vector.base import Step, VecEnv, rollout
from parl_agents.types import Fields

MOST_STEPS = 1000  # of one play
TRIALS = 5  # pairs of plays that must all agree before actions are taken to have no future


class Horizon(NamedTuple):
    time_limit: int | None  # if random play lasts that long; at most MOST_STEPS
    has_future: bool  # whether an action may change anything but its own reward
    step_seconds: float


def measure(task: EnvFactory) -> Horizon:
    with one_env(task) as envs:
        began = time.perf_counter()
        episode = _play(envs, FIRST_SEED, changed=np.zeros(MOST_STEPS, bool))
        step_seconds = (time.perf_counter() - began) / len(episode)
        # A seed that does not repeat cannot show that there is none.
        has_future = not task.repeats or _has_future(envs)
    is_cut = episode[-1].valid[0] and not episode[-1].terminated[0]
    return Horizon(len(episode) if is_cut else None, has_future, step_seconds)


def _has_future(envs: VecEnv) -> bool:
    """Play episodes twice, with other actions at half of the steps, and see whether anything else differs."""
    has_mattered = False
    for seed in range(FIRST_SEED, FIRST_SEED + TRIALS):
        first = _play(envs, seed, np.zeros(MOST_STEPS, bool))
        changed = np.random.default_rng(seed).random(len(first)) < 0.5
        changed[-1] = False  # so that a reward for the whole episode shows
        second = _play(envs, seed, changed)
        if len(first) != len(second) or not (first[-1].episodes and second[-1].episodes):
            return True
        for one, other, is_changed in zip(first, second, changed, strict=True):
            pays_alike = one.reward[0] == other.reward[0]
            looks_alike = all(
                np.array_equal(one.final_obs[n][0], other.final_obs[n][0]) for n in one.final_obs
            )
            if not (looks_alike and (pays_alike or is_changed)):
                return True
            has_mattered |= not pays_alike
    return not has_mattered  # it may be that random play never gets anywhere


def _play(envs: VecEnv, seed: int, changed: np.ndarray) -> list[Step]:
    """One episode at random. Two plays from a seed take the same actions, except at the `changed` steps."""
    moments = enumerate(changed)

    def act(obs: Fields) -> Action:
        moment, is_changed = next(moments)
        rng = np.random.default_rng([seed, moment, int(is_changed)])
        return envs.actions.random(rng, envs.size, obs.get("mask"))

    envs.reset([seed])
    return [step for _, _, step in islice(rollout(envs, act, episodes=1), len(changed))]
