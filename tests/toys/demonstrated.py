"""Small tasks with scripted demonstrators."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from parl_agents.data.formats import save


class Fork(gymnasium.Env):
    """Walk 8 steps ahead, steering sideways. Passing the post at the fourth, on either side, pays 1."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = Box(-10, 10, (2,))
    action_space = Box(-1, 1, (1,))

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.array([self.np_random.uniform(-0.1, 0.1), 0], np.float32)
        return self.place.copy(), {}

    def step(self, action):
        self.place += [action[0], 1]
        crashed = self.place[1] == 4 and abs(self.place[0]) < 1
        arrived = self.place[1] == 8
        return self.place.copy(), float(arrived), bool(crashed or arrived), False, {}

    def render(self):
        frame = np.zeros((9, 21, 3), np.uint8)
        frame[int(self.place[1]), round(self.place[0]) + 10] = 255
        return frame

    def expert(self, episode):
        return np.array([(0.5 if episode % 2 else -0.5) * (1 if self.place[1] < 4 else -1)], np.float32)


class Beacon(gymnasium.Env):
    """Move to a light that only the camera shows. Each of 4 steps pays 1 within 0.2 of it."""

    observation_space = Dict(camera=Box(0, 255, (16, 16, 3), np.uint8), place=Box(-5, 5, (2,)))
    action_space = Box(-2, 2, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, column = self.np_random.integers(14, size=2)
        self.camera = self.np_random.integers(40, size=(16, 16, 3), dtype=np.uint8)
        self.camera[row : row + 3, column : column + 3, 0] = 255
        self.light, self.steps = np.array([column, row]) / 6.5 - 1, 0
        self.place = self.np_random.uniform(-1, 1, 2)
        return self.observe(), {}

    def step(self, action):
        self.place, self.steps = self.place + action, self.steps + 1
        return self.observe(), float(np.hypot(*self.place - self.light) < 0.2), self.steps == 4, False, {}

    def observe(self):
        return {"camera": self.camera, "place": self.place.astype(np.float32)}

    def expert(self, episode):
        return (self.light - self.place).astype(np.float32)


class Echo(gymnasium.Env):
    """Each of 6 steps pays 1 for naming the symbol shown one step earlier. Neither space starts at 0."""

    observation_space = Discrete(3, start=5)
    action_space = Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = [int(self.np_random.integers(5, 8))] * 2
        return self.shown[-1], {}

    def step(self, action):
        reward = float(action == self.expert(0))
        self.shown.append(int(self.np_random.integers(5, 8)))
        return self.shown[-1], reward, len(self.shown) == 8, False, {}

    def expert(self, episode):
        return self.shown[-2] - 6


def demonstrate(task, count):
    """Episodes of the task's expert, on seeds that no evaluation uses."""
    env, episodes = task(), []
    for episode in range(count):
        obs, steps, done = env.reset(seed=10**6 + episode)[0], [], False
        while not done:
            parts = {f"obs/{key}": obs[key] for key in obs} if isinstance(obs, dict) else {"obs": obs}
            steps.append({**parts, "action": env.expert(episode)})
            obs, _, done, _, _ = env.step(steps[-1]["action"])
        episodes.append({name: np.array([step[name] for step in steps]) for name in steps[0]})
    return episodes


def store(episodes, folder, name="demos"):
    """Write episodes in a layout that keeps names and types, or skip the test on the core install."""
    pytest.importorskip("zarr")
    save(episodes, folder / f"{name}.zarr", "zarr", warn=False)
    return folder / f"{name}.zarr"
