"""The environments of the stored runs. Changing one would change what those runs mean."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete


class Noise(gym.Env):
    """Six steps of random observations. The reward depends on the action, so every update moves weights."""

    action_space = Discrete(3)

    def draw(self, space):
        if isinstance(space, Dict):
            return {name: self.draw(part) for name, part in space.items()}
        if isinstance(space, Discrete):
            return int(self.np_random.integers(space.n))
        return self.np_random.uniform(space.low, space.high).astype(space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(self.observation_space), {}

    def step(self, action):
        self.steps += 1
        reward = float(np.sin(np.sum(action) + self.steps))
        return self.draw(self.observation_space), reward, self.steps == 6, False, {}


class Dial(Noise):
    observation_space = Box(900, 1100, (3,))
    action_space = Box(np.float32([-2, -0.5]), np.float32([2, 9]))


class Gauges(Noise):
    observation_space = Box(900, 1100, (3,))


class Screen(Noise):
    observation_space = Box(0, 255, (10, 12, 3), np.uint8)


class LargeScreen(Noise):
    observation_space = Box(0, 255, (38, 38), np.uint8)


class Grid(Noise):
    observation_space = Box(0, 1, (10, 10))


class Board(Noise):
    """Release 0.2.0 took its first axis for the channels."""

    observation_space = Box(0, 5, (8, 8, 10))


class Rover(Noise):
    observation_space = Dict(
        [("speed", Box(-3, 3, (2,))), ("camera", Box(0, 255, (8, 8, 3), np.uint8)), ("gear", Discrete(3))]
    )


class Arm(Rover):
    action_space = Box(-2, 2, (2,))


class Switches(Gauges):
    action_space = MultiDiscrete([3, 4])

    def action_masks(self):
        return np.array([1, 0, 1, 1, 1, 0, 1], bool)


# The folder of each run in format 1, and its environment.
RUNS = {
    "ppo-box": Dial,
    "ppo-image": Screen,
    "ppo-grid": Grid,
    "ppo-dict": Rover,
    "dqn-normalized": Gauges,
    "dqn-image": Screen,
    "dqn-grid": Grid,
    "dqn-dict": Rover,
    "bc-camera": Arm,
}
POLICIES = {"ppo-large-image": LargeScreen, "diffusion-camera": Arm}


def observations(task, count=6):
    env = task()
    return [env.reset(seed=seed)[0] for seed in range(count)]


class Goals(Noise):
    observation_space = Dict(dict.fromkeys(["observation", "achieved_goal", "desired_goal"], Box(0, 9, (2,))))

    def compute_reward(self, achieved, desired, info):
        return -(np.abs(achieved - desired).max(axis=-1) > 3).astype(np.float32)

    def step(self, action):
        obs, _, ended, _, info = super().step(action)
        return obs, self.compute_reward(obs["achieved_goal"], obs["desired_goal"], info), False, ended, info


def dials(num_envs):
    return gym.vector.SyncVectorEnv([Dial] * num_envs)


class Wrist(Noise):
    """A position and a quaternion, observed and commanded."""

    observation_space = action_space = Box(-1, 1, (7,))
