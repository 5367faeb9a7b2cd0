"""Wrappers that change one image: its size, its range and the order of its axes."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from parl_agents.config import up_to
from parl_agents.envs.wrappers.base import ObservationWrapper
from parl_agents.errors import InputError
from parl_agents.extras import require

MAX_SIZE = 4096


class WarpFrame(ObservationWrapper):
    """Convert each image to grey, and resize it to a square. This needs OpenCV.

    Args:
        env: An environment with uint8 or float images, grey or RGB, with the channels first or last.
        size: The height and width of the result, up to 4,096.
    """

    def __init__(self, env: gym.Env, size: int = 84) -> None:
        super().__init__(env, size=size)
        self.size = up_to(MAX_SIZE).check("WarpFrame's size", size)
        space = self._observed_box()
        shape = space.shape
        self.channels_first = len(shape) == 3 and shape[2] not in (1, 3)
        is_image = len(shape) == 2 or (len(shape) == 3 and shape[0 if self.channels_first else 2] in (1, 3))
        if not is_image or not (space.dtype == np.uint8 or space.low.dtype.kind == "f"):
            raise InputError(
                "WarpFrame needs a uint8 or float image of shape (H, W), (H, W, C) or (C, H, W) with 1 or 3 "
                f"channels, but observations are {space.dtype} of shape {shape}. "
                "Leave it out, or put it before FrameStack."
            )
        require("cv2", "atari")
        self.dtype: type = np.uint8 if space.dtype == np.uint8 else np.float32
        self.bounds = self.dtype(space.low.min()), self.dtype(space.high.max())
        self.observation_space = Box(*self.bounds, (self.size, self.size), self.dtype)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        cv2 = require("cv2", "atari")  # not kept on self: a module cannot be copied or pickled
        frame: np.ndarray = np.asarray(observation, self.dtype)
        if self.channels_first:
            frame = frame.transpose(1, 2, 0)
        if frame.shape[2:] == (3,):
            frame = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        frame = cv2.resize(frame, (self.size, self.size), interpolation=cv2.INTER_AREA)
        # Rounding can take an average of floats just past the bounds.
        return frame if self.dtype is np.uint8 else frame.clip(*self.bounds)


class ScaledFloatFrame(ObservationWrapper):
    """Scale observations to float32 from 0 to 1, by the bounds of the observation space.

    Args:
        env: An environment whose observation space is a Box with finite bounds.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        space = self._observed_box()
        self.low = space.low.astype(np.float64)
        high = space.high.astype(np.float64)
        # Many environments write "no bound" as the largest float32.
        if max(np.abs(self.low).max(), np.abs(high).max()) >= np.finfo(np.float32).max:
            raise InputError(
                "ScaledFloatFrame needs finite bounds to scale by, but some of this environment's "
                "observations are unbounded. Use ObsNorm instead."
            )
        self.span = np.where(high > self.low, high - self.low, 1.0)
        self.is_bytes = space.dtype == np.uint8 and bool((self.span == 255).all())
        self.observation_space = Box(0.0, 1.0, space.shape, np.float32)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        if self.is_bytes:
            return np.asarray(np.divide(observation, np.float32(255), dtype=np.float32))
        return np.asarray(np.clip((observation - self.low) / self.span, 0, 1), np.float32)


class ObsTranspose(ObservationWrapper):
    """Transpose images from (H, W, C) to (C, H, W), the order that Paddle's convolutions take.

    Args:
        env: An environment with images of shape (H, W, C).
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        space = self._observed_box()
        if len(space.shape) != 3:
            raise InputError(
                f"ObsTranspose needs images of shape (H, W, C), but observations have shape {space.shape}. "
                "Leave it out."
            )
        if space.shape[0] <= 4 and min(space.shape[1:]) >= 16:
            raise InputError(
                f"ObsTranspose was given images of shape {space.shape}, whose channels are already first. "
                "Leave it out."
            )
        low, high = self.observation(space.low), self.observation(space.high)
        self.observation_space = Box(low, high, dtype=low.dtype.type)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.transpose(observation, (2, 0, 1)).copy()
