"""Push-T by the Diffusion Policy paper's measure: the mean best reward of 50 episodes from seed 100000.

    python benchmarks/pusht.py pusht_cchi_v7_replay.zarr

A run from the state takes minutes, and one from images most of an hour. The ways `diffusion` and `bc` have
the features made for Push-T. Flags that this script does not know are passed to train.py.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import print_table

ROOT = Path(__file__).parents[1]
WAYS = {name: ["--preset", name] for name in ("pusht-state", "pusht-image")}
WAYS |= {algo: ["--algo", algo, "--env", "gym_pusht/PushT-v0"] for algo in ("diffusion", "bc")}


def run(script: str, *arguments: object) -> dict[str, Any]:
    command = [sys.executable, str(ROOT / script), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def clocks() -> tuple[float, float]:
    used = os.times()
    return time.perf_counter(), used.children_user + used.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("dataset")
    parser.add_argument("--ways", "--algos", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--keep", metavar="DIR", help="keep the run folders here")
    args, extra = parser.parse_known_args()

    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for way in args.ways:
            scores = []
            for seed in args.seeds:
                folder, began = Path(args.keep or scratch, f"{way}-{seed}"), clocks()
                task = *WAYS[way], "--dataset", args.dataset
                run("train.py", *task, "--seed", seed, "--output", folder, *extra)
                wall, cpu = (now - before for now, before in zip(clocks(), began, strict=True))
                best = run("evaluate.py", folder, "--episodes", 50, "--seed", 100_000)["max_rewards"]
                scores.append(statistics.mean(best))
                rows.append([way, seed, f"{scores[-1]:.3f}", best.count(1), f"{wall:.0f}", f"{cpu:.0f}"])
            rows.append([way, "median", f"**{statistics.median(scores):.3f}**", "", "", ""])
    print_table(["Way", "Seed", "Score", "Solved, of 50", "Training, s", "CPU, s"], rows)


if __name__ == "__main__":
    main()
