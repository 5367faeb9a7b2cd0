"""Features, actions and a mirror symmetry made for Push-T."""

import math
from typing import Any

import numpy as np

from parl_agents.errors import InputError
from parl_agents.imitation.frames import Frame
from parl_agents.transforms.arrays import joined, library


class PushTFrame(Frame):
    """Push-T as seen from the block, so that one push is the same wherever the block lies.

    A state is the pusher's x and y, the block's x and y, and its angle. An action is the pusher's target.
    """

    SIZE = 512
    GOAL, GOAL_ANGLE = 256, math.pi / 4
    TIPS = ((-60, 0), (60, 0), (0, 120))  # the three ends of the T, in its own frame
    BARS = (((-60, 60), (0, 30)), ((-15, 15), (30, 120)))  # the x and y ranges of its two rectangles

    def check(self, state_width: int, action_width: int | None) -> None:
        if (state_width, action_width) != (5, 2):
            raise InputError(
                f"--frame pusht needs Push-T's 5 state values and 2 action values, not {state_width} and "
                f"{action_width or 'a discrete action'}; pass --observe obs/state, or --frame world"
            )

    def features(self, state: Any) -> Any:
        xp, now = library(state), state[:, -1:]
        pusher, block, angle = now[:, :, 0:2], now[:, :, 2:4], now[:, :, 4:]
        place, twist = _rotated(pusher - block, -angle), self.GOAL_ANGLE - angle
        cos, sin, centre = xp.cos(twist), xp.sin(twist), _rotated(self.GOAL - block, -angle)
        tips = [xp.concat([x * (cos - 1) - y * sin, x * sin + y * (cos - 1)], axis=2) for x, y in self.TIPS]
        to_goal = joined([centre + tip for tip in tips])
        gaps = [
            place - xp.concat([place[:, :, :1].clip(*across), place[:, :, 1:].clip(*down)], axis=2)
            for across, down in self.BARS
        ]
        # Each tanh magnifies the last few pixels, which decide the score.
        moved, nudged = [], []
        if state.shape[1] > 1:
            change = now - state[:, :-1]
            moved = [_rotated(change[:, :, 0:2], -angle)]
            nudged = [
                xp.tanh(_rotated(change[:, :, 2:4], -angle) / 5),
                xp.tanh(xp.sin(change[:, :, 4:]) * 15),
            ]
        near = [xp.tanh(gap / 30) for gap in gaps]
        return joined(
            [place, cos, sin, to_goal, pusher, block, *moved, xp.tanh(to_goal / 15), *nudged, *near]
        )

    def from_world(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return _rotated(action - state[:, -1:, 0:2], -state[:, -1:, 4:])

    def to_world(self, state: Any, action: Any) -> Any:
        return _rotated(action, state[:, -1:, 4:]) + state[:, -1:, 0:2]

    def augment(
        self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Mirror half the windows. The goal and the walls are symmetric about one diagonal."""
        mirrored = np.concatenate(
            [self.SIZE - state[..., [1, 0, 3, 2]], 2 * self.GOAL_ANGLE - state[..., 4:]], -1
        )
        flip = rng.random((len(state), 1, 1)) < 0.5
        return np.where(flip, mirrored, state), np.where(flip, self.SIZE - action[..., ::-1], action)


def _rotated(points: Any, angle: Any) -> Any:
    xp, x, y = library(points), points[:, :, :1], points[:, :, 1:]
    cos, sin = xp.cos(angle), xp.sin(angle)
    return xp.concat([x * cos - y * sin, x * sin + y * cos], axis=2)
