"""Vector simulators and unreliable ones, with known answers."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

MODES = list(AutoresetMode)


class Countdown(gym.Env):
    """Shows the steps taken and the episode's length, from 1 to 4. An odd one ends by a time limit."""

    observation_space, action_space = Box(0, 4, (2,)), Discrete(2)
    pay = 1.0

    def __init__(self):
        self.metadata = {}  # Gymnasium's vector environments write their mode into it

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.length = 0, int(self.np_random.integers(1, 5))
        return np.float32([0, self.length]), {}

    def step(self, action):
        assert self.steps < self.length, "it was stepped after its end"
        self.steps += 1
        ended, is_odd = self.steps == self.length, self.length % 2 == 1
        info = {"length": self.length, "is_success": self.steps == 2}
        return np.float32([self.steps, self.length]), self.pay, ended and not is_odd, ended and is_odd, info


def copies_of(kind, mode):
    def make(num_envs=1):
        return SyncVectorEnv([kind] * num_envs, autoreset_mode=mode)

    return make


class Unreliable(Countdown):
    """The second step goes wrong in about 3 of `odds` episodes. Each failure adds a byte to a file."""

    def __init__(self, fault="raise", odds=40):
        super().__init__()
        self.fault, self.odds = fault, odds

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.doomed = self.length > 1 and self.np_random.integers(self.odds) < 4
        return result

    def step(self, action):
        obs, *rest = super().step(action)
        if not (self.doomed and self.steps == 2):
            return obs, *rest
        with Path("failures").open("a") as file:
            file.write("x")
        if self.fault == "raise":
            raise RuntimeError("no convergence")
        if self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "hang":
            time.sleep(60)
        if self.fault == "hang in C":
            sum(range(10**12))
        return obs * np.nan, 1000.0, *rest[1:]


def failures():
    return len(Path("failures").read_text()) if Path("failures").exists() else 0


def assert_true_experience(steps):
    """Each step of Countdown is real, and a column goes on with the same episode unless a flag says not."""
    obs, reached, ended = steps["obs"], steps["next_obs"], steps["terminated"] | steps["truncated"]
    valid = steps.get("valid", np.ones(ended.shape, bool))
    np.testing.assert_array_equal(reached[valid], obs[valid] + [1, 0])
    np.testing.assert_array_equal(steps["reward"], valid)
    is_last = reached[..., 0] == reached[..., 1]
    np.testing.assert_array_equal(steps["terminated"], valid & is_last & (reached[..., 1] % 2 == 0))
    assert ended[valid & is_last].all()
    goes_on = (valid & ~ended)[:-1]
    np.testing.assert_array_equal(obs[1:][goes_on], reached[:-1][goes_on])
    assert valid[1:][goes_on].all()
