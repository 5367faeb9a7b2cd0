"""Simulators that raise, hang or die."""

import multiprocessing
import os
import threading
import time

import numpy as np
import pytest

from parl_agents import evaluate, train
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.vector.failures import ErrorBudget, Guard, reporting_hangs
from parl_agents.errors import EnvCrash
from parl_agents.runtime import Actor
from tests.support import A2C, assert_same_arrays, log_rows, tiny_run
from tests.toys.simulators import MODES, Countdown, Unreliable, assert_true_experience, copies_of, failures

pytestmark = [
    pytest.mark.usefixtures("workdir", "no_curve"),
    pytest.mark.filterwarnings("ignore:an episode is lost"),
]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals")


def left(obs):
    return np.zeros(len(obs), np.int64)


@pytest.mark.parametrize("with_valid", [False, True])
@pytest.mark.parametrize(
    ("env", "options"),
    [(Unreliable, {}), (Unreliable, {"args": {"fault": "nan"}}), (Unreliable, {"workers": 2}),
     pytest.param(Unreliable, {"args": {"fault": "die"}, "workers": 2}, marks=posix),
     *((copies_of(Unreliable, mode), {}) for mode in MODES)],
)  # fmt: skip
@pytest.mark.thorough
def test_nothing_false_is_handed_out(env, options, with_valid):
    factory = EnvFactory(env, errors=ErrorBudget(1000), **options)
    actor = Actor(factory, left, num_envs=4, seed=0, with_valid=with_valid)
    try:
        for _ in range(8):
            assert_true_experience(actor.collect(9))
        episodes = actor.play_episodes()
    finally:
        actor.close()
    assert episodes["live"].sum(0).tolist() == episodes["obs"][0, :, 1].tolist()
    assert len(factory.errors.spent) == failures() > 3


@pytest.mark.parametrize("algo", ["pg", "ppo", "dqn", A2C])
@pytest.mark.parametrize("more", [{}, {"workers": 2}, {"single_env": True, "num_envs": 1}], ids=str)
@pytest.mark.thorough
def test_a_run_goes_on_and_its_log_counts_the_errors(algo, more):
    tiny_run(algo, "run", Unreliable, max_env_errors=500, **more)
    last = log_rows("run")[-1]
    assert 0 < int(last["env_errors"]) <= failures()
    assert all(row["train_return"] == row["episode_length"] for row in log_rows("run"))


def test_a_lost_episode_is_replaced_and_not_scored():
    played = evaluate(lambda obs: 0, Unreliable, env_args={"fault": "nan"}, episodes=60, max_env_errors=100)
    assert played.returns == played.lengths == [info["length"] for info in played.infos]
    assert (len(played.returns), played.env_errors) == (60, failures())


@pytest.mark.parametrize("workers", [0, 2])
def test_one_error_too_many_ends_the_run(workers):
    with pytest.raises(EnvCrash, match="after the 12 errors that --max-env-errors allows"):
        tiny_run("ppo", "run", Unreliable, max_env_errors=12, steps=10_000, workers=workers)
    assert multiprocessing.active_children() == []


@posix
@pytest.mark.parametrize(("fault", "single_env"), [("hang", False), ("hang", True), ("hang in C", False)])
@pytest.mark.thorough
def test_a_step_past_the_timeout_is_an_error(fault, single_env):
    options = {"env_args": {"fault": fault, "odds": 25}, "step_timeout": 0.5, "single_env": single_env}
    played = evaluate(lambda obs: 0, Unreliable, episodes=12, max_env_errors=9, **options)
    assert played.returns == played.lengths and len(played.returns) == 12
    assert played.env_errors == failures() > 0
    with pytest.raises(EnvCrash) as caught:
        evaluate(lambda obs: 0, Unreliable, episodes=12, **options)
    assert "--step-timeout" in f"{caught.value} {caught.value.__cause__}"


def test_a_hang_is_reported_while_it_lasts(monkeypatch, capsys):
    class Stuck(Countdown):
        said = ""

        def step(self, action):
            deadline = time.monotonic() + 30
            while "has not returned" not in Stuck.said and time.monotonic() < deadline:
                time.sleep(0.02)
                Stuck.said += capsys.readouterr().err
            return super().step(action)

    monkeypatch.setattr("parl_agents.envs.vector.failures.FIRST_REPORT_SECONDS", 0.1)
    evaluate(lambda obs: 0, Stuck, episodes=1)
    assert "The environment's step() has not returned for 0.1 s" in Stuck.said


