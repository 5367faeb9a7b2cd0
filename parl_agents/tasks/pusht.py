"""Features, actions and a mirror symmetry made for Push-T."""

import numpy as np

from parl_agents.errors import InputError
from parl_agents.imitation.frames import Frame


class PushTFrame(Frame):
    """Push-T as seen from the block, so that one push is the same wherever the block lies.

    A state is the pusher's x and y, the block's x and y, and its angle. An action is the pusher's target.
    Points are complex numbers here: multiplying by exp(i a) turns one by a.
    """

    SIZE = 512
    GOAL, GOAL_ANGLE = 256 + 256j, np.pi / 4
    TIPS = np.array([-60, 60, 120j])  # the three ends of the T, in its own frame
    BARS = ((-60 + 0j, 60 + 30j), (-15 + 30j, 15 + 120j))  # opposite corners of its two rectangles

    def check(self, state_width: int, action_width: int | None) -> None:
        if (state_width, action_width) != (5, 2):
            raise InputError(
                f"--frame pusht needs Push-T's 5 state values and 2 action values, not {state_width} and "
                f"{action_width or 'a discrete action'}; pass --observe obs/state, or --frame world"
            )

    def features(self, state: np.ndarray) -> np.ndarray:
        pusher, block, angle = _points(state[..., 0:2]), _points(state[..., 2:4]), state[..., 4]
        now, before = np.s_[:, -1:], np.s_[:, :-1]
        turn = np.exp(-1j * angle[now])
        place = (pusher[now] - block[now]) * turn
        twist = np.exp(1j * self.GOAL_ANGLE) * turn
        to_goal = (self.GOAL - block[now]) * turn + self.TIPS * (twist - 1)
        gaps = [_pairs(place) - np.clip(_pairs(place), *_pairs(np.array(corners))) for corners in self.BARS]
        # Each tanh magnifies the last few pixels, which decide the score.
        parts = [
            *map(_pairs, (place, twist, to_goal, pusher[now], block[now])),
            _pairs((pusher[now] - pusher[before]) * turn),
            np.tanh(_pairs(to_goal) / 15),
            np.tanh(_pairs((block[now] - block[before]) * turn) / 5),
            np.tanh(np.sin(angle[now] - angle[before]) * 15),
            *(np.tanh(gap / 30) for gap in gaps),
        ]
        return np.concatenate([part.reshape(len(state), -1) for part in parts], axis=1)

    def from_world(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return _pairs(_points(action - state[:, -1:, 0:2]) * np.exp(-1j * state[:, -1:, 4]))

    def to_world(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return _pairs(_points(action) * np.exp(1j * state[:, -1:, 4])) + state[:, -1:, 0:2]

    def augment(
        self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mirror half the windows. The goal and the walls are symmetric about one diagonal."""
        mirrored = np.concatenate(
            [self.SIZE - state[..., [1, 0, 3, 2]], 2 * self.GOAL_ANGLE - state[..., 4:]], -1
        )
        flip = rng.random((len(state), 1, 1)) < 0.5
        return np.where(flip, mirrored, state), np.where(flip, self.SIZE - action[..., ::-1], action)


def _points(pairs: np.ndarray) -> np.ndarray:
    return pairs[..., 0] + 1j * pairs[..., 1]


def _pairs(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)
