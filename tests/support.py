import csv
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[1]
SHIPPED = ROOT / "models" / "cartpole.safetensors"
A2C = "examples.own_algorithm:A2C"

# The smallest settings at which each algorithm still learns, evaluates and wraps its buffer.
TINY = {
    "pg": {"num_envs": 4, "hidden": 8, "eval_every": 12},
    "ppo": {"num_envs": 2, "hidden": 8, "rollout_steps": 20, "batch_size": 20, "eval_every": 120},
    "dqn": {
        "num_envs": 2, "hidden": 8, "train_every": 20, "gradient_steps": 2, "learning_starts": 40,
        "buffer_size": 100, "sync_every": 70,
        "exploration_steps": 200, "eval_every": 120, "log_every": 60,
    },
    A2C: {"num_envs": 2, "hidden": 8, "rollout_steps": 20, "eval_every": 120},
}  # fmt: skip
# The same for those that need continuous actions.
CONTROL = {
    algo: {
        "num_envs": 2, "hidden": 8, "train_every": 20, "gradient_steps": 2, "learning_starts": 40,
        "buffer_size": 100, "batch_size": 16, "eval_every": 120, "log_every": 60,
    }
    for algo in ("sac", "td3")
}  # fmt: skip
# Enough for each to learn a toy.
LEARNER = {
    "pg": {"steps": 2000, "num_envs": 16, "lr": 0.05},
    "ppo": {"steps": 1600, "num_envs": 4, "rollout_steps": 40, "batch_size": 64, "epochs": 4, "lr": 0.003},
    "dqn": {"steps": 600, "learning_starts": 100, "exploration_steps": 400, "lr": 0.003, "batch_size": 32},
    A2C: {"steps": 3000, "num_envs": 8, "rollout_steps": 5, "lr": 0.02},
}


def tiny_run(algo, output, env="CartPole-v1", **settings):
    from parl_agents import train

    settings = {"steps": 200, "eval_episodes": 2, **(TINY | CONTROL).get(algo, TINY["pg"]), **settings}
    return train(algo, env, output=output, quiet=True, device="cpu", **settings)


def assert_same_arrays(first, second):
    ours, theirs = load_file(first), load_file(second)
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)


def log_rows(folder):
    """The log without its clock."""
    with open(Path(folder, "metrics.csv")) as file:
        return [
            {name: cell for name, cell in row.items() if name != "seconds"} for row in csv.DictReader(file)
        ]


def start(script, *words, **options):
    command = [sys.executable, str(ROOT / script), *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_until(condition, process, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
