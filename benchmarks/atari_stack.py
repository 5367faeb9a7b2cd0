"""Frames per second of `--wrap atari` beside Stable-Baselines3's Atari preprocessing, on random actions.

Each side runs in its own environment, in turn, and is timed in CPU time. A shared host's speed swings
by more than the two sides differ, so the fastest of many short stretches counts.
"""

import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
from common import print_table, sb3_python

GAMES = ["PongNoFrameskip-v4", "BreakoutNoFrameskip-v4"]
ROUNDS, STRETCHES, STEPS, SKIP = 5, 6, 200, 4

Stepper = Callable[[int], object]


def ours(game: str) -> Stepper:
    import gymnasium as gym

    from parl_agents.envs.wrappers import wrap

    env = wrap(gym.make(game), ["atari"])
    env.reset(seed=0)
    return lambda action: any(env.step(action)[2:4]) and env.reset()


def sb3(game: str) -> Stepper:
    """SB3 stacks frames only in a vector environment, and leaves scaling to the network."""
    import gymnasium as gym
    from stable_baselines3.common.atari_wrappers import AtariWrapper
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

    env = VecFrameStack(DummyVecEnv([lambda: AtariWrapper(gym.make(game))]), 4)
    env.seed(0)
    env.reset()
    return lambda action: env.step([action])


def emulator(game: str) -> Stepper:
    """No preprocessing at all: the most that either side could reach."""
    import gymnasium as gym

    env = gym.make(game)
    env.reset(seed=0)
    return lambda action: [any(env.step(action)[2:4]) and env.reset() for _ in range(SKIP)]


def frames_per_second(step: Stepper) -> float:
    actions = np.random.default_rng(0).integers(4, size=STEPS).tolist()
    start = time.process_time()
    for action in actions:
        step(action)
    return STEPS * SKIP / (time.process_time() - start)


def main() -> None:
    pythons = {"ours": sys.executable, "sb3": sb3_python(), "emulator": sys.executable}
    runs: dict[str, list[list[float]]] = {side: [] for side in pythons}
    for _ in range(ROUNDS):
        for side, python in pythons.items():
            runs[side].append(list(map(float, subprocess.check_output([python, __file__, side]).split())))
    rows = []
    for index, game in enumerate(GAMES):
        rates = [max(run[index] for run in runs[side]) for side in pythons]
        rows.append([game, *(f"{rate:,.0f}" for rate in rates), f"{rates[0] / rates[1]:.2f}"])
    print_table(["Frames per second", "parl-agents", "SB3", "Emulator alone", "Ours / SB3"], rows)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        import ale_py

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        build = {"ours": ours, "sb3": sb3, "emulator": emulator}[sys.argv[1]]
        print(*(max(frames_per_second(step) for _ in range(STRETCHES)) for step in map(build, GAMES)))