def test_watching_for_hangs_keeps_no_object_of_a_call_alive(monkeypatch):
    """It would be freed later and on another thread, which ends the process if Ray is shutting down."""
    freed_by = []

    class Handle:
        def __del__(self):
            freed_by.append(threading.current_thread())

    def step():
        handle = Handle()
        time.sleep(0.25)
        return id(handle)

    monkeypatch.setattr("parl_agents.envs.vector.failures.FIRST_REPORT_SECONDS", 1)
    with reporting_hangs():
        Guard()("step()", step)
        assert freed_by == [threading.current_thread()]


def test_many_short_calls_are_not_reported_as_one_hang(monkeypatch, capsys):
    monkeypatch.setattr("parl_agents.envs.vector.failures.FIRST_REPORT_SECONDS", 0.3)
    with reporting_hangs():
        for _ in range(50):
            Guard()("step()", time.sleep, 0.01)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("algo", "where"), [("pg", "env"), ("ppo", "env"), ("dqn", "env"), ("ppo", "eval_env")]
)
@pytest.mark.thorough
def test_by_default_the_run_stops_and_resumes_get_past_the_failures(algo, where):
    odds = 300 if where == "env" else 80

    class Rarely(Unreliable):
        """Only in the run's own episodes, and not in the first look at it."""

        def reset(self, *, seed=None, options=None):
            self.odds = self.odds if seed is None else odds if seed >= 1_000_000 else 10**9
            return super().reset(seed=seed)

    envs = {"env": Countdown} | {where: Rarely}
    stops = 0
    with pytest.raises(EnvCrash):
        tiny_run(algo, "run", steps=1500, eval_episodes=20 if where == "eval_env" else 1, **envs)
    for stops in range(1, 100):  # noqa: B007
        try:
            assert train(resume="run", quiet=True, **envs).steps >= 1500
            break
        except EnvCrash:
            continue
    assert stops < 99


def raise_the_pay(row, agent, envs):
    if row["steps"] >= 100:
        envs.set_attr("pay", 3.0)


@pytest.mark.parametrize(
    ("env", "more"),
    [(Countdown, {}), (Countdown, {"workers": 2}), (Countdown, {"single_env": True, "num_envs": 1}),
     (copies_of(Countdown, MODES[0]), {}), (Unreliable, {"max_env_errors": 500})],
)  # fmt: skip
@pytest.mark.thorough
def test_a_callback_sets_an_attribute_of_every_training_copy_and_a_resume_keeps_it(env, more):
    tiny_run("pg", "run", env, callbacks=raise_the_pay, **more)
    train(env=env, resume="run", steps=300, quiet=True)
    rows = log_rows("run")
    pays = [round(float(row["train_return"]) / float(row["episode_length"]), 6) for row in rows]
    assert pays == [1 + 2 * (int(before["steps"]) >= 100) for before in [{"steps": 0}, *rows[:-1]]]
    assert all(row["eval_mean"] == row["eval_info/length"] for row in rows if row["eval_mean"])


def test_a_run_that_survives_errors_still_resumes_exactly():
    tiny_run("ppo", "straight", Unreliable, steps=300, max_env_errors=500)
    tiny_run("ppo", "stopped", Unreliable, steps=130, max_env_errors=500)
    train(env=Unreliable, resume="stopped", steps=300, quiet=True, device="cpu")
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")


@pytest.mark.thorough
def test_after_an_outage_in_an_evaluation_the_run_ends_as_an_unbroken_one():
    outage = []

    class Connected(Countdown):
        def step(self, action):
            if outage:
                raise ConnectionError
            return super().step(action)

    def begin_outage(row, agent):
        outage.append(True)

    settings = {"env": Countdown, "eval_env": Connected}
    whole = tiny_run("ppo", "whole", steps=300, eval_episodes=30, **settings)
    with pytest.raises(EnvCrash):
        tiny_run("ppo", "broken", steps=300, eval_episodes=30, callbacks=begin_outage, **settings)
    outage.clear()
    assert train(resume="broken", quiet=True, **settings).score == whole.score
    assert_same_arrays("whole/best.safetensors", "broken/best.safetensors")
