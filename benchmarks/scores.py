"""The scores in docs/algorithms.md: seeds 0 to 2 of each tuned setting, each over 100 fresh episodes.

python benchmarks/scores.py [ALGO:ENV ...]
"""

import sys
import tempfile
from statistics import median

from common import print_table

from parl_agents import evaluate, train
from parl_agents.algorithms import presets

ELSEWHERE = ("Taxi-v4", "MiniGrid-DoorKey-5x5-v0")  # in own_problems.py
LONG = ("HalfCheetah-v5",)  # only when named, and with one seed


def main(cases: list[str]) -> None:
    rows = []
    for case in cases or [
        f"{algo}:{env}"
        for algo in ("ppo", "dqn", "sac", "td3")
        for env in presets(algo)["envs"]
        if env not in ELSEWHERE + LONG
    ]:
        algo, env = case.split(":")
        scores, steps, seconds = [], [], []
        for seed in range(1 if env in LONG else 3):
            with tempfile.TemporaryDirectory() as folder:
                result = train(algo, env, seed=seed, output=folder, quiet=True)
                steps.append(result.steps)
                seconds.append(result.seconds)
                scores.append(evaluate(folder).mean)
            print(case, seed, scores[-1], steps[-1], seconds[-1], file=sys.stderr)
        each = ", ".join(f"{score:.1f}" for score in scores)
        counts = ", ".join(f"{count:,}" for count in steps)
        rows.append([algo, env, f"{median(scores):.1f}", each, counts, f"{median(seconds):,.0f}"])
    print_table(["Algorithm", "Environment", "Median", "Seeds 0, 1, 2", "Steps trained", "Seconds"], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
