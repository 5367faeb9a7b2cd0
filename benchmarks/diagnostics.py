"""The runs behind docs/choosing.md: each algorithm at its defaults, and runs with one thing set wrong.

python benchmarks/diagnostics.py [faults [ALGO ...] | cloning]
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean, median
from typing import Any

from common import print_table
from own_problems import in_units, positions_only

from parl_agents import evaluate, train
from parl_agents.data import load
from parl_agents.reporting.log import read_metrics

SEEDS = range(3)
LARGE_UNITS = {"name": "CartPole-v1", "gain": 1000, "shift": 5000}
# For each algorithm: its task and budget, the columns to show, and what each run changes.
FAULTS: dict[str, tuple[dict[str, Any], list[str], dict[str, dict[str, Any]]]] = {
    "pg": (
        {"env": "CartPole-v1", "episodes": 960},
        ["entropy"],
        {"`--lr 1e-4`": {"lr": 1e-4}, "`--lr 1`": {"lr": 1.0}},
    ),
    "ppo": (
        {"env": "CartPole-v1", "steps": 30_000},
        ["entropy", "approx_kl", "clip_fraction", "explained_variance"],
        {
            "`--lr 1e-5`": {"lr": 1e-5},
            "`--lr 0.05 --target-kl 0`": {"lr": 0.05, "target_kl": 0},
            "`--entropy-coef 3`": {"entropy_coef": 3.0},
            "`--gamma 0.3`": {"gamma": 0.3},
            "no velocities observed": {"env": positions_only},
            "large units, `--no-auto-scale`": {"env": in_units, "env_args": LARGE_UNITS, "auto_scale": False},
        },
    ),
    "dqn": (
        {"env": "CartPole-v1", "steps": 15_000},
        ["epsilon", "q_mean", "loss"],
        {
            "`--exploration-steps 1e6`": {"exploration_steps": 10**6},
            "`--sync-every 1 --gamma 1`": {"sync_every": 1, "gamma": 1.0},
            "`--sync-every 1e5`": {"sync_every": 10**5},
        },
    ),
    "sac": (
        {"env": "Pendulum-v1", "steps": 6000},
        ["entropy", "temperature", "q_mean"],
        {"`--gradient-steps 1`": {"gradient_steps": 1}},
    ),
}


def run(algo: str, seed: int, **settings: Any) -> dict[str, float]:
    """The run's figures, and each column's mean over the last quarter of its rows."""
    with tempfile.TemporaryDirectory() as folder:
        train(algo, preset="none", seed=seed, output=folder, quiet=True, **settings)
        log = read_metrics(Path(folder))
        last = evaluate(Path(folder, "last.safetensors"), settings["env"], episodes=50).mean
    figures = {name: fmean(values[len(values) * 3 // 4 :]) for name, (_, values) in log.items() if values}
    return figures | {"score": last}


def faults(*algos: str) -> None:
    for algo in algos or FAULTS:
        base, columns, changes = FAULTS[algo]
        shown, rows = ["score", "train_return", *columns], []
        for name, change in ({"the defaults": {}} | changes).items():
            runs = [run(algo, seed, early_stop=False, **base | change) for seed in SEEDS]
            rows.append([name, *(f"{median(each[column] for each in runs):.3g}" for column in shown)])
        print_table([algo, *shown], rows)


def cloning() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        teacher = train("sac", "Pendulum-v1", target=-200, output=Path(folder, "teacher"), quiet=True)
        evaluate(teacher.output, episodes=50, seed=1000, record=Path(folder, "demos.npz"), format="npz")
        for count in (3, 50):
            settings = {"env": "Pendulum-v1", "dataset": load(Path(folder, "demos.npz"))[:count]}
            runs = [run("bc", seed, **settings) for seed in SEEDS]
            figures = [median(each[column] for each in runs) for column in ("score", "loss", "val_loss")]
            rows.append([f"{count} episodes", *(f"{figure:.3g}" for figure in figures)])
        print(f"The teacher scores {evaluate(teacher.output, episodes=50).mean:.0f}.")
    print_table(["bc", "score", "loss", "val_loss"], rows)


if __name__ == "__main__":
    parts = {"faults": faults, "cloning": cloning}
    for name in sys.argv[1:2] or parts:
        parts[name](*sys.argv[2:])
