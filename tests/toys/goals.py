"""A goal-conditioned task in which random play all but never succeeds."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict


def with_goals(space):
    return Dict(observation=space, achieved_goal=space, desired_goal=space)


class Crane(gym.Env):
    """Millimetres far from zero, 1 for arriving, a cost from `info`, and a target that may never move."""

    observation_space, action_space = with_goals(Box(4000, 6000, (2,))), Box(-200, 200, (2,))
    tolerance = 60

    def __init__(self, target=None):
        self.target = target

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(4000, 6000, (2, 2)).astype(np.float32)
        self.goal = np.float32(self.target) if self.target else self.goal
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.place = (self.place + action).clip(4000, 6000)
        self.steps += 1
        arrived = self.compute_terminated(self.place, self.goal, {})
        info = {"wear": float(abs(action).sum()) / 40_000, "is_success": arrived}
        return (
            self.observe(),
            self.compute_reward(self.place, self.goal, info),
            arrived,
            self.steps == 30,
            info,
        )

    def observe(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.compute_terminated(achieved_goal, desired_goal, info) - info["wear"]

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool(np.linalg.norm(achieved_goal - desired_goal) < self.tolerance)
