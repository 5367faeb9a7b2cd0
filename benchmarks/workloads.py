"""Environments for throughput.py. Both sides import this file, so it needs only Gymnasium and NumPy."""

from typing import Any

import gymnasium as gym
import numpy as np

SIDE = 10


def cartpoles(num_envs: int) -> gym.vector.VectorEnv:
    """A simulator that steps all of its copies in NumPy."""
    return gym.make_vec("CartPole-v1", num_envs, vectorization_mode="vector_entry_point")


class Catch(gym.Env):
    """Move a paddle under falling balls. As in MinAtar, each kind of object has a channel."""

    def __init__(self, channels: int = 4) -> None:
        self.observation_space = gym.spaces.Box(0, 1, (channels, SIDE, SIDE), np.float32)
        self.action_space = gym.spaces.Discrete(3)
        self.balls = channels - 1

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.paddle, self.time = SIDE // 2, 0
        self.rows, self.columns = self.np_random.integers(SIDE - 1, size=(2, self.balls))
        return self.grid(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.paddle = min(max(self.paddle + int(action) - 1, 0), SIDE - 1)
        self.time += 1
        self.rows = (self.rows + 1) % SIDE
        caught = np.count_nonzero((self.rows == SIDE - 1) & (self.columns == self.paddle))
        return self.grid(), float(caught), False, self.time == 100, {}

    def grid(self) -> np.ndarray:
        grid = np.zeros(self.observation_space.shape, np.float32)
        grid[0, -1, self.paddle] = 1
        grid[np.arange(1, self.balls + 1), self.rows, self.columns] = 1
        return grid


def catch_4() -> Catch:
    return Catch(4)


def catch_10() -> Catch:
    return Catch(10)
