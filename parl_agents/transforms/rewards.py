"""Transforms that make learning the same in any unit of reward."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_agents.transforms.fields import FieldTransform
from parl_agents.transforms.normalization import WARM_UP, RunningMeanStd

LARGEST_REWARD = 10  # in replay, however rare it is


class RewardTransform(FieldTransform):
    name = "reward"

    def for_replay(self, reward: np.ndarray, discount: np.ndarray) -> np.ndarray:
        """For a target of `reward + discount * value`."""
        return self.apply(reward)

    def update(self, rewards: np.ndarray, terminations: int) -> None:
        """Take in the rewards of some steps, of which that many terminated."""

    def forget(self) -> None:
        """The rewards to come are another environment's."""


class ReturnScale(RewardTransform):
    """RewardNorm: rewards over the deviation of the discounted returns, which the caller gives to `stats`."""

    def __init__(self, discount: float, stats: RunningMeanStd) -> None:
        self.discount, self.stats = discount, stats

    def apply(self, values: Any) -> Any:
        return values / float(self.stats.std) if int(self.stats.count) > WARM_UP else values


@dataclass
class RewardScale(RewardTransform):
    """Follows the rewards so far. `apply` divides by the root mean square of those that are not zero."""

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
        """Also takes `baseline` from every value, so that a fixed cost does not hide what actions change.

        That leaves the best actions as they are, because a terminal step gives it back.
        """
        if not self.squares:
            return reward
        shifted = reward - self.baseline * (1 - discount.astype(np.float64))
        return (shifted / self.spread).astype(np.float32)

    @property
    def baseline(self) -> float:
        """The value of average play, raised if steps cost: states not yet seen then look worth a visit."""
        mean = self.total / self.steps
        return self._value(mean + min(max(-mean, 0), self.spread))

    @property
    def spread(self) -> float:
        """How much steps differ, in reward and in what a termination gives up; or else their size."""
        mean, rate = self.total / self.steps, self.terminations / self.steps
        farthest = max(self.highest - mean, mean - self.lowest) if self.highest > self.lowest else 0.0
        of_rewards = min(max(self.squares / self.steps - mean**2, 0), farthest**2)  # despite rounding
        of_ends = (self.gamma * self._value(mean)) ** 2 * rate * (1 - rate)
        return max(math.sqrt(of_rewards + of_ends), farthest / LARGEST_REWARD) or abs(mean)

    def _value(self, reward: float) -> float:
        """The discounted return of this reward at every step, or 0 if that has no limit."""
        forgetting = 1 - self.gamma * (1 - self.terminations / self.steps)
        return reward / forgetting if forgetting else 0.0
