"""On a real Ray, which looks up outside hosts: run these in a network namespace, as .ci/run does."""

import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
import pytest

from parl_agents import evaluate, load_agent, train
from parl_agents.runtime import remote
from parl_agents.runtime.cluster import connect
from parl_agents.storage import checkpoint
from tests import toys
from tests.plugins import Counting
from tests.support import A2C, LEARNER, ROOT, log_rows, start, tiny_run, wait_until
from tests.toys import problems, simulators

SLOW_RUN = ["--env", "my_toys:SlowMatch", "--num-envs", 4, "--wrap", "ObsNorm", "--eval-episodes", 1]


@pytest.fixture
def pids(workdir, monkeypatch):
    """The user's module lies in the current folder. Returns the ids of the processes that stepped it."""
    pytest.importorskip("ray")
    shutil.copy(ROOT / "tests" / "toys" / "__init__.py", "my_toys.py")
    Path("pids").mkdir()
    monkeypatch.setenv("TOY_PIDS", str(workdir / "pids"))
    return lambda: {int(path.name) for path in Path("pids").iterdir()}


def rows():
    return len(log_rows("run")) if Path("run/metrics.csv").exists() else 0


def wait_for_rows(count, process):
    goal = rows() + count
    wait_until(lambda: rows() >= goal, process, seconds=300)  # Ray takes a minute to give up on a node


def assert_all_end(processes, seconds):
    _, alive = psutil.wait_procs(processes, timeout=seconds)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_an_unreachable_address_is_named_and_leaves_no_folder(command):
    pytest.importorskip("ray")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = command("train", "--ray-address", f"127.0.0.1:{unused.getsockname()[1]}")
    assert (result.status, "cannot join a Ray cluster at 127.0.0.1" in result.err, os.listdir()) == (
        2,
        True,
        [],
    )


@pytest.mark.slow
def test_a_killed_worker_is_replaced_and_ctrl_c_leaves_nothing_running(pids):
    process = start("train.py", *SLOW_RUN, "--actors", 2, "--output", "run", start_new_session=True)
    try:
        wait_for_rows(2, process)
        workers = pids() - {process.pid}
        assert len(workers) == 2
        os.kill(min(workers), signal.SIGKILL)
        wait_until(lambda: len(pids() - {process.pid}) == 3, process)
        wait_for_rows(2, process)
        family = psutil.Process(process.pid).children(recursive=True)
        listening = [
            c.laddr.ip for p in family if p.is_running() for c in p.net_connections() if c.status == "LISTEN"
        ]
        assert listening
        assert set(listening) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    finally:
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        _, err = process.communicate()
    assert process.returncode == 130, err
    assert_all_end(family, seconds=10)

    state = checkpoint.read("run/last.safetensors")
    assert all(int(row["steps"]) == 5 * int(row["episodes"]) for row in log_rows("run"))
    assert state["encoder"]["statistics"]["obs"]["count"] == state["progress"]["steps"]


@pytest.mark.thorough
def test_masks_memory_arguments_and_scaling_reach_remote_actors(workdir):
    ray = pytest.importorskip("ray")
    settings = {"actors": 1, "hidden": 32, "gamma": 0.5, "quiet": True}
    with ExitStack() as cleanup:
        connect(1, None, cleanup)  # one Ray for all the runs
        units = {"gain": 300, "shift": 5000, "pay": 1e-4}
        scaled = train("dqn", problems.Tuned, env_args=units, **settings, **LEARNER["dqn"])
        more = {"mask": True, "recurrent": True, "sequence_steps": 8, "workers": 2}
        masked = train("ppo", problems.GatedPanel, **more, **settings, **LEARNER["ppo"])
        drifting = tiny_run("sac", "drifting", "Pendulum-v1", actors=1, persistence=0.5)
    assert not ray.is_initialized()
    assert drifting.steps == 200
    assert scaled.score == pytest.approx(5e-4)
    assert load_agent(scaled.output).encoder.statistics["auto"].count > 600
    assert masked.score > 4


@pytest.mark.slow
def test_after_the_learner_is_killed_it_resumes_with_other_actors(pids):
    settings = ["--algo", "dqn", "--learning-starts", 32, "--log-every", 16, "--eval-every", 64]
    process = start("train.py", *SLOW_RUN, *settings, "--actors", 2, "--output", "run")
    wait_for_rows(20, process)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.communicate()

    saved = checkpoint.read("run/last.safetensors")["progress"]["steps"]
    assert saved > 0
    for actors, total in [(3, saved + 320), (None, saved + 640)]:
        assert (
            train(resume="run", env="my_toys:SlowMatch", actors=actors, steps=total, quiet=True).steps
            == total
        )
    assert [int(row["steps"]) for row in log_rows("run")] == list(range(16, saved + 641, 16))
    assert_all_end(family, seconds=120)  # two of Ray's helpers try to reach the dead cluster for a minute


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["pg", "ppo", A2C])
def test_remote_actors_solve_cartpole(workdir, algo):
    pytest.importorskip("ray")
    result = train(algo, actors=2, quiet=True)
    assert result.solved
    assert evaluate(result.output, algo=algo).mean >= 475


