"""The coordinates in which a network sees states and gives actions.

`state` is [batch, observed steps, columns] and `action` is [batch, predicted steps, columns]. An export runs
`features`, `to_world` and `limit` on tensors, so they use only what NumPy and Paddle share.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from parl_agents.transforms.arrays import joined, library
from parl_agents.transforms.rotations import Rotations


class Frame:
    """The dataset's own coordinates."""

    action_rotations = Rotations()

    def check(self, state_width: int, action_width: int | None) -> None:
        """Refuse a task that this frame does not describe. Discrete actions have no width."""

    def features(self, state: Any) -> Any:
        return joined([state])

    def unlimited_features(self, state: Any) -> Any:
        """Like `features`, but without clipping the state to the range of the data."""
        return self.features(state)

    def from_world(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return action

    def to_world(self, state: Any, action: Any) -> Any:
        return action

    def limit(self, state: Any, chunk: Any) -> Any:
        """Clip a chunk of actions to this Frame's limits. The base Frame has none."""
        return chunk

    def augment(
        self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return state, action


class StateFrame(Frame):
    """The Frame of --relative-to and --angles.

    Earlier states become differences from the last one, and the columns in `angles` become a sine and a
    cosine. The first actions are offsets from the `anchor` columns of the last state, if there are any.
    """

    def __init__(self, anchor: range, angles: Sequence[int], action_width: int) -> None:
        self.anchor = anchor
        self.angles = sorted(angles)
        self.action_width = action_width

    def features(self, state: Any) -> Any:
        xp, now = library(state), state[:, -1:]
        parts = self._columns(now, xp.sin) + [xp.cos(now[:, :, at : at + 1]) for at in self.angles]
        return joined(parts + (self._columns(now - state[:, :-1], xp.sin) if state.shape[1] > 1 else []))

    def from_world(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return action - self._origin(state) if self.anchor else action

    def to_world(self, state: Any, action: Any) -> Any:
        return action + self._origin(state) if self.anchor else action

    def _columns(self, values: Any, of_angle: Any) -> list[Any]:
        gaps = pairwise([-1, *self.angles, values.shape[2]])
        plain = [values[:, :, after + 1 : stop] for after, stop in gaps if after + 1 < stop]
        return plain + [of_angle(values[:, :, at : at + 1]) for at in self.angles]

    def _origin(self, state: Any) -> Any:
        origin = state[:, -1:, self.anchor.start : self.anchor.stop]
        absolute = [0 * origin[:, :, :1]] * (self.action_width - len(self.anchor))
        return library(state).concat([origin, *absolute], axis=2)
