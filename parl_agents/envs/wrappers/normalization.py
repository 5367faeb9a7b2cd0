"""The normalisers as wrappers of one environment. A run applies them once to all its copies instead."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from parl_agents.config import FRACTION
from parl_agents.envs.outcomes import one_number
from parl_agents.envs.wrappers.base import ObservationWrapper, Reset, Step, Wrapper
from parl_agents.errors import InputError
from parl_agents.transforms.normalization import (
    DEFAULT_REWARD_DISCOUNT,
    OBS_CLIP,
    RunningMeanStd,
    Standardize,
)
from parl_agents.transforms.rewards import ReturnScale


def _checked_stats(stats: RunningMeanStd, shape: tuple[int, ...]) -> RunningMeanStd:
    if stats.mean.shape != shape:
        raise InputError(
            f"the shared statistics have shape {stats.mean.shape}, but {shape} is needed here; "
            f"make them with RunningMeanStd(shape={shape})"
        )
    return stats


class ObsNorm(ObservationWrapper):
    """Standardise each feature of the observations by its running mean and standard deviation.

    The statistics are kept across episodes.

    Args:
        env: An environment with Box observations.
        stats: The statistics, with the shape of an observation. Pass one object to several wrappers to share
            it. By default the wrapper has its own.
        frozen: Whether the statistics are only read, and not updated. It can be changed later.
    """

    def __init__(self, env: gym.Env, stats: RunningMeanStd | None = None, frozen: bool = False) -> None:
        super().__init__(env, stats=stats, frozen=frozen)
        space = self._observed_box()
        self.stats = _checked_stats(stats or RunningMeanStd(epsilon=0, shape=space.shape), space.shape)
        self.frozen = frozen
        with np.errstate(over="ignore"):  # float64 bounds may become infinite
            low, high = space.low.astype(np.float32), space.high.astype(np.float32)
        # The warm-up's raw observations belong to the space too.
        low, high = np.asarray(np.minimum(low, -OBS_CLIP)), np.asarray(np.maximum(high, OBS_CLIP))
        self.observation_space = Box(low, high)

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if not self.frozen:
            self.stats.update([obs])
        return self.observation(obs), reward, terminated, truncated, info

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return Standardize(self.stats).apply(np.array(observation))


class RewardNorm(Wrapper):
    """Divide rewards by the running standard deviation of the discounted return.

    Args:
        env: The environment to wrap.
        reward_discount: The discount factor of that return, from 0 to 1.
        stats: The statistics of the return, with the shape `()`. Pass one object to several wrappers to share
            it. By default the wrapper has its own.
        frozen: Whether the statistics are only read, and not updated. It can be changed later.
    """

    def __init__(
        self,
        env: gym.Env,
        reward_discount: float = DEFAULT_REWARD_DISCOUNT,
        stats: RunningMeanStd | None = None,
        frozen: bool = False,
    ) -> None:
        super().__init__(env, reward_discount=reward_discount, stats=stats, frozen=frozen)
        self.reward_discount = FRACTION.check("RewardNorm's reward_discount", reward_discount)
        self.stats = _checked_stats(stats or RunningMeanStd(), ())
        self.frozen = frozen
        self.discounted_return = 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        self.discounted_return = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        number = one_number(reward, "the reward")
        self.discounted_return = self.reward_discount * self.discounted_return + number
        if not self.frozen:
            self.stats.update([self.discounted_return])
        scaled = ReturnScale(self.reward_discount, self.stats).apply(number)
        return obs, scaled, terminated, truncated, info


class ClipReward(Wrapper, gym.RewardWrapper):
    """Replace each reward by its sign: -1, 0 or 1.

    Args:
        env: The environment to wrap.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)

    def reward(self, reward: SupportsFloat) -> float:
        return float(np.sign(one_number(reward, "the reward")))
