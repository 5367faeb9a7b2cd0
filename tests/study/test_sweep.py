import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from parl_agents import train
from parl_agents.runtime.cluster import connect
from parl_agents.storage import checkpoint
from parl_agents.study import grid
from tests.support import ROOT, assert_same_arrays, log_rows, wait_until

SMALL = ["--preset", "none", "--num-envs", 2, "--episodes", 4, "--eval-episodes", 1, "--jobs", 2]
PICKY = """
from my_toys import Match
class Picky(Match):
    def __init__(self, size):
        print("a simulator that talks")
        assert size < 3, "too large"
"""


@pytest.fixture
def my_toys(workdir):
    shutil.copy(ROOT / "tests" / "toys" / "__init__.py", "my_toys.py")
    Path("picky.py").write_text(PICKY)


@pytest.mark.thorough
def test_each_run_equals_the_same_run_made_alone_and_none_is_repeated(command):
    words = ["sweep", *SMALL, "--seeds", 1, "--seed", 4, "--vary", "hidden=[8,4],[6]", "--json"]
    first = command(*words).json
    folder = Path(first["output"])
    assert [Path(run["output"]).name for run in first["runs"]] == ["hidden=8x4,seed=4", "hidden=6,seed=4"]
    settings = {"preset": "none", "num_envs": 2, "episodes": 4, "eval_episodes": 1}
    train(hidden=[8, 4], seed=4, output="alone", quiet=True, **settings)
    assert_same_arrays("alone/last.safetensors", folder / "hidden=8x4,seed=4/last.safetensors")
    assert log_rows("alone") == log_rows(folder / "hidden=8x4,seed=4")

    written = {path: path.stat().st_mtime_ns for path in folder.glob("*/*")}
    assert command(*words).json == first
    assert {path: path.stat().st_mtime_ns for path in folder.glob("*/*")} == written
    assert len(command("compare", folder, "--episodes", 1, "--json").json["groups"]) == 2
    changed = command(*words, "--gamma", 0.5, "--output", folder)
    assert (changed.status, "was begun without --gamma" in changed.err) == (2, True)


def test_a_failed_run_does_not_stop_the_rest(command, my_toys):
    words = ["--env", "picky:Picky", "--vary", "env-arg.size=5,1", "--seeds", 1, "--output", "out"]
    result = command("sweep", *SMALL, *words)
    assert result.status == 1
    assert "1 of 2 runs finished" in result.out
    assert "too large" in result.out and "too large" in Path("out/env_args.size=5,seed=0.log").read_text()
    assert checkpoint.read("out/env_args.size=1,seed=0/best.safetensors")["config"]["env_args"] == {"size": 1}


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)], ids=["ctrl-c", "kill"]
)
@pytest.mark.thorough
def test_the_same_command_continues_a_stopped_sweep(command, my_toys, stop):
    words = ["sweep", *SMALL, "--env", "my_toys:SlowMatch", "--episodes", 30, "--seeds", 1, "--output", "out"]
    program = [sys.executable, "-m", "parl_agents", *map(str, words)]
    process = subprocess.Popen(program, env=os.environ | {"PYTHONPATH": str(ROOT)}, stderr=subprocess.PIPE)
    wait_until(Path("out/seed=0/settings.yaml").exists, process)
    workers = psutil.Process(process.pid).children()
    process.send_signal(stop)
    process.communicate()
    assert process.returncode == (130 if stop == signal.SIGINT else -9)
    if stop == signal.SIGKILL:
        workers[0].kill()
    assert checkpoint.read("out/seed=0/last.safetensors")["progress"]["episodes"] < 30

    assert command(*words).status == 0
    train(config="out/seed=0", env="my_toys:SlowMatch", output="alone", quiet=True)
    assert_same_arrays("alone/last.safetensors", "out/seed=0/last.safetensors")
    assert log_rows("alone") == log_rows("out/seed=0")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--seeds", "1e9"], "the limit is 1,000"),
        (["--seeds", 400, "--vary", "lr=1,2,3"], "this sweep has 1,200 runs"),
        (["--vary", "gama=0.9,0.99"], "did you mean gamma"),
        (["--vary", "lr=0.1,-1"], "--lr must be a finite number above 0"),
        (["--vary", "lr=0.1,1e-1"], "has a value twice"),
        (["--vary", "lr=1e-4..1e-2"], "add --trials"),
        (["--vary", "lr"], "--vary takes NAME=A,B"),
        (["--vary", "lr=1,2", "--lr", 1], "both varied and set"),
        (["--vary", "algo=pg,dqn", "--vary", "n_step=1,2"], "n_step is not a setting of pg"),
        (["--vary", "env-arg.map=big,Big"], "would share the folder"),
        (["--trials", 4], "needs something to search"),
        (["--output", "."], "already holds files"),
    ],
)
def test_a_faulty_sweep_is_refused_before_any_run(command, words, message):
    Path("notes.txt").touch()
    result = command("sweep", *words)
    assert (result.status, message in result.err) == (2, True), result.err
    assert os.listdir() == ["notes.txt"]


def test_values_that_look_alike_get_folders_of_their_own():
    values = ["a/b", "a:b", "../b", "1", 1, 1.0, "x" * 99, "x" * 100, [1, 2], "1x2"]
    names = [grid.folder_name({"env_args.k": value, "seed": 0}) for value in values]
    assert len({name.lower() for name in names}) == len(values)
    assert not any("/" in name for name in names)


@pytest.mark.slow
def test_whole_runs_are_placed_on_ray_and_come_back(command, my_toys):
    pytest.importorskip("ray")
    with ExitStack() as cleanup:
        address = connect(2, None, cleanup).get_runtime_context().gcs_address
        words = ["--env", "my_toys:Match", "--seeds", 2, "--ray-address", address, "--output", "out"]
        result = command("sweep", *SMALL, *words)
    assert result.status == 0, result.err
    assert "actors" not in Path("out/seed=1/settings.yaml").read_text()
    train(config="out/seed=1", env="my_toys:Match", output="alone", quiet=True)
    assert_same_arrays("alone/last.safetensors", "out/seed=1/last.safetensors")
    assert json.loads(Path("out/sweep.json").read_text())["format_version"] == 1
