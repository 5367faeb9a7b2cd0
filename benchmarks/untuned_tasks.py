"""Final scores at equal steps with no preset, against Stable-Baselines3's PPO: the median of 3 seeds.

python benchmarks/untuned_tasks.py tune|confirm|TASK... [--learners sb3 ppo] [--set NAME=VALUE ...]

The peer has its defaults, VecNormalize, and actions from -1 to 1. Its results are kept between launches.
CPU time is that of the whole process up to the end of training.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import metadata
from statistics import median

from common import PEERS, ROOT, measure, peer_python, print_table
from untuned.tasks import LISTS, TASKS

SEEDS = 0, 1, 2
SCRIPT = ROOT / "benchmarks" / "untuned" / "one_run.py"
SIMULATORS = "gymnasium", "mujoco", "box2d", "minigrid"


@cache
def peer() -> str:
    same_simulators = [f"{name}=={metadata.version(name)}" for name in SIMULATORS]
    return peer_python("untuned", ["torch==2.13.0", "stable-baselines3", "imageio", *same_simulators])


def run(learner: str, task: str, seed: int, settings: list[str]) -> dict[str, float]:
    if learner != "sb3":
        found = measure(sys.executable, SCRIPT, learner, task, seed, *settings).printed
    else:
        budget = [word for word in settings if word.startswith("steps=")] or [f"steps={TASKS[task].steps}"]
        kept = PEERS / "untuned" / f"{task} {seed} {budget[0]}.json"
        if not kept.exists():
            kept.write_text(json.dumps(measure(peer(), SCRIPT, learner, task, seed, *budget).printed))
        found = json.loads(kept.read_text())
    print(learner, task, seed, found, file=sys.stderr)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+", choices=[*LISTS, *TASKS])
    parser.add_argument("--learners", nargs="+", default=["sb3", "ppo"], help="sb3, or any --algo")
    parser.add_argument("--set", nargs="+", default=[], help="settings for our side; steps= holds for both")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    tasks = [task.name for word in options.tasks for task in LISTS.get(word) or [TASKS[word]]]
    learners = ["random", *options.learners]
    if "sb3" in learners:
        peer()  # once, before the jobs need it
    cases = [(learner, task, seed) for task in tasks for learner in learners for seed in SEEDS]
    with ThreadPoolExecutor(options.jobs) as pool:
        results = dict(zip(cases, pool.map(lambda case: run(*case, options.set), cases), strict=True))

    def middle(learner: str, task: str, measure: str) -> float:
        return median(results[learner, task, seed][measure] for seed in SEEDS)

    rows = [[task, *(f"{middle(each, task, 'score'):,.6g}" for each in learners)] for task in tasks]
    seconds = [sum(middle(each, task, "cpu_seconds") for task in tasks) for each in options.learners]
    print_table(["Task", *learners], [*rows, ["CPU seconds in all", "", *(f"{s:,.0f}" for s in seconds)]])


if __name__ == "__main__":
    main()
