"""A goal-conditioned environment, which DQN learns with hindsight replay and not without. From this folder:

python ../train.py --algo dqn --env bit_flip:BitFlip --steps 20000
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary


class BitFlip(gym.Env):
    """Flip one bit a step, until all match a random target. The task is from the hindsight paper."""

    def __init__(self, bits: int = 15) -> None:
        self.observation_space = Dict(achieved_goal=MultiBinary(bits), desired_goal=MultiBinary(bits))
        self.action_space, self.size = Discrete(bits), bits

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.size), dtype=np.int8)
        self.steps = 0
        return self.observe(), {}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict]:
        self.bits[action] ^= 1
        self.steps += 1
        reward = self.compute_reward(self.bits, self.goal, {})
        is_success = reward == 0
        return self.observe(), reward, is_success, self.steps == self.size, {"is_success": is_success}

    def observe(self) -> dict[str, np.ndarray]:
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: dict) -> float:
        return 0.0 if np.array_equal(achieved_goal, desired_goal) else -1.0
