"""Seconds from launch to a score, as whole processes in turn, beside Stable-Baselines3 and SBX.

python benchmarks/time_to_score.py [ENV ...]
"""

import json
import math
import sys
import tempfile
from statistics import geometric_mean, median
from typing import NamedTuple

from common import ROOT, measure, print_table, sb3_python

SEEDS = range(5)
LONGEST = 200  # seconds, after which a peer is stopped
CASES = [
    ("pg", "CartPole-v1", 475), ("dqn", "CartPole-v1", 475), ("ppo", "Acrobot-v1", -100),
    ("ppo", "LunarLander-v3", 200), ("sac", "Pendulum-v1", -200),
]  # fmt: skip


class Time(NamedTuple):
    seconds: float  # infinite for a run that missed the score
    is_cut: bool = False  # it would have taken longer

    def __str__(self) -> str:
        return "never" if self.seconds == math.inf else f"{'over ' * self.is_cut}{self.seconds:.1f}"


def ours(algo: str, env: str, target: float, seed: int) -> tuple[Time, float]:
    """The time, and the policy's score on 100 fresh episodes."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--algo", algo, "--env", env, f"--target={target}", "--seed", seed, "--output", folder]
        run = measure(sys.executable, ROOT / "train.py", "--json", *flags)
        fresh = measure(sys.executable, ROOT / "evaluate.py", folder, "--json").printed["mean"]
    return Time(run.seconds if run.printed["solved"] else math.inf), fresh


def theirs(limit: float, *arguments: object) -> Time:
    peer = sb3_python(), ROOT / "benchmarks/sb3_peer.py", "solve", json.dumps(arguments)
    run = measure(*peer, limit=limit)
    if run.printed is None:
        return Time(run.seconds, is_cut=True)
    return Time(run.seconds if run.printed["solved"] else math.inf)


def middle(times: list[Time]) -> Time:
    """The median of all the seeds, of which those not run were not needed. A cut run gives a lower bound."""
    return sorted(times + [Time(0)] * (len(SEEDS) - len(times)))[len(SEEDS) // 2]


def race(algo: str, env: str, target: float) -> tuple[list[object], float]:
    """Ours first, then the peers. No peer's run goes on once it cannot lower the faster one's median."""
    own, fresh = zip(*[ours(algo, env, target, seed) for seed in SEEDS], strict=True)
    print(algo, env, *own, *fresh, sep=", ", file=sys.stderr, flush=True)
    limit, half, medians = float(LONGEST), len(SEEDS) // 2, []
    for library in ("sbx", "stable_baselines3"):
        times: list[Time] = []
        for seed in SEEDS:
            if sum(time.seconds >= limit for time in times) > half:
                break
            third = sorted(time.seconds for time in times)[half] if len(times) > half else math.inf
            times.append(theirs(min(limit, third), library, algo.replace("pg", "ppo"), env, target, seed))
            print(library, seed, times[-1], file=sys.stderr, flush=True)
        medians.append(middle(times))
        limit = min(limit, medians[-1].seconds)
    ratio = min(medians).seconds / middle(list(own)).seconds
    spread = f"{middle(list(own))} ({min(own)} to {max(own)})"
    row = [f"{algo}, {env}, {target}", spread, f"{median(fresh):.0f}, {min(fresh):.0f}", *medians]
    return [*row, Time(ratio, min(medians).is_cut)], ratio


def main(*envs: str) -> None:
    measure(sys.executable, ROOT / "train.py", "--json")  # fills the disk and font caches
    measure(sb3_python(), "-c", "import sbx")
    cases = [case for case in CASES if not envs or case[1] in envs]
    rows, ratios = zip(*[race(*case) for case in cases], strict=True)
    print_table(["To", "Ours (range)", "Fresh score: median, lowest", "SBX", "SB3", "Times sooner"], rows)
    print(f"\nGeometric mean: {geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
