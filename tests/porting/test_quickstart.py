import re
import runpy
import sys

import numpy as np
import pytest

from tests.porting.support import ROOT

SCRIPT = str(ROOT / "examples/quickstart.py")


def test_a_short_run_reports_its_score_and_repeats(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [SCRIPT, "--episodes", "5"])
    for _ in range(2):
        runpy.run_path(SCRIPT, run_name="__main__")
    assert re.fullmatch(r"(episode 5: greedy return [\d.]+\n)\1", capsys.readouterr().out)


def test_the_loss_is_the_policy_gradient_loss_without_broadcasting():
    names = runpy.run_path(SCRIPT)
    algorithm = names["parl"].algorithms.PolicyGradient(names["CartPoleModel"](4, 2), lr=1e-3)
    agent = names["CartPoleAgent"](algorithm, seed=0)
    obs = np.random.default_rng(0).normal(size=(3, 4))
    action, returns = np.array([1, 0, 1]), np.array([3.0, -2, 1])
    expected = np.mean(-np.log(agent.probabilities(obs)[[0, 1, 2], action]) * returns)
    assert agent.learn(obs, action, returns) == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_it_solves_cartpole(seed):
    assert runpy.run_path(SCRIPT)["train"](episodes=1000, seed=seed) >= 475
