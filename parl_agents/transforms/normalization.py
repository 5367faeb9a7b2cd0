"""Transforms that follow running statistics. A run has one of each for all its environments, and saves it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parl_agents.errors import InputError
from parl_agents.transforms.arrays import as_float
from parl_agents.transforms.fields import Affine, FieldTransform

WARM_UP = 30  # samples that pass unchanged
OBS_CLIP = 3.0
DEFAULT_REWARD_DISCOUNT = 0.99
MIN_STD = 1e-8
SHARED_SPREADS = 0.2, 3.0  # the least and the most that a shared divisor may leave of a standard deviation
# The root mean square of the rewards that are not zero: what is left alone at first, and later on.
FIRST_REWARDS, LATER_REWARDS = (0.05, 10.0), (0.001, 300.0)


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
        self.recent: RunningMeanStd | None = None  # gets each update too; a remote actor sends it back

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
        if self.recent:
            self.recent.update(batch)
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


class Normalizer(FieldTransform):
    """An Affine of the field "obs" that moves with `stats`."""

    name = "obs"
    stats: RunningMeanStd

    def update(self, values: np.ndarray) -> None:
        self.stats.update(values)

    def affine(self) -> Affine | None:
        """As the statistics are now."""
        raise NotImplementedError

    def apply(self, values: Any) -> Any:
        affine = self.affine()
        return affine.apply(values) if affine else as_float(values)


class Standardize(Normalizer):
    """ObsNorm: every value by its own mean and deviation, and clipped. Pixels need no more than float32."""

    def __init__(self, stats: RunningMeanStd, precision: Any = np.float64) -> None:
        self.stats, self._precision = stats, precision

    def affine(self) -> Affine | None:
        if int(self.stats.count) <= WARM_UP:
            return None
        mean, std = (moment.astype(self._precision) for moment in (self.stats.mean, self.stats.std))
        return Affine(self.name, mean, std, OBS_CLIP)


class AutoScale(Normalizer):
    """A fixed `shift` and `divisor` for each column, or running statistics for those that `follows` marks.

    There `divisor` is the least deviation. Columns with the same number in `groups` share a divisor, which
    keeps their proportions: DQN learns Acrobot far later without them.
    """

    def __init__(
        self, shift: np.ndarray, divisor: np.ndarray, follows: np.ndarray, groups: np.ndarray | None = None
    ) -> None:
        self.shift, self.divisor, self.follows = shift, divisor, follows
        self.groups = np.arange(follows.sum()) if groups is None else groups
        self.stats = RunningMeanStd(epsilon=0, shape=(int(follows.sum()),))

    def update(self, values: np.ndarray) -> None:
        if len(self.groups):
            self.stats.update(values[:, self.follows])

    def affine(self) -> Affine:
        shift, divisor = self.shift.copy(), self.divisor.copy()
        if len(self.groups):
            spreads = np.maximum(np.sqrt(self.stats.var), divisor[self.follows])
            shift[self.follows], divisor[self.follows] = (
                self.stats.mean,
                shared_divisors(spreads, self.groups),
            )
        return Affine(self.name, shift, divisor)


def shared_divisors(spreads: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each column, the geometric mean of the deviations in its group, as far as that suits its own."""
    means = np.bincount(groups, np.log(spreads))[groups] / np.bincount(groups)[groups]
    return np.minimum(np.maximum(np.exp(means), spreads / SHARED_SPREADS[1]), spreads / SHARED_SPREADS[0])


class ReturnScale(FieldTransform):
    """RewardNorm: rewards over the deviation of the discounted returns, which the caller gives to `stats`."""

    name = "reward"

    def __init__(self, discount: float, stats: RunningMeanStd) -> None:
        self.discount, self.stats = discount, stats

    def apply(self, values: Any) -> Any:
        return values / float(self.stats.std) if int(self.stats.count) > WARM_UP else values


@dataclass
class RewardScale(FieldTransform):
    """Rewards over their typical size, `unit`. It changes seldom, as a value function must then learn anew.

    Zeros are not counted, so that a sparse reward is measured when it comes.
    """

    name = "reward"
    unit: float = 1.0
    count: int = 0
    squares: float = 0.0
    damping: float = 1.0  # a further, fixed divisor

    @property
    def divisor(self) -> float:
        return self.unit * self.damping

    def update(self, rewards: np.ndarray) -> None:
        least, most = LATER_REWARDS if self.count else FIRST_REWARDS
        values = rewards.astype(np.float64).ravel()
        self.count += int(np.count_nonzero(values))
        self.squares += float(values @ values)
        size = math.sqrt(self.squares / self.count) if self.count else 1.0
        if 0 < size < math.inf and not least <= size / self.unit <= most:
            self.unit = float(f"{size:.2g}")

    def apply(self, values: Any) -> Any:
        return values / self.divisor
