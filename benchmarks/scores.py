"""The scores in docs/algorithms.md: with no preset, each seed's best policy on 100 fresh episodes.

python benchmarks/scores.py [ALGO:ENV ...]
"""

import sys
import tempfile
from statistics import median
from typing import Any

from common import print_table

from parl_agents import evaluate, train

# For each: the number of seeds, and what is given beside the defaults.
CASES: dict[str, tuple[int, dict[str, Any]]] = {
    "ppo:LunarLander-v3": (10, {}),
    "ppo:Pendulum-v1": (10, {"steps": 200_000}),
    "ppo:HalfCheetah-v5": (3, {"steps": 100_000}),
    "auto:MountainCar-v0": (3, {"steps": 150_000}),
    "sac:Pendulum-v1": (10, {"steps": 20_000}),
    "sac:LunarLanderContinuous-v3": (5, {"steps": 300_000}),
    "td3:Pendulum-v1": (3, {"steps": 20_000}),
    "dqn:MountainCar-v0": (3, {}),
}


def main(cases: list[str]) -> None:
    rows = []
    for case in cases or CASES:
        (algo, env), (seeds, settings) = case.split(":"), CASES[case]
        scores, steps = [], []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as folder:
                result = train(algo, env, preset="none", seed=seed, output=folder, quiet=True, **settings)
                steps.append(result.steps)
                scores.append(evaluate(folder).mean)
            print(case, seed, scores[-1], steps[-1], file=sys.stderr)
        flags = " ".join(f"`--{name} {value}`" for name, value in settings.items())
        figures = [f"{figure:,.0f}" for figure in (median(scores), min(scores), median(steps), max(steps))]
        rows.append([algo, env, flags, seeds, *figures])
    print_table(
        ["Algorithm", "Environment", "Given", "Seeds", "Median", "Lowest", "Median steps", "Most"], rows
    )


if __name__ == "__main__":
    main(sys.argv[1:])
