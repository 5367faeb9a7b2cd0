"""Seconds from launch to a solved CartPole, as whole processes, beside Stable-Baselines3.

python benchmarks/launch.py [SEEDS]
"""

import sys
from statistics import median

from common import ROOT, Measured, measure, print_table, sb3_python


def main(seeds: int = 10) -> None:
    train, peer = (
        [sys.executable, ROOT / "train.py", "--json"],
        [sb3_python(), ROOT / "benchmarks/sb3_peer.py"],
    )
    commands = {
        "`python train.py`": lambda seed: [*train, "--seed", seed],
        "SB3 PPO, Zoo settings": lambda seed: [*peer, "solve", [seed]],
        "`--preset tutorial --early-stop`": lambda seed: [
            *train,
            "--seed",
            seed,
            "--preset=tutorial",
            "--early-stop",
        ],
        "`import paddle`": lambda seed: [sys.executable, "-c", "import paddle"],
    }
    results: dict[str, list[Measured]] = {name: [] for name in commands}
    for command in list(commands.values())[:2]:
        measure(*command(seeds))  # fills the disk and font caches
    for seed in range(seeds):
        for name, command in commands.items():
            results[name].append(measure(*command(seed)))
            print(seed, name, f"{results[name][-1].seconds:.2f} s", file=sys.stderr)

    rows = []
    for name, runs in results.items():
        seconds, printed = [run.seconds for run in runs], [run.printed for run in runs if run.printed]
        learning = ["", "", ""]
        if printed:
            learning = [
                f"{sum(run['solved'] for run in printed)} of {seeds}",
                f"{median(run['steps'] for run in printed):,.0f}",
                f"{median(run['steps'] / run['seconds'] for run in printed):,.0f}",
            ]
        times = f"{median(seconds):.2f} ({min(seconds):.2f} to {max(seconds):.2f})"
        rows.append([name, times, *learning, f"{max(run.megabytes for run in runs):.0f}"])
    print_table(
        ["", "Seconds, median (range)", "Solved", "Steps to solve", "Steps per second", "Peak MB"], rows
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
