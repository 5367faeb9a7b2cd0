"""Bringing observations and rewards in real units near unit scale. What is there already is left alone."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from parl_agents.data.images import channel_first, is_image
from parl_agents.envs.actions import NO_BOUND
from parl_agents.envs.spaces import holds_bytes

LARGE, NARROW = 30.0, 0.01  # a value above the first, or a range below the second, is not of unit scale
LARGEST_CODE = 31
ALIKE = 30  # values whose spreads are within this factor are taken to be in the same unit
SHARED_SPREADS = 0.2, 3.0  # what a shared divisor may leave of each
# The root mean square of the rewards that are not zero: what is left alone at first, and later on.
FIRST_REWARDS, LATER_REWARDS = (0.05, 10.0), (0.001, 300.0)


@dataclass
class FieldScale:
    """For each value of a field: `(value - shift) / divisor`, or where `follows`, its running statistics.

    There `divisor` is the least that the standard deviation counts as. The values that `shares` marks keep
    their proportions, which tell a network what matters: DQN learns Acrobot far later without them.
    """

    shift: np.ndarray
    divisor: np.ndarray
    follows: np.ndarray
    shares: np.ndarray
    words: str = ""  # what is done, if anything


def field_scale(name: str, space: Any, seen: np.ndarray) -> FieldScale:
    """From the values that were `seen`, a row for each step. Bytes have been divided by 255 before this."""
    none = np.zeros(space.shape, bool)
    scale = FieldScale(np.zeros(space.shape), np.ones(space.shape), none, none)
    if not isinstance(space, Box):
        return scale
    low, high, peak = seen.min(axis=0), seen.max(axis=0), abs(seen).max()
    if holds_bytes(space):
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


def divisors(spreads: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each value, the geometric mean of the spreads in its group, as far as that suits its own."""
    means = np.bincount(groups, np.log(spreads))[groups] / np.bincount(groups)[groups]
    return np.minimum(np.maximum(np.exp(means), spreads / SHARED_SPREADS[1]), spreads / SHARED_SPREADS[0])


def _is_off(low: Any, high: Any, std: Any) -> Any:
    middle, span = abs(low + high) / 2, high - low
    is_far = (middle > 3) & (middle > 5 * std)
    # A range that is only rounding error stays small.
    return (
        (np.maximum(abs(low), abs(high)) > LARGE) | is_far | ((span < NARROW) & (span > 1e-9 + 1e-6 * middle))
    )


@dataclass
class RewardUnit:
    """Rewards are divided by `unit`. It changes seldom, as a value function must then learn anew.

    Zeros are not counted, so that a sparse reward is judged by its size when it comes.
    """

    unit: float = 1.0
    count: int = 0
    squares: float = 0.0
    damping: float = 1.0  # rewards are divided by this as well

    def observe(self, rewards: np.ndarray) -> None:
        least, most = LATER_REWARDS if self.count else FIRST_REWARDS
        values = rewards.astype(np.float64).ravel()
        self.count += int(np.count_nonzero(values))
        self.squares += float(values @ values)
        size = math.sqrt(self.squares / self.count) if self.count else 1.0
        if 0 < size < math.inf and not least <= size / self.unit <= most:
            self.unit = float(f"{size:.2g}")
