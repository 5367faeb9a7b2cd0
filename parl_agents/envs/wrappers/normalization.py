"""Bringing observations and rewards to unit scale.

The wrappers serve one environment. A training run applies the same two functions, `standardize` and
`scale_reward`, to its whole batch of environments.
"""

import math
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike

from parl_agents.config import FRACTION
from parl_agents.envs.wrappers.base import ObservationWrapper, Reset, Step, Wrapper
from parl_agents.errors import InputError

WARM_UP = 30
OBS_CLIP = 3.0
DEFAULT_REWARD_DISCOUNT = 0.99
MIN_STD = 1e-8


class RunningMeanStd:
    """The mean and variance of a stream of arrays of one `shape`, in float64.

    It starts as `epsilon` samples of mean 0 and variance 1. That prior adds about
    `epsilon * mean**2 / count` to the variance, which hides a small spread far from zero;
    with `epsilon=0` the moments are those of the data alone.
    """

    def __init__(self, epsilon: float = 1e-4, shape: int | tuple[int, ...] = ()) -> None:
        if not 0 <= epsilon < math.inf:
            raise InputError(f"RunningMeanStd's epsilon must be 0 or more, got {epsilon!r}")
        self.mean: np.ndarray = np.zeros(shape)
        self.var: np.ndarray = np.ones(shape)
        self.count = float(epsilon)

    @property
    def std(self) -> np.ndarray:
        """Never zero, so it is safe to divide by."""
        return np.maximum(np.sqrt(self.var), MIN_STD)

    def update(self, batch: ArrayLike) -> None:
        """Take in samples stacked along axis 0."""
        batch = np.asarray(batch, np.float64)
        if batch.ndim == 0 or batch.shape[1:] != self.mean.shape:
            raise InputError(
                f"these statistics take a batch of samples of shape {self.mean.shape}, got an array of shape "
                f"{batch.shape}. For one sample, pass sample[None]."
            )
        if len(batch):
            with np.errstate(invalid="ignore", over="ignore"):  # merge refuses the result
                self.merge(batch.mean(axis=0), batch.var(axis=0), len(batch))

    def merge(self, mean: ArrayLike, var: ArrayLike, count: float) -> None:
        """Take in the moments of `count` other samples."""
        mean, var = np.asarray(mean, np.float64), np.asarray(var, np.float64)
        if not mean.shape == var.shape == self.mean.shape or not 0 <= count < math.inf:
            raise InputError(
                f"these statistics merge a mean and a variance of shape {self.mean.shape} and a count of 0 "
                f"or more; got {mean.shape}, {var.shape} and {count}"
            )
        if not np.isfinite(mean + var).all():
            raise InputError(
                "NaN or infinity cannot enter running statistics; check the environment's observations "
                "and rewards"
            )
        if count == 0:
            return
        total = self.count + float(count)
        old, new = self.count / total, count / total
        delta = mean - self.mean
        self.mean = np.asarray(self.mean + new * delta)
        self.var = np.asarray(old * self.var + new * var + old * new * delta**2)
        self.count = total


def is_warm(stats: RunningMeanStd) -> bool:
    """Whether more than WARM_UP samples are in. The prior's fraction of a sample does not count."""
    return int(stats.count) > WARM_UP


def standardize(obs: ArrayLike, stats: RunningMeanStd) -> np.ndarray:
    """One observation or a batch, as float32: raw during the warm-up, then standardised and clipped."""
    if is_warm(stats):
        obs = np.clip((np.asarray(obs) - stats.mean) / stats.std, -OBS_CLIP, OBS_CLIP)
    return np.array(obs, np.float32)


def scale_reward(reward: Any, stats: RunningMeanStd) -> Any:
    """One reward or an array: raw during the warm-up, then over the std of the discounted return."""
    return reward / float(stats.std) if is_warm(stats) else reward


def _checked_stats(stats: RunningMeanStd, shape: tuple[int, ...]) -> RunningMeanStd:
    if stats.mean.shape != shape:
        raise InputError(
            f"the shared statistics have shape {stats.mean.shape}, but {shape} is needed here; "
            f"make them with RunningMeanStd(shape={shape})"
        )
    return stats


class ObsNorm(ObservationWrapper):
    """Standardise each feature by running statistics, which last across episodes.

    Pass one `stats` to several wrappers to share it. While `frozen` is true, it is read and not updated.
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
        return standardize(observation, self.stats)


class RewardNorm(Wrapper):
    """Divide rewards by the running std of the discounted return. `stats` and `frozen` are as in ObsNorm."""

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
        self.discounted_return = self.reward_discount * self.discounted_return + float(reward)
        if not self.frozen:
            self.stats.update([self.discounted_return])
        return obs, scale_reward(float(reward), self.stats), terminated, truncated, info


class ClipReward(Wrapper, gym.RewardWrapper):
    """The sign of the reward: -1, 0 or 1."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)

    def reward(self, reward: SupportsFloat) -> float:
        return float(np.sign(float(reward)))
