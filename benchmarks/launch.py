"""What `python train.py` costs beyond importing Paddle, as whole processes in turn.

python benchmarks/launch.py [SEEDS]
"""

import sys
from statistics import median

from common import ROOT, Measured, measure, print_table


def main(seeds: int = 10) -> None:
    train = [sys.executable, ROOT / "train.py", "--json", "--seed"]
    commands = {
        "`python train.py`": lambda seed: [*train, seed],
        "`import paddle`": lambda seed: [sys.executable, "-c", "import paddle"],
    }
    results: dict[str, list[Measured]] = {name: [] for name in commands}
    measure(*train, seeds)  # fills the disk and font caches
    for seed in range(seeds):
        for name, command in commands.items():
            results[name].append(measure(*command(seed)))

    rows = []
    for name, runs in results.items():
        seconds, printed = [run.seconds for run in runs], [run.printed for run in runs if run.printed]
        learning = ["", ""]
        if printed:
            solved, steps = sum(run["solved"] for run in printed), median(run["steps"] for run in printed)
            learning = [f"{solved} of {seeds}", f"{steps:,.0f}"]
        times = f"{median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})"
        rows.append([name, times, *learning, f"{max(run.megabytes for run in runs):.0f}"])
    print_table(["", "Seconds, median (range)", "Solved", "Steps to solve", "Peak MB"], rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
