"""The coordinates in which a network sees states and gives actions.

`state` is [batch, observed steps, columns] and `action` is [batch, predicted steps, columns]. An export runs
`features` and `to_world` on tensors, so they use only what NumPy and Paddle share.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle


def library(values: Any) -> Any:
    return np if isinstance(values, np.ndarray) else paddle


def joined(parts: Sequence[Any]) -> Any:
    """Each part flat after its batch axis, side by side."""
    if library(parts[0]) is np:
        return np.concatenate(
            [part.reshape(len(part), np.prod(part.shape[1:], dtype=int)) for part in parts], 1
        )
    return paddle.concat([part.flatten(1) for part in parts], 1)


class Frame:
    """The dataset's own coordinates."""

    def check(self, state_width: int, action_width: int | None) -> None:
        """Refuse a task that this frame does not describe. Discrete actions have no width."""

    def features(self, state: Any) -> Any:
        return joined([state])

    def from_world(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return action

    def to_world(self, state: Any, action: Any) -> Any:
        return action

    def augment(
        self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return state, action


class RelativeFrame(Frame):
    """The first actions as offsets from some columns of the last state, and earlier states as changes."""

    def __init__(self, columns: slice, action_width: int) -> None:
        self.columns, self.absolute = columns, action_width - (columns.stop - columns.start)

    def features(self, state: Any) -> Any:
        import os
        if os.environ.get("ANG"):
            a = state[:, -1:, 4:]
            d = state[:, -1:] - state[:, :-1]
            d[..., 4] = np.sin(d[..., 4])
            more = [state[:, -1, :2] - state[:, -1, 2:4]] if os.environ["ANG"] == "2" else []
            d = d[..., :2] if os.environ.get("NV") else d
            return joined([state[:, -1:, :4], np.sin(a), np.cos(a), d, *more])
        if state.shape[1] == 1:
            return joined([state])
        return joined([state[:, -1:], state[:, -1:] - state[:, :-1]])

    def from_world(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return action - self._origin(state)

    def to_world(self, state: Any, action: Any) -> Any:
        return action + self._origin(state)

    def augment(self, state, action, rng):
        import os
        sn = float(os.environ.get("SN", 0))
        if sn:
            state = state + (sn * rng.standard_normal((len(state), 1, state.shape[2])) * state.std((0, 1))).astype("f4")
        return state, action

    def _origin(self, state: Any) -> Any:
        origin = state[:, -1:, self.columns]
        if not self.absolute:
            return origin
        return library(state).concat([origin, *[0 * origin[:, :, :1]] * self.absolute], axis=2)
