"""The figures on masks, memory, real units, workers and peak memory in docs/benchmarks.md.

python benchmarks/own_problems.py [scores] [units] [workers] [memory]
"""

import sys
import tempfile
import time
from statistics import median
from typing import Any

import gymnasium as gym
import numpy as np
from common import ROOT, measure, print_table
from gymnasium.spaces import Box, Discrete

from parl_agents import evaluate, train

sys.path.insert(0, str(ROOT / "examples"))
SHOP = {"steps": 600_000, "anneal_steps": 600_000, "rollout_steps": 256, "batch_size": 512, "epochs": 10}
SHOP |= {"lr": 0.002, "gamma": 0.9, "entropy_coef": 0.03, "gae_lambda": 0.7}
SHOP |= {"eval_every": 50_000, "eval_episodes": 100}
UNITS = {
    "as it is": {},
    "observations x 1000 + 5000, rewards x 1e4": {"gain": 1000, "shift": 5000, "pay": 1e4},
    "observations + 1000, rewards x 1e-4": {"shift": 1000, "pay": 1e-4},
}


def positions_only() -> gym.Env:
    return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda obs: obs[::2], Box(-5, 5, (2,)))


def in_units(name: str, gain: float = 1, shift: float = 0, pay: float = 1) -> gym.Env:
    env = gym.wrappers.TransformReward(gym.make(name), lambda reward: reward * pay)
    space = Box(-np.inf, np.inf, env.observation_space.shape)
    return gym.wrappers.TransformObservation(env, lambda obs: obs * gain + shift, space)


class Busy(gym.Wrapper):
    """CartPole that computes for 2 ms a step."""

    def __init__(self) -> None:
        super().__init__(gym.make("CartPole-v1"))

    def step(self, action: Any) -> Any:
        until = time.thread_time() + 0.002
        while time.thread_time() < until:
            pass
        return self.env.step(action)


class OneLong(gym.Env):
    """Training's first copy, the third that is made, plays a long episode; the rest play one step."""

    observation_space, action_space, made = Box(0, 1, (800,)), Discrete(2), 0

    def __init__(self, length: int) -> None:
        OneLong.made += 1
        self.length = length if OneLong.made == 3 else 1

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.steps = 0
        return self.np_random.random(800, np.float32), {}

    def step(self, action: int) -> Any:
        self.steps += 1
        return self.np_random.random(800, np.float32), float(action), self.steps == self.length, False, {}


def score(algo: str, env: Any, seed: int, **settings: Any) -> tuple[float, int]:
    """On 100 fresh episodes; and the steps of training."""
    with tempfile.TemporaryDirectory() as folder:
        result = train(algo, env, seed=seed, output=folder, quiet=True, **settings)
        return evaluate(folder, env).mean, result.steps


def scores() -> None:
    rows = []
    for name, env, settings in [
        ("Taxi-v4, with its mask", "Taxi-v4", {}),
        ("CartPole without velocities, `--recurrent`", positions_only, {"recurrent": True}),
        ("The same with no memory", positions_only, {"steps": 60_000}),
        ("MiniGrid-DoorKey-5x5-v0", "MiniGrid-DoorKey-5x5-v0", {}),
        ("The shop in `examples/inventory.py`", "inventory:Shop", SHOP),
    ]:
        means, steps = zip(*(score("ppo", env, seed, **settings) for seed in range(3)), strict=True)
        each = ", ".join(f"{mean:.5g}" for mean in means)
        rows.append([name, f"{median(means):.5g}", each, f"{median(steps):,}"])
        print(rows[-1], file=sys.stderr)
    print_table(["PPO on", "Median score", "Seeds 0, 1, 2", "Median steps"], rows)


def units() -> None:
    rows = []
    for algo, name, steps in [
        ("ppo", "CartPole-v1", 30_000),
        ("ppo", "Acrobot-v1", 60_000),
        ("dqn", "CartPole-v1", 50_000),
        ("dqn", "Acrobot-v1", 60_000),
    ]:
        rows.append([f"{algo}, {name}, {steps:,} steps"])
        last = [*UNITS.values()][1]
        for arguments, auto_scale in [*((each, True) for each in UNITS.values()), (last, False)]:
            settings = {"env_args": {"name": name} | arguments, "steps": steps, "eval_every": 2500}
            settings |= {"target": gym.spec(name).reward_threshold, "auto_scale": auto_scale}
            means = [score(algo, in_units, seed, **settings)[0] for seed in range(3)]
            rows[-1].append(f"{median(means):.0f}")
            print(algo, name, arguments, auto_scale, means, file=sys.stderr)
    print_table(["Median score of seeds 0 to 2", *UNITS, "the first with `--no-auto-scale`"], rows)


def workers() -> None:
    # Confirming that the task is solved would take 50,000 steps, and the time would mostly measure that.
    settings = {"steps": 6144, "early_stop": False, "eval_every": 6144, "eval_episodes": 2}
    rates: dict[int, list[float]] = {0: [], 1: [], 2: []}
    for _ in range(3):
        for count, measured in rates.items():
            with tempfile.TemporaryDirectory() as folder:
                result = train("ppo", Busy, workers=count, output=folder, quiet=True, **settings)
            measured.append(result.steps / result.seconds)
    none, one, two = map(median, rates.values())
    row = [f"{none:.0f}", f"{one:.0f}", f"{two:.0f}", f"{two / one:.2f}"]
    print_table(["No workers", "1 worker", "2 workers", "2 over 1"], [row])


def memory() -> None:
    here = f"import sys; sys.path.insert(0, {str(ROOT / 'benchmarks')!r}); from own_problems import *; "
    learn = "train('pg', OneLong, env_args=dict(length={}), episodes=32, max_episode_steps=10**6, quiet=True)"
    film = "evaluate(ROOT / 'models/cartpole.safetensors', max_episode_steps={}, video='clip.{}')"
    rows = []
    for name, code, sizes in [
        ("pg: one episode of 3.2 kB steps, among 31 short ones", learn, [(1,), (10_000,), (100_000,)]),
        ("`--video`, a GIF of 600x400 frames", film, [(size, "gif") for size in (1, 500, 5000)]),
        ("`--video`, an MP4", film, [(size, "mp4") for size in (1, 500, 5000)]),
    ]:
        peaks = [measure(sys.executable, "-c", here + code.format(*size)).megabytes for size in sizes]
        rows.append([name, *(f"{peak:.0f} at {size[0]:,}" for peak, size in zip(peaks, sizes, strict=True))])
    print_table(["Peak MB, by steps", "Least", "Usual", "Ten times that"], rows)


if __name__ == "__main__":
    # Memory comes first: a child's peak starts from this process's size, which training would raise.
    for part in [memory, scores, units, workers]:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
