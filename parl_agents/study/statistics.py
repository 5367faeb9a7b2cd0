"""Means over runs, their intervals, and whether groups of runs differ."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

CONFIDENCE = 0.95
RESAMPLES = 9999
ENOUGH_RUNS = 5  # with fewer, a bootstrap interval is far too narrow


def interquartile_mean(scores: ArrayLike, axis: int = -1) -> Any:
    """The mean without the lowest and the highest quarter, each rounded down to whole runs."""
    return stats.trim_mean(scores, 0.25, axis=axis)


def interval(scores: ArrayLike, statistic: Callable[..., Any], resamples: int = RESAMPLES) -> tuple[Any, Any]:
    """The percentile bootstrap over the last axis, which holds runs. One run gives None and None."""
    scores = np.sort(scores)  # so that the order of the runs does not matter
    if scores.shape[-1] < 2:
        return None, None
    options = {"confidence_level": CONFIDENCE, "n_resamples": resamples, "method": "percentile", "batch": 500}
    found = stats.bootstrap([scores], statistic, axis=-1, random_state=np.random.default_rng(0), **options)
    return found.confidence_interval.low.tolist(), found.confidence_interval.high.tolist()


def is_above(first: Sequence[float], second: Sequence[float], groups: int) -> bool:
    """Whether `first` is significantly higher, by the Mann-Whitney test.

    The leader is picked after seeing the scores, so the Bonferroni correction counts every pair of groups.
    """
    test = stats.mannwhitneyu(first, second)
    is_higher = test.statistic > len(first) * len(second) / 2
    return bool(is_higher and test.pvalue * math.comb(groups, 2) < 1 - CONFIDENCE)
