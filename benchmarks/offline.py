"""IQL beside cloning and d3rlpy, on logs whose steps are nine parts random play and one part expert.

Each library reads the same file, makes 10,000 updates of batch 256 on one thread, and its last policy plays
100 episodes from seed 0. Times are of the whole training process. d3rlpy keeps its defaults, and as it has no
discrete IQL, that task gets its CQL. It is installed on first use, unless D3RLPY_PYTHON names an interpreter.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from common import ROOT, peer_python, print_table

from parl_agents import evaluate, load_agent, train
from parl_agents.data import save

TEACHERS = {"Pendulum-v1": "sac", "CartPole-v1": "ppo"}
EXPERT_STEPS, RANDOM_STEPS, UPDATES = 4000, 36_000, 10_000
FIELDS = ("obs", "action", "reward", "next_obs", "terminated", "truncated")


def play(env: Any, choose: Callable[[Any], Any], seed: int) -> dict[str, np.ndarray]:
    obs, steps = env.reset(seed=seed)[0], []
    while not (steps and any(steps[-1][-2:])):
        action = choose(obs)
        reached, reward, *flags, _ = env.step(action)
        steps.append((obs, action, reward, reached, *flags))
        obs = reached
    return dict(zip(FIELDS, map(np.array, zip(*steps, strict=True)), strict=True))


def write_log(name: str, folder: Path) -> Path:
    expert = load_agent(train(TEACHERS[name], name, output=folder / name, quiet=True).output)
    env, episodes = gymnasium.make(name), []
    env.action_space.seed(0)
    for choose, left in [(expert.predict, EXPERT_STEPS), (lambda _: env.action_space.sample(), RANDOM_STEPS)]:
        while left > 0:
            episodes.append(play(env, choose, 10**6 + len(episodes)))
            left -= len(episodes[-1]["reward"])
    save(episodes, folder / f"{name}.npz", "npz")
    return folder / f"{name}.npz"


def ours(algo: str, name: str, log: Path, seed: int) -> tuple[float, float]:
    run, start = log.with_name(f"{name}-{algo}-{seed}"), time.perf_counter()
    flags = ["--algo", algo, "--dataset", log, "--steps", UPDATES, "--seed", seed, "--output", run]
    subprocess.run([sys.executable, ROOT / "train.py", *map(str, flags)], check=True, capture_output=True)
    seconds = time.perf_counter() - start
    return evaluate(run / "last.safetensors", name).mean, seconds


def theirs(name: str, log: Path, seed: int) -> tuple[float, float]:
    python = os.environ.get("D3RLPY_PYTHON") or peer_python("d3rlpy", ["torch==2.13.0", "d3rlpy==2.8.1"])
    command = [python, Path(__file__).with_name("offline_peer.py"), log, name, str(seed), str(UPDATES)]
    start = time.time()
    result = json.loads(subprocess.run(command, check=True, capture_output=True).stdout.splitlines()[-1])
    return result["score"], result["trained_at"] - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    seeds, rows = parser.parse_args().seeds, []
    with tempfile.TemporaryDirectory() as scratch:
        for name in TEACHERS:
            log = write_log(name, Path(scratch))
            results = {algo: [ours(algo, name, log, seed) for seed in seeds] for algo in ("bc", "iql")}
            for label, runs in (results | {"d3rlpy": [theirs(name, log, seed) for seed in seeds]}).items():
                scores, seconds = zip(*runs, strict=True)
                rows.append(
                    [name, label, ", ".join(f"{score:.0f}" for score in scores), f"{np.median(seconds):.0f}"]
                )
    print_table(["Task", "Algorithm", "Score of each seed", "Training (s)"], rows)


if __name__ == "__main__":
    main()
