"""Transforms that make learning the same in any unit of reward."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_agents.transforms.fields import FieldTransform
from parl_agents.transforms.normalization import WARM_UP, RunningMeanStd

LARGEST_REWARD = 10  # in replay, no scaled reward lies further than this from the mean


class RewardTransform(FieldTransform):
    name = "reward"

    def for_replay(self, reward: np.ndarray, discount: np.ndarray) -> np.ndarray:
        """The scaled reward, for a TD target of `reward + discount * value`."""
        return self.apply(reward)

    def update(self, rewards: np.ndarray, terminations: int) -> None:
        """Add the rewards of some steps to the statistics. `terminations` of those steps terminated."""

    def forget(self) -> None:
        """Reset the statistics, because the coming rewards are from another environment."""


class ReturnScale(RewardTransform):
    """For RewardNorm: divides by the standard deviation of the returns, which the caller adds to `stats`."""

    def __init__(self, discount: float, stats: RunningMeanStd) -> None:
        self.discount = discount
        self.stats = stats

    def apply(self, values: Any) -> Any:
        return values / float(self.stats.std) if int(self.stats.count) > WARM_UP else values


@dataclass
class RewardScale(RewardTransform):
    """Running statistics of the rewards. `apply` divides by the root mean square of the non-zero ones."""

    gamma: float
    steps: int = 0
    rewarded_steps: int = 0
    terminations: int = 0
    total: float = 0.0
    squares: float = 0.0
    lowest: float = 0.0
    highest: float = 0.0

    def update(self, rewards: np.ndarray, terminations: int) -> None:
        if not rewards.size:
            return
        values = rewards.astype(np.float64)
        self.lowest = min(float(values.min()), self.lowest if self.steps else math.inf)
        self.highest = max(float(values.max()), self.highest if self.steps else -math.inf)
        self.steps += len(values)
        self.rewarded_steps += int(np.count_nonzero(values))
        self.terminations += terminations
        self.total += float(values.sum())
        self.squares += float(values @ values)

    def forget(self) -> None:
        vars(self).update(vars(RewardScale(self.gamma)))

    def apply(self, values: Any) -> Any:
        return values / math.sqrt(self.squares / self.rewarded_steps) if self.squares else values

    def for_replay(self, reward: np.ndarray, discount: np.ndarray) -> np.ndarray:
        """Shift the rewards so that every value drops by `baseline`, and divide them by `spread`.

        A constant cost then does not hide the differences between actions. The optimal policy stays the same,
        because a terminal step is shifted by the whole baseline.
        """
        if not self.squares:
            return reward
        shifted = reward - self.baseline * (1 - discount.astype(np.float64))
        return (shifted / self.spread).astype(np.float32)

    @property
    def baseline(self) -> float:
        """The value of earning the mean reward. It is raised if that is negative, to favour new states."""
        mean = self.total / self.steps
        return self._value(mean + min(max(-mean, 0), self.spread))

    @property
    def spread(self) -> float:
        """The standard deviation of a step's reward and of the value lost by terminating; if 0, |mean|."""
        mean = self.total / self.steps
        rate = self.terminations / self.steps
        farthest = max(self.highest - mean, mean - self.lowest) if self.highest > self.lowest else 0.0
        reward_variance = min(max(self.squares / self.steps - mean**2, 0), farthest**2)  # guards rounding
        ending_variance = (self.gamma * self._value(mean)) ** 2 * rate * (1 - rate)
        return max(math.sqrt(reward_variance + ending_variance), farthest / LARGEST_REWARD) or abs(mean)

    def _value(self, reward: float) -> float:
        """The discounted return of this reward at every step, or 0 if that has no limit."""
        decay = 1 - self.gamma * (1 - self.terminations / self.steps)
        return reward / decay if decay else 0.0
