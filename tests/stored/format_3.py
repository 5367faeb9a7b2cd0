"""What format-3/ holds, and how `python -m tests.stored.format_3 EMPTY_FOLDER` wrote it."""

import json
import os
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from parl_agents import load_agent, train
from parl_agents.cli import main
from parl_agents.data import Episodes, save
from tests.stored import tasks
from tests.stored.format_2 import CLONING, PLANNING, SWEEP
from tests.support import CONTROL, TINY

STORED = Path(__file__).parent / "format-3"
PPO = TINY["ppo"]
# Each folder's algorithm, environment, updates or steps, and settings.
RUNS = {
    "pg": ("pg", "tasks:Gauges", 96, TINY["pg"]),
    "ppo": ("ppo", "tasks:Arm", 160, PPO),
    "ppo-recurrent": ("ppo", "tasks:Switches", 160, PPO | {"recurrent": True, "memory_size": 4}),
    "ppo-vector": ("ppo", "tasks:dials", 160, PPO),
    "ppo-team": ("ppo", "games:Pair", 160, PPO | {"policies": "separate"}),
    "ppo-game": ("ppo", "games:Duel", 160, PPO),
    "auto": ("auto", "tasks:Gauges", 1024, {"hidden": 8}),
    "dqn": ("dqn", "tasks:Rover", 160, TINY["dqn"] | {"prioritized": True}),
    "dqn-hindsight": ("dqn", "tasks:Goals", 160, TINY["dqn"]),
    "sac": ("sac", "tasks:Dial", 160, CONTROL["sac"]),
    "td3": ("td3", "tasks:Dial", 160, CONTROL["td3"]),
    "bc": ("bc", "tasks:Wrist", 20, CLONING | {"task": "lift"}),
    "diffusion": ("diffusion", "tasks:Wrist", 20, PLANNING | {"task": "lift"}),
    "iql": ("iql", "tasks:Wrist", 20, CLONING | {"task": "lift"}),
}


def environment(name):
    return pkgutil.resolve_name(f"tests.stored.{RUNS[name][1]}")


def arguments(name, folder=STORED):
    common = {"env": environment(name), "quiet": True, "device": "cpu"}
    is_offline = RUNS[name][0] in ("bc", "diffusion", "iql")
    return common | {"dataset": folder / "wrist.npz"} if is_offline else common


def answers(path, name):
    """The greedy actions on fixed observations in turn, or where they are choices, their probabilities."""
    agent, task = load_agent(path), environment(name)
    agent.reset(0)
    if RUNS[name][1].startswith("games"):
        observations = tasks.observations(tasks.Goals)
        rows = [np.resize(obs["observation"], 3) for obs in observations]
        return [agent.probabilities(row, agent=each).tolist() for row in rows for each in ("first", "second")]
    more = {"mask": task().action_masks()} if task is tasks.Switches else {}
    more |= {"task": "pour"} if task is tasks.Wrist else {}
    ask = agent.probabilities if task is tasks.Gauges else agent.predict
    observations = tasks.observations(tasks.Dial if task is tasks.dials else task)
    return [np.asarray(ask(obs, **more)).tolist() for obs in observations]


def demonstration(seed):
    """The wrist stands still, and then follows targets that turn it about one axis."""
    rng = np.random.default_rng(seed)
    progress = np.concatenate([np.zeros(12), np.linspace(0, 1, 29)])[:, None]
    angle = rng.uniform(-1, 1) + progress * rng.uniform(1, 2)
    axis = rng.normal(size=3)
    turn = np.hstack([np.sin(angle / 2) * axis / np.linalg.norm(axis), np.cos(angle / 2)])
    poses = np.hstack([rng.uniform(-0.4, 0.4, 3) + progress * rng.uniform(-0.5, 0.5, 3), turn])
    poses = poses.astype(np.float32)
    last = np.arange(40) == 39
    fields = {"obs": poses[:-1], "action": poses[1:], "next_obs": poses[1:], "reward": progress[1:, 0]}
    return fields | {"terminated": last, "truncated": last & False, "task": [["lift", "pour"][seed % 2]] * 40}


def write():
    save(Episodes([demonstration(seed) for seed in range(6)]), "wrist.npz", "npz")
    main(SWEEP.split())
    expected = {}
    for name, (algo, _, steps, settings) in RUNS.items():
        common = arguments(name, Path())
        train(algo, output=name, steps=steps, eval_episodes=2, **common, **settings)
        with tempfile.TemporaryDirectory() as scratch:
            train(resume=shutil.copytree(name, scratch, dirs_exist_ok=True), steps=2 * steps, **common)
            resumed = answers(Path(scratch, "last.safetensors"), name)
        expected[name] = {"best": answers(name, name), "resumed": resumed}
    Path("expected.json").write_text(json.dumps(expected) + "\n")
    for pattern in ("curve.png", "*.log", ".*lock"):
        for file in Path().rglob(pattern):
            file.unlink()


if __name__ == "__main__":
    os.chdir(sys.argv[1])  # not the checkout, as a run stores its dataset's absolute path
    write()
    shutil.copytree(".", STORED)
