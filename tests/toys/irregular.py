"""Environments with an old interface, loose types or an extreme size."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


class OldStyle:
    """The four-value API. Its two-element observation would unpack as (obs, info)."""

    observation_space, action_space = Box(0, 99, (2,)), Discrete(2)

    def seed(self, seed):
        self.mark = seed % 7

    def reset(self):
        self.time = 0
        return np.float32([self.time, self.mark])

    def step(self, action):
        self.time += 1
        info = {"TimeLimit.truncated": True} if self.time == 2 and not action else {}
        return np.float32([self.time, self.mark]), 1.0, self.time == 2, info


class Sloppy(gym.Env):
    """Returns values whose types and shapes differ from those that it declares."""

    observation_space, action_space = (
        Dict(level=Box(0, 9, (1,), np.uint8), gear=Discrete(3)),
        Discrete(2),
    )
    reward = np.array([0.25])

    def reset(self, *, seed=None, options=None):
        return {"level": 300.5, "gear": np.array([2])}, {}

    def step(self, action):
        info = {
            "is_success": np.True_,
            "cost": np.array([3]),
            "name": "x",
            "path": [1, 2],
            "gap": np.nan,
            7: 1,
        }
        return self.reset()[0], self.reward, np.array([True]), None, info


class ManyActions(gym.Env):
    """Has so many actions that a network's last layer is very large."""

    observation_space = Discrete(2)
    action_space = Discrete(500_000)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, True, False, {}
