"""A saved policy meets a changed environment."""

import os
import warnings

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from parl_agents import evaluate, load_agent, train
from parl_agents.storage import checkpoint
from tests import toys
from tests.support import LEARNER, tiny_run
from tests.toys import problems

pytestmark = pytest.mark.usefixtures("no_curve")


def learned(algo, env=problems.Tuned, **settings):
    return train(algo, env, output="run", hidden=32, gamma=0.5, quiet=True, **LEARNER[algo] | settings)


@pytest.mark.parametrize("by_argument", [True, False])
@pytest.mark.thorough
def test_changed_rewards_are_judged_afresh_and_old_replay_is_left_behind(workdir, by_argument):
    assert learned("dqn", env_args={"pay": 1e4} if by_argument else None).score >= 5
    changed = {"env": problems.Tuned, "env_args": {"pay": 0.5, "flip": True}}
    changed = changed if by_argument else {"env": lambda: problems.Tuned(pay=0.5, flip=True)}
    with pytest.warns(UserWarning, match="has changed.*scores 0 now"):
        result = train(resume="run", steps=1800, quiet=True, **changed)
    assert result.score == evaluate("run", changed["env"]).mean == 2.5
    assert checkpoint.read("run/last.safetensors")["parts"]["experience"]["stored"] < 1200
    assert evaluate("run/best-earlier.safetensors", toys.Match).mean == 5
    assert checkpoint.read("run/last-earlier.safetensors")["progress"]["steps"] < 700


class Jackpot(toys.Match):
    """Pays a prize for a perfect episode, which a few random steps do not show."""

    def __init__(self, prize=100):
        self.prize = prize

    def reset(self, **options):
        self.streak = 0
        return super().reset(**options)

    def earned(self, action):
        self.streak += super().earned(action)
        return super().earned(action) + self.prize * (self.streak == 5)


def test_a_finished_run_never_reports_the_old_score(workdir):
    assert learned("pg", Jackpot, target=100).solved
    before = {name: os.stat(f"run/{name}").st_mtime_ns for name in os.listdir("run") if name != ".lock"}
    assert train(env=Jackpot, resume="run", quiet=True).score == 105
    with pytest.warns(UserWarning, match="has changed.*scores 6 now"):
        result = train(env=lambda: Jackpot(1), resume="run", steps=1, quiet=True)
    assert (result.score, result.solved) == (6, False)
    assert before == {
        name: os.stat(f"run/{name}").st_mtime_ns for name in os.listdir("run") if name != ".lock"
    }


def test_another_evaluation_environment_is_no_change_of_the_environment(workdir):
    learned("dqn")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = train(env=problems.Tuned, resume="run", eval_env_args={"pay": 0.1}, steps=700, quiet=True)
    assert result.score == pytest.approx(0.5)
    assert checkpoint.read("run/last.safetensors")["parts"]["experience"]["stored"] > 600


@pytest.mark.filterwarnings("error")
@pytest.mark.thorough
def test_a_network_that_rounds_differently_is_no_change_of_the_environment(workdir):
    """As on another processor. A pendulum makes a large difference of a small one."""
    tiny_run("sac", "run", "Pendulum-v1")
    best = checkpoint.read("run/best.safetensors")
    best["agent"]["model"] = {name: 1.001 * weight for name, weight in best["agent"]["model"].items()}
    checkpoint.write("run/best.safetensors", best)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the last policy scores")
        train(resume="run", steps=240, quiet=True)
    assert checkpoint.read("run/last.safetensors")["parts"]["experience"]["stored"] > 200


def keyed(order):
    class Keyed(toys.Match):
        observation_space = Dict([(key, Box(0, 500, (1,))) for key in order])
        action_space = Dict([(key, Discrete(2)) for key in order])

        def show(self):
            return {"a": np.float32([500 * self.sign]), "b": np.float32([1 - self.sign])}

        def earned(self, action):
            return float((action["a"], action["b"]) == (self.sign, 1 - self.sign))

    return Keyed


def test_keys_in_another_order_are_matched_by_name(workdir):
    learned("ppo", keyed("ab"))
    assert evaluate("run", keyed("ba")).mean == 5
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        train(env=keyed("ba"), resume="run", steps=1700, quiet=True)
    assert evaluate("run/last.safetensors", keyed("ab")).mean == 5
    assert load_agent("run").predict({"b": np.zeros(1), "a": np.float32([500])}) == {"a": 1, "b": 0}


def dial(low, high):
    return type(
        "Dial", (toys.Match,), {"action_space": Box(low, high, (1,)), "earned": lambda self, a: float(a[0])}
    )


def test_other_bounds_clip_the_same_actions_or_are_refused(workdir):
    tiny_run("ppo", "run", dial(16, 26), lr=3e-4)  # so that every observation gets much the same action
    action = load_agent("run").predict(np.float32([1, 0]))[0]
    assert evaluate("run", dial(0, 100), episodes=1).mean == pytest.approx(5 * action, abs=3)
    with pytest.warns(UserWarning, match="are clipped to"):
        assert evaluate("run", dial(0, 17), episodes=1).mean == 5 * 17
    with pytest.raises(ValueError, match="does not fit"):
        evaluate("run", dial(-1, 1))
    with pytest.warns(UserWarning):
        assert train(env=dial(0, 17), resume="run", steps=300, quiet=True).score == 5 * 17


class Noisy(toys.Match):
    def __init__(self, port=0):
        self.port = port

    def earned(self, action):
        return super().earned(action) + np.random.random() * (self.rounds == 4 and self.port < 0)


@pytest.mark.filterwarnings("ignore:the same seed does not repeat", "ignore:something draws")
@pytest.mark.parametrize("ports", [(1, 2), (-1, -1)], ids=["a harmless argument", "chance"])
def test_what_is_no_change_keeps_the_replay(workdir, ports):
    tiny_run("dqn", "run", Noisy, env_args={"port": ports[0]})
    train(env=Noisy, resume="run", env_args={"port": ports[1]}, steps=240, quiet=True)
    assert checkpoint.read("run/last.safetensors")["parts"]["experience"]["stored"] > 200
    assert not os.path.exists("run/last-earlier.safetensors")
