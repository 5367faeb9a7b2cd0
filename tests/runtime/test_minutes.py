import itertools
import time
from types import SimpleNamespace

import numpy as np
import pytest

from parl_agents import train
from parl_agents.runtime import logger
from parl_agents.storage import checkpoint
from parl_agents.study.scoring import is_finished
from tests.support import assert_same_arrays, log_rows

SMALL = {"early_stop": False, "eval_episodes": 1, "hidden": 8, "quiet": True}
SHORT_ROUNDS = {"rollout_steps": 8, "epochs": 1}
DEMONSTRATIONS = [{"obs": np.zeros((9, 1)), "action": np.ones((9, 1))}] * 2


@pytest.fixture(autouse=True)
def clock(workdir, no_curve, monkeypatch):
    """Each look at it takes a second."""
    monkeypatch.setattr(logger, "time", SimpleNamespace(monotonic=itertools.count(time.monotonic()).__next__))


def is_over(run):
    return is_finished(checkpoint.read_header(f"{run}/last.safetensors"))


@pytest.mark.parametrize(
    ("algo", "more"),
    [("pg", {"num_envs": 2}), ("ppo", SHORT_ROUNDS), ("sac", {}), ("bc", {"dataset": DEMONSTRATIONS})],
)
@pytest.mark.thorough
def test_a_run_ends_when_its_time_is_up_with_an_evaluation(algo, more):
    result = train(algo, minutes=0.5, output="run", **SMALL, **more)
    assert 30 <= result.seconds < 45
    last = log_rows("run")[-1]
    assert int(last["steps"]) == result.steps > 0 and (last["eval_mean"] or last["val_loss"])
    assert is_over("run")


def test_time_adds_up_over_resumes_and_changes_nothing_that_is_learned():
    first = train("ppo", minutes=0.3, output="timed", **SMALL, **SHORT_ROUNDS)
    assert train(resume="timed", quiet=True).steps == first.steps
    longer = train(resume="timed", minutes=0.7, quiet=True)
    assert longer.steps > first.steps and 42 <= longer.seconds < 57
    total = train(resume="timed", steps=longer.steps + 500, quiet=True).steps
    assert train("ppo", steps=total, output="counted", **SMALL, **SHORT_ROUNDS).steps == total > longer.steps
    assert_same_arrays("timed/last.safetensors", "counted/last.safetensors")


@pytest.mark.thorough
def test_of_two_budgets_the_first_to_end_holds():
    assert train("ppo", steps=1024, minutes=100, output="steps", **SMALL).steps == 1024
    assert train("ppo", steps=10**9, minutes=0.2, output="time", **SMALL).steps < 10_000
    assert is_over("steps") and is_over("time")


def test_time_that_ends_before_learning_starts_is_reported():
    with pytest.warns(UserWarning, match="the policy stays untrained"):
        train("dqn", minutes=0.1, **SMALL)
