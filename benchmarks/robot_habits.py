"""What blending chunks and varying the light are worth, on two small tasks with scripted demonstrators.

python benchmarks/robot_habits.py [blending|light]
"""

import sys
import tempfile
from collections.abc import Callable
from statistics import median

import gymnasium
import numpy as np
from common import print_table
from gymnasium.spaces import Box

from parl_agents import evaluate, load_agent, train

SEEDS = range(3)


class Reach(gymnasium.Env):
    """An arm follows target positions with a lag, and its encoders are noisy. Ending near the goal pays 1."""

    observation_space = Box(-3, 3, (4,))
    action_space = Box(-3, 3, (2,))
    STEPS = 48

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 2))
        self.speed, self.bend = self.np_random.uniform(0.15, 0.3), self.np_random.uniform(-0.5, 0.5)
        self.steps = 0
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.place = self.place + 0.5 * (action - self.place)
        self.steps += 1
        is_over = self.steps == self.STEPS
        return self.observe(), float(is_over and np.hypot(*self.place - self.goal) < 0.1), is_over, False, {}

    def observe(self) -> np.ndarray:
        return np.float32([*self.place + self.np_random.normal(0, 0.005, 2), *self.goal])

    def expert(self) -> np.ndarray:
        """Each take has its own speed and curve, as a person's would."""
        way = self.goal - self.place
        return np.float32(self.place + self.speed * (way + self.bend * np.array([-way[1], way[0]])))


class Lamp(gymnasium.Env):
    """Move to a red block that only the camera shows, past a blue one. Arriving pays 1."""

    observation_space = Box(0, 255, (24, 24, 3), np.uint8)
    action_space = Box(-1, 1, (2,))

    def __init__(self, light: tuple[float, ...] = (1, 1, 1)) -> None:
        self.light = light

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        scene = self.np_random.normal((150, 140, 120), 4, (24, 24, 3))
        for colour in [(90, 110, 170), (180, 100, 90)]:
            row, column = self.np_random.integers(21, size=2)
            scene[row : row + 4, column : column + 4] = colour
        self.goal = np.float32([column, row]) / 10 - 1
        self.obs = (scene * self.light).clip(0, 255).astype(np.uint8)
        return self.obs, {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        return self.obs, float(np.hypot(*action - self.goal) < 0.2), True, False, {}

    def expert(self) -> np.ndarray:
        return self.goal


def play(env: gymnasium.Env, act: Callable, seed: int) -> tuple[dict[str, np.ndarray], float]:
    obs, steps, is_over = env.reset(seed=seed)[0], [], False
    while not is_over:
        steps.append({"obs": obs, "action": act(obs)})
        obs, reward, is_over, _, _ = env.step(steps[-1]["action"])
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}, reward


def demonstrations(env: gymnasium.Env, count: int) -> list[dict[str, np.ndarray]]:
    return [play(env, lambda obs: env.expert(), 10**6 + number)[0] for number in range(count)]


def smoothness(run: object, every: int) -> tuple[float, float]:
    """The mean of each episode's largest third difference of the actions, and the share that arrive."""
    agent, jerks, rewards = load_agent(run, replan_every=every), [], []
    for seed in range(30):
        agent.reset(seed)
        episode, reward = play(Reach(), agent.predict, seed)
        jerks.append(np.abs(np.diff(episode["action"], 3, axis=0)).max())
        rewards.append(reward)
    return float(np.mean(jerks)), float(np.mean(rewards))


def blending(folder: str) -> None:
    settings = {
        "dataset": demonstrations(Reach(), 200),
        "steps": 2000,
        "relative_to": "obs:0-1",
        "quiet": True,
    }
    runs = [
        train("diffusion", seed=seed, output=f"{folder}/reach{seed}", **settings).output for seed in SEEDS
    ]
    rows = []
    for every in (8, 4, 2, 1):
        jerks, arrivals = zip(*[smoothness(run, every) for run in runs], strict=True)
        rows.append([every, f"{median(jerks):.3f}", f"{median(arrivals):.0%}"])
    print_table(["`--replan-every`", "Largest jerk", "Arrives"], rows)


def light(folder: str) -> None:
    lights = {"As recorded": (1, 1, 1), "Dim": (0.65,) * 3, "Bright": (1.3,) * 3, "Warm": (1.1, 0.95, 0.75)}
    settings = {"dataset": demonstrations(Lamp(), 600), "steps": 500, "lr": 0.003, "shift": 0, "quiet": True}
    rows = []
    for share in (0.0, 0.4):
        runs = [
            train(
                "bc", seed=seed, color_jitter=share, output=f"{folder}/lamp{share}{seed}", **settings
            ).output
            for seed in SEEDS
        ]
        scores = [
            median(evaluate(run, Lamp, env_args={"light": factors}).mean for run in runs)
            for factors in lights.values()
        ]
        rows.append([share, *(f"{score:.0%}" for score in scores)])
    print_table(["`--color-jitter`", *lights], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for measure in (blending, light):
            if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
                measure(scratch)
