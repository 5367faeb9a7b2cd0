"""Which observed values need scaling, going by a sample of them. What is near unit scale is left alone."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_agents.transforms.images import channel_first, is_image

NO_BOUND = 2**31 - 1  # people write the largest number of a dtype for a bound that is not there
LARGE, NARROW = 30.0, 0.01  # a value above the first, or a range below the second, is not of unit scale
LARGEST_CODE = 31
ALIKE = 30  # values whose spreads are within this factor are taken to be in the same unit


@dataclass
class FieldScale:
    """For each value of a field: `(value - shift) / divisor`, or where `follows`, its running statistics.

    There `divisor` is the least that the standard deviation counts as. The values that `shares` marks
    share one, as AutoScale explains.
    """

    shift: np.ndarray
    divisor: np.ndarray
    follows: np.ndarray
    shares: np.ndarray
    words: str = ""  # what is done, if anything


def field_scale(name: str, space: Any, seen: np.ndarray, is_bytes: bool = False) -> FieldScale:
    """For a Box, from the values `seen`, a row for each step. It applies after bytes are divided by 255."""
    none = np.zeros(space.shape, bool)
    scale = FieldScale(np.zeros(space.shape), np.ones(space.shape), none, none)
    low = seen.min(axis=0)
    high = seen.max(axis=0)
    peak = abs(seen).max()
    if is_bytes:
        if 0 < peak <= LARGEST_CODE:
            scale.divisor[...] = max(peak / 10, 1) / 255
            scale.words = f"{name} holds codes up to {peak:g}, so it is not divided by 255"
    elif is_image(space):
        for channel in channel_first(np.arange(low.size).reshape(1, *space.shape))[0]:
            least, most = low.flat[channel.ravel()].min(), high.flat[channel.ravel()].max()
            if _is_off(least, most, (most - least) / 4):
                scale.shift.flat[channel.ravel()] = least
                scale.divisor.flat[channel.ravel()] = most - least or abs(most)
                scale.words = f"{name}, from {low.min():.4g} to {high.max():.4g}, is brought to 0 to 1"
    else:
        bound = np.maximum(abs(space.low.astype(float)), abs(space.high.astype(float)))
        may_grow = (low == high) & (bound > LARGE) & (bound < NO_BOUND)
        scale.follows = np.asarray(_is_off(low, high, seen.std(axis=0)) | may_grow)
        varies = scale.follows & (low < high)
        scale.divisor, spreads = np.where(varies, 1e-12, 1.0), seen.std(axis=0)[varies]
        scale.shares = np.asarray(varies & (spreads.max(initial=0) <= ALIKE * spreads.min(initial=np.inf)))
        if count := int(scale.follows.sum()):
            part = name if count == low.size else f"{count} of the {low.size} values of {name}"
            extremes = f"from {low[scale.follows].min():.4g} to {high[scale.follows].max():.4g}"
            scale.words = (
                f"{part}, {extremes}, {'is' if part == name or count == 1 else 'are'} brought to unit scale"
            )
    return scale


def _is_off(low: Any, high: Any, std: Any) -> Any:
    middle, span = abs(low + high) / 2, high - low
    is_far = (middle > 3) & (middle > 5 * std)
    # A range that is only rounding error stays small.
    return (
        (np.maximum(abs(low), abs(high)) > LARGE) | is_far | ((span < NARROW) & (span > 1e-9 + 1e-6 * middle))
    )
