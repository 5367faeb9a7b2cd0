"""The scaling that runs stored in format 2 use. They resume with it, and no new run uses it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_agents.transforms.fields import Affine
from parl_agents.transforms.normalization import Normalizer, RunningMeanStd
from parl_agents.transforms.rewards import RewardTransform

SHARED_SPREADS = 0.2, 3.0  # the least and the most that a shared divisor may leave of a standard deviation
# The root mean square of the rewards that are not zero: what is left alone at first, and later on.
FIRST_REWARDS, LATER_REWARDS = (0.05, 10.0), (0.001, 300.0)


class ChosenColumns(Normalizer):
    """A fixed `shift` and `divisor` for each column, or running statistics for those that `follows` marks.

    For the marked columns, `divisor` is a lower bound on the standard deviation. Columns with the same number
    in `groups` share a divisor.
    """

    def __init__(
        self, shift: np.ndarray, divisor: np.ndarray, follows: np.ndarray, groups: np.ndarray | None = None
    ) -> None:
        self.shift = shift
        self.divisor = divisor
        self.follows = follows
        self.groups = np.arange(follows.sum()) if groups is None else groups
        self.stats = RunningMeanStd(epsilon=0, shape=(int(follows.sum()),))

    def update(self, values: np.ndarray) -> None:
        if len(self.groups):
            self.stats.update(values[:, self.follows])

    def affine(self) -> Affine:
        shift, divisor = self.shift.copy(), self.divisor.copy()
        if len(self.groups):
            spreads = np.maximum(np.sqrt(self.stats.var), divisor[self.follows])
            shared = np.bincount(self.groups, np.log(spreads)) / np.bincount(self.groups)
            least, most = SHARED_SPREADS
            shift[self.follows] = self.stats.mean
            divisor[self.follows] = np.exp(shared[self.groups]).clip(spreads / most, spreads / least)
        return Affine(self.name, shift, divisor)


@dataclass
class RewardUnit(RewardTransform):
    """Divides rewards by a fixed `damping` and by `unit`, their typical size, updated only when far off."""

    unit: float = 1.0
    count: int = 0
    squares: float = 0.0
    damping: float = 1.0

    def update(self, rewards: np.ndarray, terminations: int) -> None:
        least, most = LATER_REWARDS if self.count else FIRST_REWARDS
        values = rewards.astype(np.float64)
        self.count += int(np.count_nonzero(values))
        self.squares += float(values @ values)
        size = math.sqrt(self.squares / self.count) if self.count else 1.0
        if 0 < size < math.inf and not least <= size / self.unit <= most:
            self.unit = float(f"{size:.2g}")

    def forget(self) -> None:
        self.count, self.squares = 0, 0.0

    def apply(self, values: Any) -> Any:
        return values / (self.unit * self.damping)
