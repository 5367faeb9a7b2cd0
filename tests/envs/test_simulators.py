"""Environments in subprocesses, and a simulator that can exist only once."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from parl_agents import evaluate, train
from parl_agents.envs.factory import EnvFactory
from parl_agents.errors import EnvCrash
from parl_agents.storage import checkpoint
from tests import toys
from tests.support import LEARNER, ROOT, TINY, assert_same_arrays, log_rows, start, tiny_run, wait_until
from tests.toys import problems

pytestmark = pytest.mark.usefixtures("no_curve")
SPAWNED = """
import multiprocessing, gymnasium
from parl_agents.envs.factory import EnvFactory
if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    gymnasium.register("Here-v0", lambda: gymnasium.make("Acrobot-v1"))
    first = [EnvFactory("Here-v0", workers=n).make(3, training=True) for n in (0, 2)]
    seen = [pool.reset([4, 5, 6])["obs"].tolist() for pool in first]
    first[1].close()
    assert seen[0] == seen[1]
"""


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [("pg", problems.Trader, {}), ("ppo", problems.GatedPanel, {"mask": True}), ("dqn", "Acrobot-v1", {})],
)
@pytest.mark.thorough
def test_workers_change_nothing_and_a_resume_may_have_another_number(workdir, algo, env, settings):
    settings |= {"num_envs": 3, "max_episode_steps": 17}
    tiny_run(algo, "alone", env, steps=300, **settings)
    tiny_run(algo, "shared", env, steps=130, workers=2, **settings)
    train(env=env, resume="shared", steps=300, workers=3, quiet=True, device="cpu")
    assert_same_arrays("alone/last.safetensors", "shared/last.safetensors")
    assert log_rows("alone") == log_rows("shared")
    assert evaluate("alone", env, episodes=7, workers=2) == evaluate("alone", env, episodes=7)
    assert multiprocessing.active_children() == []


def test_workers_can_be_spawned(workdir):
    Path("script.py").write_text(SPAWNED)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("fault", "kind", "message"), [("raise", EnvCrash, "in worker 0 raised"), ("obs", ValueError, "NaN")]
)
def test_a_fault_in_a_worker_is_reported(workdir, fault, kind, message):
    class Later(toys.Match):
        def step(self, action):
            obs, *rest = super().step(action)
            if multiprocessing.parent_process() and fault == "raise":
                raise KeyError("the motor overheated")
            return obs * float("nan") if multiprocessing.parent_process() else obs, *rest

    with pytest.raises(kind, match=message) as caught:
        tiny_run("ppo", "run", Later, workers=2)
    assert fault == "obs" or "the motor overheated" in str(caught.value.__cause__)
    assert multiprocessing.active_children() == []


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("event", ["worker killed", "run killed", "group terminated"])
@pytest.mark.thorough
def test_no_worker_is_left_behind(workdir, event):
    words = [
        "--env",
        "tests.toys.problems:Tracked",
        "--workers",
        2,
        "--episodes",
        10**7,
        "--eval-every",
        10**7,
    ]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    process = start("train.py", *words, "--output", "run", env=environment, start_new_session=True)
    try:
        wait_until(lambda: len(list(Path().glob("*.pid"))) == 3, process)
        workers = [
            psutil.Process(int(path.stem)) for path in Path().glob("*.pid") if int(path.stem) != process.pid
        ]
        if event == "group terminated":
            os.killpg(process.pid, signal.SIGTERM)
        else:
            (workers[0] if event == "worker killed" else process).kill()
        out, err = process.communicate(timeout=30)
    finally:
        process.kill()
    _, alive = psutil.wait_procs(workers, timeout=0.1)
    assert [worker for worker in alive if worker.status() != psutil.STATUS_ZOMBIE] == []
    if event == "worker killed":
        assert f"(process {workers[0].pid}," in err and "killed by SIGKILL" in err and "To resume" in err
    elif event == "group terminated":
        assert (process.returncode, out) == (143, "Stopped and saved in run\n")


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.thorough
def test_workers_finish_a_long_update_after_a_schedulers_sigterm(workdir):
    words = ["--algo", "ppo", "--env", "tests.toys.problems:Lengthy", "--workers", 1, "--num-envs", 1]
    words += ["--rollout-steps", 64, "--output", "run"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    process = start("train.py", *words, env=environment, start_new_session=True)
    try:
        wait_until(Path("slowed").exists, process)
        os.killpg(process.pid, signal.SIGTERM)
        out, err = process.communicate(timeout=60)
    finally:
        process.kill()
    assert (process.returncode, out) == (143, "Stopped and saved in run\n"), err
    progress = checkpoint.read("run/last.safetensors")["progress"]
    assert (progress["steps"], progress["env_errors"]) == (64, 0)


def terminate_own_process(env):
    """End a subprocess as a simulator's `close` would, and return how it ended."""
    has_started = multiprocessing.Event()
    helper = multiprocessing.Process(target=lambda: (has_started.set(), time.sleep(60)))
    helper.start()
    has_started.wait()
    helper.terminate()
    helper.join(5)
    status = helper.exitcode
    helper.kill()
    return status


