"""Wrappers that join observations over time. Both copy, since an environment may reuse one buffer."""

from collections import deque
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

from parl_agents.config import up_to
from parl_agents.envs.outcomes import one_number
from parl_agents.envs.wrappers.atari import own_frameskip
from parl_agents.envs.wrappers.base import Reset, Step, Wrapper
from parl_agents.errors import InputError

MAX_FRAMES = 1024


class MaxAndSkip(Wrapper):
    """Repeat each action, sum the rewards, and return the maximum of the last two frames.

    Args:
        env: An environment with Box observations, which does not skip frames itself.
        skip: The number of times that each action is taken, up to 1,024.
    """

    def __init__(self, env: gym.Env, skip: int = 4) -> None:
        super().__init__(env, skip=skip)
        self.skip = up_to(MAX_FRAMES).check("MaxAndSkip's skip", skip)
        self._observed_box()
        if self.skip > 1 and own_frameskip(env) != 1:
            raise InputError(
                f"this game already skips frames (frameskip={own_frameskip(env)}), so MaxAndSkip would skip "
                "twice. Use an id such as PongNoFrameskip-v4, or make the game with frameskip=1."
            )

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        total = one_number(reward, "the reward")
        previous = obs
        for _ in range(self.skip - 1):
            if terminated or truncated:
                break
            previous = np.array(obs)
            obs, reward, terminated, truncated, info = self.env.step(action)
            total += one_number(reward, "the reward")
        return np.asarray(np.maximum(previous, obs)), total, terminated, truncated, info


class FrameStack(Wrapper):
    """Stack the latest observations on a new leading axis, oldest first. A reset repeats the first one.

    Args:
        env: The environment to wrap.
        n_frames: The number of observations in the stack, up to 1,024.
    """

    def __init__(self, env: gym.Env, n_frames: int = 4) -> None:
        super().__init__(env, n_frames=n_frames)
        self.n_frames = up_to(MAX_FRAMES).check("FrameStack's n_frames", n_frames)
        self.frames: deque[Any] = deque(maxlen=self.n_frames)
        self.observation_space = batch_space(env.observation_space, self.n_frames)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        obs, info = self.env.reset(seed=seed, options=options)
        self.frames.extend([deepcopy(obs)] * self.n_frames)
        return self._stacked(), info

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.frames.append(deepcopy(obs))
        return self._stacked(), reward, terminated, truncated, info

    def _stacked(self) -> Any:
        space = self.env.observation_space
        stack: Any = create_empty_array(space, self.n_frames, np.empty)
        return concatenate(space, self.frames, stack)
