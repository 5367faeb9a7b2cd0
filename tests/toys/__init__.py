"""Small environments with known answers. The modules beside this one hold those of each special kind."""

import os
import time
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple


class Counter(gym.Env):
    """Shows its step count in one reused buffer, and ends after `length` steps (None: never)."""

    observation_space, action_space = Box(0, np.inf, (1,)), Discrete(2)

    def __init__(self, length=3, time_limit=False):
        self.length, self.time_limit, self.buffer = length, time_limit, np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.buffer[0] = 0
        return self.buffer, {}

    def step(self, action):
        self.buffer += 1
        ended = bool(self.buffer[0] == self.length)
        return self.buffer, 1.0, ended and not self.time_limit, ended and self.time_limit, {}


class Match(gym.Env):
    """Five rounds of: see one of two signs, and earn 1 for the action that matches it."""

    observation_space, action_space = Box(-1, 1, (2,)), Discrete(2)

    def show(self):
        return np.eye(2, dtype=np.float32)[self.sign]

    def earned(self, action):
        return float(action - self.action_space.start == self.sign)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rounds, self.sign = 0, int(self.np_random.integers(2))
        return self.show(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = self.earned(action)
        self.rounds, self.sign = self.rounds + 1, int(self.np_random.integers(2))
        return self.show(), reward, self.rounds == 5, False, {}


class OffsetMatch(Match):
    observation_space = Box(90, 110, (2,))

    def show(self):
        return (100 + super().show() + self.np_random.normal(0, 0.05, 2)).astype(np.float32)


class NestedMatch(Match):
    observation_space = Dict(
        {
            "pair": Tuple((Discrete(2, start=5), Box(0, 9, (2,), np.int16))),
            "bits": MultiBinary(2),
            "dice": MultiDiscrete([2, 3]),
        }
    )
    action_space = Discrete(2, start=-7)

    def show(self):
        pair = 5 + self.sign, np.ones(2, np.int16)
        return {"pair": pair, "bits": np.zeros(2, np.int8), "dice": np.array([1, 2])}


class PixelMatch(Match):
    """The sign is the side on which a dot lies."""

    observation_space = Box(0, 255, (12, 12, 3), np.uint8)

    def show(self):
        image, (row, column) = np.zeros((12, 12, 3), np.uint8), self.np_random.integers((9, 3))
        column += 6 * self.sign
        image[row : row + 3, column : column + 3] = 255
        return image


class ContinuousMatch(Match):
    action_space = Box(-1, 1, (1,))

    def earned(self, action):
        return 1 - abs(float(action[0]) - (self.sign - 0.5))


class SlowMatch(Match):
    """Waits in each step, and leaves its process id in the folder that TOY_PIDS names."""

    def step(self, action):
        if "TOY_PIDS" in os.environ:
            open(os.path.join(os.environ["TOY_PIDS"], str(os.getpid())), "w").close()
        time.sleep(0.01)
        return super().step(action)


class Faulty(Match):
    """Goes wrong in the way that `fault` names, once `countdown` steps have passed over all copies."""

    plan: ClassVar = {"countdown": np.inf, "fault": None}

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.plan["countdown"] -= 1
        fault = self.plan["fault"] if self.plan["countdown"] < 0 else None
        if fault == "raise":
            raise ValueError("the motor overheated")
        rewards = {"reward": np.nan, "huge": 1e300}
        return obs * np.nan if fault == "obs" else obs, rewards.get(fault, reward), *rest