@pytest.mark.skipif(multiprocessing.get_all_start_methods()[0] != "fork", reason="needs fork")
def test_a_simulator_in_a_worker_can_terminate_its_own_processes():
    with closing(EnvFactory(toys.Match, workers=1).make(1, training=True)) as envs:
        assert envs.call(terminate_own_process) == [-signal.SIGTERM]


@pytest.mark.parametrize("algo", TINY)
@pytest.mark.thorough
def test_one_environment_trains_evaluates_and_resumes_as_separate_ones_do(workdir, algo):
    settings = {"pg": {"num_envs": 1}, "dqn": {"num_envs": 1, "train_every": 18}}.get(
        algo, {"num_envs": 1, "rollout_steps": 19}
    )
    tiny_run(algo, "separate", toys.Match, steps=300, eval_every=30, **settings)
    tiny_run(algo, "single", problems.Licensed, steps=130, eval_every=30, single_env=True, **settings)
    train(algo, problems.Licensed, resume="single", steps=300, quiet=True, device="cpu")
    assert_same_arrays("separate/last.safetensors", "single/last.safetensors")
    assert log_rows("separate") == log_rows("single")
    assert (
        evaluate("single", problems.Licensed, algo=algo).returns
        == evaluate("single", toys.Match, algo=algo).returns
    )
    assert problems.Licensed.alive == []


def test_policy_gradient_plays_its_episodes_one_after_another(workdir):
    result = train("pg", problems.Licensed, single_env=True, quiet=True, **LEARNER["pg"])
    assert (log_rows(result.output)[0]["episodes"], result.score) == ("16", 5)


@pytest.mark.thorough
def test_held_out_arguments_take_turns_with_the_one_environment(command):
    words = [
        "--algo",
        "ppo",
        "--env",
        "tests.toys.problems:Licensed",
        "--single-env",
        "--eval-env-arg",
        "pay=100",
    ]
    result = command("train", *words, "--steps", 4096, "--eval-every", 1, "--epochs", 1, "--output", "run")
    assert "For this environment: num_envs=1 rollout_steps=1024" in result.err
    assert all(float(row["train_return"]) <= 5 < float(row["eval_mean"]) for row in log_rows("run"))


def test_an_object_is_used_as_it_is_and_left_open(workdir):
    with problems.Licensed() as env:
        tiny_run("pg", "run", env, single_env=True)
        assert len(evaluate("run", env, episodes=3).returns) == 3
        assert problems.Licensed.alive == [env]


def test_a_second_copy_that_fails_points_to_the_flag(workdir):
    with pytest.raises(EnvCrash, match="add --single-env"):
        tiny_run("ppo", "run", problems.Licensed)
    assert problems.Licensed.alive == []


@pytest.mark.parametrize("more", [{"workers": 2}, {"actors": 2}, {"num_envs": 2}])
def test_what_needs_several_environments_is_refused(workdir, more):
    with pytest.raises(ValueError, match="--single-env"):
        train("ppo", problems.Licensed, single_env=True, quiet=True, **more)
    assert (os.listdir(), problems.Licensed.alive) == ([], [])
