"""Small environments whose every step is known in advance."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Game(gym.Env):
    """Shows `255 - step` in one reused buffer. `events` maps a step, counted over all games, to an event."""

    action_space = Discrete(3)
    observation_space = Box(0, 255, (2,), np.uint8)

    def __init__(self, events=None, names=("NOOP", "LEFT", "FIRE")):
        self.events, self.names = events or {}, names
        self.ale = SimpleNamespace(lives=lambda: self.lives)
        self.buffer = np.zeros(2, np.uint8)
        self.log, self.total, self.lives = [], 0, 3

    def get_action_meanings(self):
        return list(self.names)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.log.append("reset")
        self.steps, self.lives = 0, 3
        return self.show(), {}

    def step(self, action):
        self.log.append(action)
        self.steps += 1
        self.total += 1
        event = self.events.get(self.total)
        self.lives -= event == "life"
        return self.show(), float(self.steps), event == "terminated", event == "truncated", {}

    def show(self):
        self.buffer[:] = self.steps, 255 - self.steps
        return self.buffer


class Noise(gym.Env):
    """Draws observations from `space`, or from `draw(rng)`. Episodes are truncated after `length` steps."""

    action_space = Discrete(2)

    def __init__(self, space, draw=None, length=7):
        self.observation_space, self.draw, self.length = space, draw, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        self.reward = float(self.np_random.normal(2, 5))
        return self.observe(), self.reward, False, self.steps >= self.length, {}

    def observe(self):
        self.obs = self.draw(self.np_random) if self.draw else self.observation_space.sample()
        return self.obs


def image(*shape, dtype=np.uint8, high=255):
    return Noise(Box(0, high, shape, dtype))
