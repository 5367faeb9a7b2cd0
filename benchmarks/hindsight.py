"""The table on hindsight replay in docs/algorithms.md. It needs `pip install panda-gym`.

python benchmarks/hindsight.py
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

from common import print_table

from parl_agents import evaluate, train

STEPS, SEEDS = 20_000, (1, 2, 3)
CASES = [
    ("dqn", "bit_flip:BitFlip"),
    ("sac", "panda_gym:PandaReach-v3"),
    ("td3", "panda_gym:PandaReach-v3"),
]


def success(algo: str, env: str, seed: int, hindsight: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        train(algo, env, steps=STEPS, seed=seed, hindsight=hindsight, output=folder, quiet=True)
        share = evaluate(folder, env).info["is_success"]
    print(algo, env, seed, hindsight, share, file=sys.stderr)
    return share


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
    rows = []
    for algo, env in CASES:
        shares = [success(algo, env, seed, hindsight=4) for seed in SEEDS]
        without = success(algo, env, SEEDS[0], hindsight=0)
        each = ", ".join(f"{share:.0%}" for share in shares)
        rows.append([f"{algo}, {env.partition(':')[2]}", f"{median(shares):.0%}", each, f"{without:.0%}"])
    print_table([f"Success after {STEPS:,} steps", "Median", "Seeds 1, 2, 3", "Seed 1 without it"], rows)


if __name__ == "__main__":
    main()