@pytest.mark.slow
def test_a_run_outlives_one_of_two_nodes(pids, monkeypatch, tmp_path_factory):
    if sys.platform != "linux" or os.geteuid() or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("needs root, in a network namespace of its own: unshare -n")
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    monkeypatch.setenv("RAY_worker_niceness", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ray = [str(Path(sys.executable).with_name("ray")), "start", "--block", "--num-cpus=2"]
    ray += ["--object-store-memory=200000000"]
    quiet = {
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
        "cwd": tmp_path_factory.mktemp("node"),
    }
    started = [subprocess.Popen(["unshare", "-n", "sleep", "600"])]
    inside = ["nsenter", "-n", "-t", str(started[0].pid)]

    def ip(words, where=()):
        subprocess.run([*where, "ip", *words.split()], check=True)

    def namespace(pid):
        return os.readlink(f"/proc/{pid}/ns/net")

    def nodes():
        return sum(
            child.name() == "raylet" for node in started for child in psutil.Process(node.pid).children()
        )

    try:
        wait_until(lambda: namespace(started[0].pid) != namespace("self"), started[0])
        ip(f"link add near type veth peer name far netns {started[0].pid}")
        for link, host, where in [("near", 1, ()), ("far", 2, inside)]:
            for words in (f"addr add 10.77.0.{host}/24 dev {link}", f"link set {link} up", "link set lo up"):
                ip(words, where)
        head = ["--head", "--node-ip-address=10.77.0.1", "--port=6379", "--include-dashboard=false"]
        started.append(subprocess.Popen([*ray, *head], **quiet))
        wait_until(lambda: nodes() == 1, started[-1])
        far = ["--address=10.77.0.1:6379", "--node-ip-address=10.77.0.2"]
        started.append(subprocess.Popen([*inside, *ray, *far], **quiet))
        wait_until(lambda: nodes() == 2, started[-1])

        run = start(
            "train.py", *SLOW_RUN, "--actors", 4, "--ray-address", "10.77.0.1:6379", "--output", "run"
        )
        started.append(run)
        wait_for_rows(3, run)
        assert {namespace(pid) for pid in pids()} == {namespace("self"), namespace(started[0].pid)}
        ip("link set far down", inside)  # the node falls silent, as when its cable is pulled
        wait_for_rows(5, run)
        run.terminate()
        assert "died and is being replaced" in run.communicate()[1]
        assert all(int(row["steps"]) == 5 * int(row["episodes"]) for row in log_rows("run"))
    finally:
        roots = [psutil.Process(process.pid) for process in started if process.poll() is None]
        for process in [member for root in roots for member in [root, *root.children(recursive=True)]]:
            process.kill()


@pytest.mark.thorough
def test_an_outside_algorithm_plays_remotely_with_all_that_it_holds(workdir, no_curve):
    pytest.importorskip("ray")
    train(Counting, toys.Counter, actors=2, num_envs=2, steps=18, output="run", quiet=True)
    rows = log_rows("run")
    # Each round of three steps adds 1 to `rounds` in the learner, and 3 to `calls` in each actor.
    assert [row["seen_rounds"] for row in rows] == ["0.0", "1.0", "2.0"]
    assert [row["distinct"] for row in rows] == ["6.0"] * 3
    assert len({row["first"] for row in rows}) == 3
    assert load_agent("run/last.safetensors", algo=Counting).agent.calls == 9


@pytest.mark.parametrize(
    ("env", "allowed_errors"),
    [(simulators.copies_of(simulators.Countdown, simulators.MODES[0]), 0), (simulators.Unreliable, 500)],
)
@pytest.mark.slow
def test_vector_and_unreliable_simulators_play_remotely_and_take_an_attribute(workdir, env, allowed_errors):
    pytest.importorskip("ray")

    def raise_the_pay(row, agent, envs):
        envs.set_attr("pay", 3.0)

    tiny_run("ppo", "run", env, actors=2, steps=400, max_env_errors=allowed_errors, callbacks=raise_the_pay)
    rows = log_rows("run")
    assert float(rows[0]["train_return"]) == float(rows[0]["episode_length"])
    assert float(rows[-1]["train_return"]) == pytest.approx(3 * float(rows[-1]["episode_length"]))
    assert bool(rows[-1].get("env_errors")) == bool(allowed_errors)


def test_pictures_travel_once_and_arrive_unchanged():
    frames = np.random.default_rng(0).integers(256, size=(104, 84, 84)).astype(np.float32) / 255
    stacks = np.stack([frames[time : time + 4] for time in range(101)])[:, None]
    rollout = {"obs": stacks[:-1], "next_obs": stacks[1:], "reward": np.zeros((100, 1))}
    sent = pickle.dumps(remote._packed(rollout, (4, 84, 84)))
    assert len(sent) < 100 * 8000
    np.testing.assert_equal(remote._unpacked(*pickle.loads(sent)), rollout)
