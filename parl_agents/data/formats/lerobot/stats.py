"""The statistics that LeRobot's policies normalise with, gathered a block at a time."""

import math
from typing import Any

import numpy as np

from parl_agents.data.specs import ArraySpec

QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
SAMPLE_ITEMS = 1 << 20
MAX_COLUMNS = 1024


class NumberStats:
    """For each element of a step. Quantiles come from an even sample once there are over a million values."""

    def __init__(self, spec: ArraySpec) -> None:
        # A depth map gets one figure for each channel, or for the whole, not one for each pixel.
        self._shape = spec.shape or (1,)
        if math.prod(spec.shape) > MAX_COLUMNS and len(spec.shape) > 1:
            self._shape = (*[1] * (len(spec.shape) - 1), spec.shape[-1] if spec.shape[-1] <= 4 else 1)
        self.width = width = math.prod(self._shape)
        self._steps = self._count = self._sampled = 0
        self._mean, self._squares = np.zeros(width), np.zeros(width)
        self._min, self._max = np.full(width, np.inf), np.full(width, -np.inf)
        self._sample: list[np.ndarray] = []
        self._share, self._random = 1.0, np.random.default_rng(0)

    def add(self, block: np.ndarray) -> None:
        self._steps += len(block)
        rows, size = block.reshape(-1, self.width), max(1, SAMPLE_ITEMS // self.width)
        for start in range(0, len(rows), size):
            self._add(rows[start : start + size].astype(np.float64), size)

    @np.errstate(invalid="ignore", over="ignore")
    def _add(self, rows: np.ndarray, sample_size: int) -> None:
        mean, total = rows.mean(axis=0), self._count + len(rows)
        gap = mean - self._mean
        self._squares += ((rows - mean) ** 2).sum(axis=0) + gap**2 * self._count * len(rows) / total
        self._mean += gap * len(rows) / total
        self._min = np.minimum(self._min, rows.min(axis=0))
        self._max = np.maximum(self._max, rows.max(axis=0))
        self._count = total
        self._sample.append(rows if self._share == 1 else rows[self._random.random(len(rows)) < self._share])
        self._sampled += len(self._sample[-1])
        while self._sampled > max(sample_size, 256):
            sample = np.concatenate(self._sample)
            self._sample = [sample[self._random.random(len(sample)) < 0.5]]
            self._sampled, self._share = len(self._sample[0]), self._share / 2

    @np.errstate(invalid="ignore")
    def result(self) -> dict[str, Any]:
        quantiles = np.quantile(np.concatenate(self._sample), list(QUANTILES.values()), axis=0)
        figures = [self._min, self._max, self._mean, np.sqrt(self._squares / self._count), *quantiles]
        return _named(figures, self._shape, self._steps)


class PixelStats:
    """For each colour channel, on a scale of 0 to 1; exact, from a histogram."""

    width = 3

    def __init__(self, spec: ArraySpec) -> None:
        self._steps, self._counts = 0, np.zeros((3, 256), np.int64)

    def add(self, block: np.ndarray) -> None:
        from PIL import Image

        self._steps += len(block)
        self._counts += np.reshape(Image.fromarray(block.reshape(-1, *block.shape[2:])).histogram(), (3, 256))

    def result(self) -> dict[str, Any]:
        levels = np.arange(256) / 255
        total = self._counts[0].sum()
        below = self._counts.cumsum(axis=1)
        mean = self._counts @ levels / total
        std = np.sqrt((self._counts * (levels - mean[:, None]) ** 2).sum(axis=1) / total)
        ranks = [0, total - 1, *(round(share * (total - 1)) for share in QUANTILES.values())]
        lowest, highest, *quantiles = (levels[(below > rank).argmax(axis=1)] for rank in ranks)
        return _named([lowest, highest, mean, std, *quantiles], (3, 1, 1), self._steps)


@np.errstate(invalid="ignore", over="ignore")
def pooled(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """The statistics of two parts together. Medians are averaged; other quantiles take the outer value."""
    (first,), (second,) = one["count"], other["count"]

    def average(own: Any, theirs: Any) -> np.ndarray:
        return (first * np.array(own) + second * np.array(theirs)) / (first + second)

    mean = average(one["mean"], other["mean"])
    variance = average(*(np.square(part["std"]) + np.square(part["mean"] - mean) for part in (one, other)))
    figures = [np.minimum(one["min"], other["min"]), np.maximum(one["max"], other["max"]), mean]
    figures.append(np.sqrt(variance))
    for name, share in QUANTILES.items():
        if share < 0.5:
            figures.append(np.minimum(one[name], other[name]))
        elif share > 0.5:
            figures.append(np.maximum(one[name], other[name]))
        else:
            figures.append(average(one[name], other[name]))
    return _named(figures, mean.shape, first + second)


def _named(figures: list[np.ndarray], shape: tuple[int, ...], steps: int) -> dict[str, Any]:
    names = ["min", "max", "mean", "std", *QUANTILES]
    named = {name: figure.reshape(shape).tolist() for name, figure in zip(names, figures, strict=True)}
    return named | {"count": [steps]}
