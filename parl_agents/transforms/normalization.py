"""Normalisation by running statistics. A run shares them among its environments, and saves them."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parl_agents.errors import InputError
from parl_agents.transforms.arrays import as_float
from parl_agents.transforms.fields import Affine, FieldTransform

WARM_UP = 30  # values pass unchanged until the statistics have more samples than this
OBS_CLIP = 3.0
DEFAULT_REWARD_DISCOUNT = 0.99
MIN_STD = 1e-8
UNSCALED = -1  # in place of a group's number
LARGEST_SCALED = 5.0  # AutoScale keeps every value seen so far within plus and minus this
# For a network that was trained under a fixed scale:
FIXED_SCALE_STEPS = 1e6  # that scale counts as this many samples
LARGEST_UNDER_FIXED_SCALE = 30.0  # and this replaces LARGEST_SCALED
ROUNDING = 1e-6  # of a float32, relative to its size, with room to spare
SMALLEST_CHANGE = 1e-12


class RunningMeanStd:
    """The running mean and variance of a stream of arrays, in float64.

    Args:
        epsilon: The weight of the prior. The statistics start as this many samples of mean 0 and variance 1.
            That adds about `epsilon * mean**2 / count` to the variance, which hides a small spread far from
            zero. With 0, the moments are those of the data alone.
        shape: The shape of one sample.
    """

    def __init__(self, epsilon: float = 1e-4, shape: int | tuple[int, ...] = ()) -> None:
        if not 0 <= epsilon < math.inf:
            raise InputError(f"RunningMeanStd's epsilon must be 0 or more, got {epsilon!r}")
        self.mean: np.ndarray = np.zeros(shape)
        self.var: np.ndarray = np.ones(shape)
        self.count = float(epsilon)
        self.low = np.full(shape, np.inf)  # the extremes of what `update` was given
        self.high = np.full(shape, -np.inf)
        self.recent: RunningMeanStd | None = None  # gets each update too; a remote actor sends it back

    @property
    def std(self) -> np.ndarray:
        """The standard deviation. It is at least 1e-8, so it is safe to divide by."""
        return np.maximum(np.sqrt(self.var), MIN_STD)

    def update(self, batch: ArrayLike) -> None:
        """Add a batch of samples to the statistics.

        Args:
            batch: The samples, stacked along axis 0. They must be finite.
        """
        batch = np.asarray(batch, np.float64)
        if batch.ndim == 0 or batch.shape[1:] != self.mean.shape:
            raise InputError(
                f"these statistics take a batch of samples of shape {self.mean.shape}, got an array of shape "
                f"{batch.shape}. For one sample, pass sample[None]."
            )
        if self.recent:
            self.recent.update(batch)
        if len(batch) == 1:  # one environment's step, where reductions would take most of the time
            self.merge(batch[0], np.zeros(self.mean.shape), 1)
            self.widen(batch[0], batch[0])
        elif len(batch):
            with np.errstate(invalid="ignore", over="ignore"):  # merge refuses the result
                mean = batch.sum(axis=0) / len(batch)
                self.merge(mean, np.square(batch - mean).sum(axis=0) / len(batch), len(batch))
            self.widen(batch.min(axis=0), batch.max(axis=0))

    def widen(self, low: np.ndarray, high: np.ndarray) -> None:
        """Extend `low` and `high` by the extremes of other samples."""
        self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)

    def merge(self, mean: ArrayLike, var: ArrayLike, count: float) -> None:
        """Add other samples to the statistics, given only their moments.

        Args:
            mean: The mean of those samples, in the shape of one sample.
            var: Their variance, in the same shape.
            count: How many samples there were.
        """
        mean, var = np.asarray(mean, np.float64), np.asarray(var, np.float64)
        if not mean.shape == var.shape == self.mean.shape or not 0 <= count < math.inf:
            raise InputError(
                f"these statistics merge a mean and a variance of shape {self.mean.shape} and a count of 0 "
                f"or more; got {mean.shape}, {var.shape} and {count}"
            )
        if np.count_nonzero(np.isfinite(mean + var)) < mean.size:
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
    """An affine transform of the field "obs", computed from the running statistics `stats`."""

    name = "obs"
    stats: RunningMeanStd

    def update(self, values: np.ndarray) -> None:
        self.stats.update(values)

    def affine(self) -> Affine | None:
        """The transform under the current statistics, or None while there are too few samples."""
        raise NotImplementedError

    def apply(self, values: Any) -> Any:
        affine = self.affine()
        return affine.apply(values) if affine else as_float(values)


class Standardize(Normalizer):
    """For ObsNorm: standardises each value and clips it. For pixels, float32 is `precision` enough."""

    def __init__(self, stats: RunningMeanStd, precision: Any = np.float64, clip: float = OBS_CLIP) -> None:
        self.stats = stats
        self._precision = precision
        self.clip = clip

    def affine(self) -> Affine | None:
        if int(self.stats.count) <= WARM_UP:
            return None
        mean, std = (moment.astype(self._precision) for moment in (self.stats.mean, self.stats.std))
        return Affine(self.name, mean, std, self.clip)


class AutoScale(Normalizer):
    """Centres each column, and divides it by its running standard deviation. A constant column gives 0.

    The divisor is raised until no value seen so far exceeds `limit`. Unlike clipping, that loses nothing, and
    it can be folded into a layer's weights. Columns with the same number in `groups` share their statistics.
    """

    def __init__(self, groups: np.ndarray, limit: float | None = None) -> None:
        self.groups = groups
        self.limit = limit or LARGEST_SCALED
        is_scaled = groups != UNSCALED
        self._columns = slice(None) if is_scaled.all() else np.flatnonzero(is_scaled)
        _, self._members, self._sizes = np.unique(groups[is_scaled], return_inverse=True, return_counts=True)
        self._order = np.argsort(self._members)
        self.stats = RunningMeanStd(epsilon=0, shape=len(self._members))
        self._affine: tuple[np.ndarray, Affine] | None = None  # cached with the mean that it is for

    @classmethod
    def starting_as(cls, fixed: Affine, groups: np.ndarray | None = None) -> "AutoScale":
        """Start as `fixed`, which a trained network expects. It adapts slowly, except to huge values."""
        scale = cls(np.arange(fixed.shift.size) if groups is None else groups, LARGEST_UNDER_FIXED_SCALE)
        mean, std = fixed.shift[scale._columns], fixed.scale[scale._columns]
        scale.stats.merge(mean, np.square(std), FIXED_SCALE_STEPS)
        scale.stats.widen(mean - std, mean + std)
        return scale

    def update(self, values: np.ndarray) -> None:
        self.stats.update(values[:, self._columns])

    def affine(self) -> Affine | None:
        if not self.stats.count:
            return None
        if not (self._affine and self._affine[0] is self.stats.mean):
            mean, var, low, high = self._pooled()
            least = np.maximum(np.maximum(high - mean, mean - low) / self.limit, ROUNDING * abs(mean))
            shift, scale = np.zeros(len(self.groups)), np.ones(len(self.groups))
            shift[self._columns] = mean
            scale[self._columns] = np.maximum(np.sqrt(var), least) * (high - low > SMALLEST_CHANGE)
            self._affine = self.stats.mean, Affine(self.name, shift, scale)
        return self._affine[1]

    def _pooled(self) -> tuple[np.ndarray, ...]:
        """For each column, the mean, variance and extremes of its group."""
        stats, members, sizes = self.stats, self._members, self._sizes
        if len(sizes) == len(members):
            return stats.mean, stats.var, stats.low, stats.high
        mean = (np.bincount(members, stats.mean) / sizes)[members]
        var = np.bincount(members, stats.var + np.square(stats.mean - mean)) / sizes
        starts = np.cumsum(sizes) - sizes
        low = np.minimum.reduceat(stats.low[self._order], starts)
        high = np.maximum.reduceat(stats.high[self._order], starts)
        return mean, var[members], low[members], high[members]
