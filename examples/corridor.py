"""Your own environment. From this folder:

python ../train.py --env corridor:Corridor-v0
python ../evaluate.py --env corridor:Corridor-v0 --render
"""

from typing import Any

import gymnasium as gym
import numpy as np

LENGTH = 9


class Corridor(gym.Env):
    """Walk to the goal, which is at one end or the other. Each step costs 0.1, and arriving earns 1."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    observation_space = gym.spaces.Dict(position=gym.spaces.Discrete(LENGTH), side=gym.spaces.Discrete(2))
    action_space = gym.spaces.Discrete(3, start=-1)  # left, stay, right

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        # With all randomness from self.np_random, seeds repeat and a resume is exact.
        self.position, self.side = LENGTH // 2, int(self.np_random.integers(2))
        self.goal = self.side * (LENGTH - 1)
        return {"position": self.position, "side": self.side}, {}

    def step(self, action: int) -> tuple[dict, float, bool, bool, dict]:
        self.position = min(max(self.position + action, 0), LENGTH - 1)
        arrived = self.position == self.goal
        return {"position": self.position, "side": self.side}, arrived - 0.1, arrived, False, {}

    def render(self) -> np.ndarray:
        cells = np.full((1, LENGTH, 3), 230, np.uint8)
        cells[0, self.goal], cells[0, self.position] = (60, 170, 90), (40, 90, 200)
        return cells.repeat(50, axis=0).repeat(50, axis=1)


gym.register("Corridor-v0", Corridor, max_episode_steps=30, reward_threshold=0.55)
