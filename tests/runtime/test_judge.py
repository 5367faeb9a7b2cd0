from typing import ClassVar

import pytest

from parl_agents import train
from tests import toys
from tests.support import log_rows

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


class Coin(toys.Counter):
    """One step, which pays 0 and 2 in turn over all copies. It counts them."""

    steps: ClassVar = [0]

    def step(self, action):
        self.steps[0] += 1
        return self.buffer, 2.0 * (self.steps[0] % 2), True, False, {}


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
    assert (result.solved, counts[1] - counts[0]) == (is_solved, episodes - 10)
