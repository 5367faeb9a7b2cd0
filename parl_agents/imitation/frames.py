"""The coordinates in which a network sees states and gives actions.

`state` is [batch, observed steps, columns] and `action` is [batch, predicted steps, columns].
"""

import numpy as np


class Frame:
    """The dataset's own coordinates."""

    def check(self, state_width: int, action_width: int | None) -> None:
        """Refuse a task that this frame does not describe. Discrete actions have no width."""

    def features(self, state: np.ndarray) -> np.ndarray:
        return state.reshape(len(state), -1)

    def from_world(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return action

    def to_world(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return action

    def augment(
        self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return state, action
