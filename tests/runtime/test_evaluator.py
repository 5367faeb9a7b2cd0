import itertools
from typing import ClassVar

import numpy as np
import pytest

from parl_agents import train
from parl_agents.runtime.evaluator import EvaluationResult, Evaluator
from parl_agents.storage import checkpoint
from tests import toys
from tests.plugins import Contrary
from tests.support import LEARNER, log_rows, tiny_run
from tests.toys import problems

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


class Coin(toys.Counter):
    """One step, which pays 0 and 2 in turn over all copies. It counts them."""

    steps: ClassVar = [0]

    def step(self, action):
        self.steps[0] += 1
        return self.buffer, 2.0 * (self.steps[0] % 2), True, False, {}


@pytest.mark.thorough
def test_the_gap_between_evaluations_grows_with_the_run():
    lazy = {"num_envs": 64, "rollout_steps": 32, "batch_size": 2048, "epochs": 1, "eval_episodes": 1}
    train("ppo", toys.Counter, steps=32768, output="run", quiet=True, **lazy)
    at = [int(row["steps"]) // 2048 for row in log_rows("run") if row["eval_mean"]]
    assert at == [1, 2, 3, 4, 5, 6, 8, 10, 12, 16]


@pytest.mark.parametrize(("target", "is_solved", "episodes"), [(0.69, True, 100), (0.71, False, 10)])
def test_a_proof_goes_on_only_while_its_margin_is_in_sight(target, is_solved, episodes):
    """A mean of 1 with a deviation of 1 proves 1 - 3 / 10."""
    counts = []
    for name, goal in [("unreachable", 5), ("near", target)]:
        Coin.steps[0] = 0
        result = train(
            "pg", Coin, target=goal, num_envs=2, episodes=2, eval_episodes=10, output=name, quiet=True
        )
        counts.append(Coin.steps[0])
    test_episodes = 10 if is_solved else 0  # a solved run needs none
    assert (result.solved, counts[1] - counts[0] + test_episodes) == (is_solved, episodes)


class Lottery(toys.Counter):
    """Pays by its seed, whatever is done. It notes the seeds of all copies."""

    seeds: ClassVar = []

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        return super().reset(seed=seed)

    def step(self, action):
        return self.buffer, self.np_random.normal(), True, False, {}


def test_policies_are_chosen_on_the_same_episodes_and_the_score_comes_from_others():
    result = tiny_run("pg", "run", Lottery, steps=None, episodes=48, eval_episodes=3)
    (chosen_on,) = {row["eval_mean"] for row in log_rows("run") if row["eval_mean"]}
    test_seeds = Lottery.seeds[-3:]
    assert [Lottery.seeds.count(seed) for seed in test_seeds] in ([1] * 3, [2] * 3)  # greedy, and sampled
    prizes = [np.random.default_rng(seed).normal() for seed in test_seeds]
    assert result.score == pytest.approx(np.mean(prizes)) != float(chosen_on)


@pytest.mark.parametrize("sign", [1, -1], ids=["better", "worse"])
def test_a_playoff_gives_the_title_to_the_last_policy_only_if_it_is_better(monkeypatch, sign):
    """The first evaluation is made to look the best. Training pays for matches, and scoring pays `sign`."""
    means = itertools.count(100, -1)
    monkeypatch.setattr(Evaluator, "__call__", lambda *_: EvaluationResult({"eval_mean": next(means)}))
    settings = LEARNER["pg"] | {"model": Contrary, "eval_every": 16, "eval_env_args": {"pay": sign}}
    result = train("pg", problems.Tuned, output="run", quiet=True, **settings)
    best = checkpoint.read("run/best.safetensors")["best"]
    assert best["episodes"] == (result.episodes if sign > 0 else 16)
