"""Goal-conditioned tasks."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


def with_goals(space):
    return Dict(observation=space, achieved_goal=space, desired_goal=space)


class Crane(gym.Env):
    """A task in which random actions almost never succeed.

    Positions are millimetres far from zero. Arriving pays 1, and each step has a cost from `info`.
    With `target`, the goal never moves.
    """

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


class Wandering(gym.Env):
    """Checks that its goals come back as it gave them."""

    action_space = Discrete(2)

    def __init__(self, space):
        self.observation_space = Dict(with_goals(space).spaces | {"camera": Box(0, 255, (8, 8), np.uint8)})
        self.goals = space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), {}

    def step(self, action):
        obs = self.observation_space.sample()
        reward = self.compute_reward(obs["achieved_goal"], obs["desired_goal"], {})
        return obs, reward, False, self.np_random.random() < 0.1, {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        assert achieved_goal in self.goals and desired_goal in self.goals
        return float(np.array_equal(achieved_goal, desired_goal))
