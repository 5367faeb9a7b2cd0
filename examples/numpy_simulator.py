"""A simulator written in NumPy for 1,024 copies: a cart must stop at a dock. From this folder:

python ../train.py --algo ppo --env numpy_simulator:Docking --num-envs 1024 --target 0.9
"""

from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space


class Docking(VectorEnv):
    """Push left, coast or push right. Stopping at the dock pays 1, and leaving the track costs 1."""

    # Disabled is the simplest mode to write: the caller says which copies to reset.
    metadata: ClassVar[dict[str, Any]] = {"autoreset_mode": AutoresetMode.DISABLED}
    single_observation_space = Box(-np.inf, np.inf, (2,))
    single_action_space = Discrete(3)

    def __init__(self, num_envs: int = 1024, max_episode_steps: int = 100) -> None:
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.place, self.speed, self.steps = np.zeros(num_envs), np.zeros(num_envs), np.zeros(num_envs, int)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        rows = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        self.place[rows] = self.np_random.uniform(-1, 1, rows.sum())
        self.speed[rows] = self.np_random.uniform(-0.5, 0.5, rows.sum())
        self.steps[rows] = 0
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, Any, Any, Any, dict]:
        self.speed += 0.1 * (action - 1)
        self.place += 0.1 * self.speed
        self.steps += 1
        docked = (abs(self.place) < 0.05) & (abs(self.speed) < 0.1)
        lost = abs(self.place) > 2
        reward = docked.astype(float) - lost
        return (
            self.observe(),
            reward,
            docked | lost,
            self.steps >= self.max_episode_steps,
            {"is_success": docked},
        )

    def observe(self) -> np.ndarray:
        return np.stack([self.place, self.speed], axis=1).astype(np.float32)
