"""Runs among closed pipes, hung simulators, damaged files and vanishing folders."""

import os
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest

from parl_agents import evaluate, train
from parl_agents.storage import checkpoint
from tests import toys
from tests.support import ROOT, assert_same_arrays, log_rows, start, tiny_run, wait_until

pytestmark = pytest.mark.usefixtures("no_curve")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
SIMULATORS = """
import ctypes, pathlib, time
from tests.toys import Match

class Chatty(Match):
    def step(self, action):
        print("step", flush=True)
        return super().step(action)

class Hung(Match):
    def step(self, action):
        if not pathlib.Path(f"run {type(self).__name__}").exists():  # the first look at it
            return super().step(action)
        pathlib.Path(type(self).__name__).touch()
        self.wait()

class InPython(Hung):
    def wait(self):
        time.sleep(600)

class InC(Hung):
    def wait(self):  # holds the interpreter's lock, and no signal ends it
        lock = ctypes.create_string_buffer(128)
        [ctypes.PyDLL(None).pthread_mutex_lock(lock) for _ in range(2)]
"""


def simulate(name, folder):
    words = ["--env", f"simulators:{name}", "--num-envs", 2, "--episodes", 10**9, "--eval-every", 10**9]
    Path("simulators.py").exists() or Path("simulators.py").write_text(SIMULATORS)
    return start("train.py", *words, "--output", folder, env={**os.environ, "PYTHONPATH": str(ROOT)})


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
@pytest.mark.thorough
def test_a_signal_saves_though_the_output_pipe_has_closed(workdir, name):
    process = simulate("Chatty", "run")
    wait_until(lambda: Path("run/metrics.csv").exists() and len(log_rows("run")) > 3, process)
    process.stdout.close(), process.stderr.close()
    process.send_signal(getattr(signal, name))
    assert process.wait(60) == 128 + getattr(signal, name)
    assert checkpoint.read("run/last.safetensors")["progress"]["rows"] == len(log_rows("run")) > 3


@posix_only
@pytest.mark.slow
def test_sigterm_ends_a_run_whose_environment_hangs(workdir):
    processes = {name: simulate(name, f"run {name}") for name in ("InPython", "InC")}
    try:
        family = []
        for name, process in processes.items():
            wait_until(Path(name).exists, process)
            time.sleep(0.1)
            family += psutil.Process(process.pid).children()
            process.terminate()
        assert "does not answer" in processes["InPython"].communicate(timeout=60)[1]
        assert [process.wait(60) for process in processes.values()] == [143, -signal.SIGKILL]
    finally:
        for process in processes.values():
            process.kill()
    alive = psutil.wait_procs(family, timeout=3)[1]
    assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
    assert all(checkpoint.read(f"run {name}/last.safetensors") for name in processes)


@posix_only
def test_a_run_writes_only_into_the_folder_that_it_locked(workdir):
    def files():
        return {path: path.read_bytes() for path in Path("run").iterdir()}

    newer = {}

    def replace_folder(row, agent):
        shutil.rmtree("run")
        tiny_run("pg", "run", seed=1)
        newer.update(files())

    with pytest.raises(ValueError, match="moved or deleted"):
        tiny_run("pg", "run", callbacks=[replace_folder])
    assert files() == newer


def test_a_change_of_the_current_folder_does_not_move_the_run(workdir):
    Path("elsewhere").mkdir()
    tiny_run("pg", "run", callbacks=[lambda row, agent: os.chdir(workdir / "elsewhere")])
    assert (os.listdir(), evaluate(workdir / "run", episodes=1).mean > 0) == ([], True)


@pytest.mark.parametrize("steps", [200, 400], ids=["complete", "extended"])
@pytest.mark.thorough
def test_a_damaged_best_does_not_block_resuming(workdir, steps):
    tiny_run("pg", "straight", toys.Match, steps=steps)
    tiny_run("pg", "run", toys.Match)
    damaged = Path("run/best.safetensors").read_bytes()[:-1]
    Path("run/best.safetensors").write_bytes(damaged)
    with pytest.raises(ValueError, match=r"best\.safetensors is damaged.*last\.safetensors"):
        evaluate("run", toys.Match)
    with pytest.warns(UserWarning, match="is damaged"):
        assert train(resume="run", env=toys.Match, steps=steps, quiet=True, device="cpu").score > 0
    assert_same_arrays("run/last.safetensors", "straight/last.safetensors")
    assert Path("run/best-damaged.safetensors").read_bytes() == damaged
    assert evaluate("run", toys.Match).mean > 0
