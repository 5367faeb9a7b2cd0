"""What format-2/ holds, and how `python -m tests.stored.format_2 EMPTY_FOLDER` wrote it."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from parl_agents import evaluate, load_agent, train
from parl_agents.cli import main
from parl_agents.data import Recorder, load, save
from tests.stored import tasks
from tests.support import CONTROL, TINY

STORED = Path(__file__).parent / "format-2"
CLONING = {"hidden": 8, "batch_size": 8, "eval_every": 20, "validation": 0.3}
PLANNING = CLONING | {"pred_horizon": 3, "action_horizon": 2, "sampling_steps": 3}
# Each folder's algorithm, environment, updates or steps, and settings.
RUNS = {
    "pg": ("pg", tasks.Gauges, 96, TINY["pg"] | {"save_every": 8}),
    "ppo": ("ppo", tasks.Dial, 160, TINY["ppo"]),
    "ppo-recurrent": (
        "ppo",
        tasks.Switches,
        160,
        TINY["ppo"] | {"recurrent": True, "memory_size": 4, "mask": True},
    ),
    "dqn": ("dqn", tasks.Rover, 160, TINY["dqn"] | {"dueling": True, "prioritized": True}),
    "ppo-board": ("ppo", tasks.Board, 80, TINY["ppo"] | {"wrap": ["ObsNorm"]}),
    "sac": ("sac", tasks.Dial, 160, CONTROL["sac"] | {"persistence": 0.5}),
    "td3": ("td3", tasks.Dial, 160, CONTROL["td3"] | {"wrap": ["ObsNorm"]}),
    "bc": ("bc", tasks.Arm, 20, CLONING),
    "diffusion": ("diffusion", tasks.Dial, 20, PLANNING | {"relative_to": "obs:0", "angles": ["obs:2"]}),
    "iql": ("iql", tasks.Dial, 20, CLONING),
}
SWEEP = "sweep --preset none --hidden 4 --num-envs 2 --episodes 4 --eval-episodes 1 --seeds 1 --output sweep"


def demonstrations(name, folder=STORED):
    algo, task, *_ = RUNS[name]
    is_offline = algo in ("bc", "diffusion", "iql")
    return {"dataset": folder / "datasets" / f"{task.__name__.lower()}.npz"} if is_offline else {}


def answers(path, task):
    """The greedy actions on fixed observations in turn, or where they are choices, their probabilities."""
    agent = load_agent(path)
    agent.reset(0)
    mask = {"mask": task().action_masks()} if task is tasks.Switches else {}
    ask = agent.probabilities if task in (tasks.Gauges, tasks.Board) else agent.predict
    return [np.asarray(ask(obs, **mask)).tolist() for obs in tasks.observations(task)]


def write():
    for task in (tasks.Arm, tasks.Dial):
        teacher = train("ppo", task, steps=40, quiet=True, **TINY["ppo"]).output
        evaluate(teacher, task, episodes=4, record=f"datasets/{task.__name__.lower()}.npz", format="npz")
    shutil.rmtree("models")
    played = load("datasets/dial.npz")
    np.savez(
        "datasets/values.npz", **{field: [episode[field] for episode in played] for field in played.fields}
    )
    save(played, "datasets/d4rl.hdf5", "d4rl")
    for layout in ("zarr", "lerobot", "aloha"):
        with Recorder(f"datasets/recorded-{layout}", layout, fps=10) as recorder:
            for episode in played[:2]:
                record(recorder, episode)
    main(SWEEP.split())

    expected = {}
    for name, (algo, task, steps, settings) in RUNS.items():
        common = {"env": task, "quiet": True, "device": "cpu"} | demonstrations(name, Path())
        train(algo, output=name, steps=steps, eval_episodes=2, **common, **settings)
        with tempfile.TemporaryDirectory() as scratch:
            train(resume=shutil.copytree(name, scratch, dirs_exist_ok=True), steps=2 * steps, **common)
            expected[name] = {
                "best": answers(name, task),
                "resumed": answers(Path(scratch, "last.safetensors"), task),
            }
    Path("expected.json").write_text(json.dumps(expected) + "\n")
    for pattern in ("curve.png", "*.log", ".*lock"):
        for file in Path().rglob(pattern):
            file.unlink()


def record(recorder, episode):
    for step in range(len(episode["action"])):
        recorder.add({field: values[step] for field, values in episode.items()})
    recorder.end_episode()


if __name__ == "__main__":
    os.chdir(sys.argv[1])  # not the checkout, as a run stores its dataset's absolute path
    write()
    shutil.copytree(".", STORED)
