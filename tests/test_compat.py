import json
import os
import re
import subprocess
import sys

import pytest

from benchmarks.common import sb3_python
from parl_agents import compat, extras
from tests.porting.support import plain_imports
from tests.support import ROOT

# The hardest place for PARL's import: a daemon, which may have no children, started by spawn.
IN_A_SPAWNED_DAEMON = """
import json, logging, multiprocessing, os, sys

def report(path):
    events = []

    def watch(event, arguments):
        outward = event.startswith(("socket.connect", "socket.send", "socket.getaddr", "socket.gethostby"))
        if outward or ("parl" in sys.modules and event.startswith(("socket.", "subprocess.", "os.fork"))):
            events.append(event)

    def surroundings():
        variables = os.environ["PARL_BACKEND"], os.environ["DEBUG"]
        return multiprocessing.Process, multiprocessing.Manager, logging.root.manager.disable, variables

    before = surroundings()
    sys.addaudithook(watch)
    from parl_agents.compat import parl

    found = {"events": events.copy(), "restored": surroundings() == before, "model": parl.Model.__module__}
    found["loaded"] = [name for name in ("torch", "scipy.signal", "parl.remote") if name in sys.modules]
    found["discounted"] = parl.utils.calc_discount_sum_rewards([1, 1], 0.5).tolist()
    from scipy.signal import convolve

    found["convolved"] = convolve([1, 2], [1, 1]).tolist()
    with open(path, "w") as file:
        json.dump(found, file)

if __name__ == "__main__":
    child = multiprocessing.get_context("spawn").Process(target=report, args=sys.argv[1:], daemon=True)
    child.start()
    child.join()
    sys.exit(child.exitcode)
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder, cwd = tmp_path_factory.mktemp("compat"), tmp_path_factory.mktemp("cwd")
    (folder / "main.py").write_text(IN_A_SPAWNED_DAEMON)
    (folder / "torch.py").write_text("")  # importable, so that a search for torch would load it
    command = [sys.executable, folder / "main.py", folder / "found.json"]
    env = os.environ | {"PARL_BACKEND": "torch", "DEBUG": "1"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads((folder / "found.json").read_text())
    return report | {"output": done.stdout + done.stderr, "files": os.listdir(cwd)}


@pytest.mark.thorough
def test_a_spawned_daemon_gets_the_paddle_backend_whatever_the_environment_says(found):
    assert found["model"] == "parl.core.paddle.model"


def test_the_import_prints_nothing_writes_nothing_and_opens_no_socket_or_process(found):
    assert (found["output"], found["files"], found["events"]) == ("", [], [])


def test_the_import_loads_nothing_heavy_and_puts_everything_back(found):
    assert found["loaded"] == [] and found["restored"]


def test_scipy_signal_works_afterwards_for_parl_and_for_the_user(found):
    assert (found["discounted"], found["convolved"]) == ([1.5, 1], [1, 3, 2])


@pytest.mark.parametrize("attempt", ["spawn", "remote", "no model"])
@pytest.mark.thorough
def test_it_works_after_a_plain_import_went_wrong(attempt):
    found = plain_imports()[attempt]
    assert found["mended"] and found["log handlers"] == 1


def test_the_module_that_a_plain_import_gave_is_mended_in_place():
    assert plain_imports()["no model"]["same module"]


def test_xparl_is_refused_with_the_alternative():
    from parl_agents.compat import parl

    for call in (parl.connect, parl.remote_class):
        with pytest.raises(NotImplementedError, match="--actors"):
            call()


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1], ids=["torch first", "compat first"])
def test_beside_real_torch(order):
    where = "import sysconfig; print(sysconfig.get_path('purelib'))"
    packages = subprocess.check_output([sb3_python(), "-c", where], text=True).strip()
    lines = [
        f"import sys; sys.path.append({packages!r})",
        *["import torch", "from parl_agents.compat import parl"][::order],
        "import paddle; print(parl.Model.__module__, int(torch.ones(2).sum()), int(paddle.ones([3]).sum()))",
    ]
    output = subprocess.check_output([sys.executable, "-c", "\n".join(lines)], text=True)
    assert output == "parl.core.paddle.model 2 3\n"


def test_the_declared_range_of_paddle_is_the_checked_one():
    declared = f'"paddlepaddle>=3.3,<={compat.PADDLE_VERSIONS[-1]}"'
    assert declared in (ROOT / "pyproject.toml").read_text("utf-8")


@pytest.mark.parametrize("version", ["2.6.2", "3.2.0", "3.3.10", "3.4.0", "0.0.0"])
def test_another_build_of_paddle_is_refused_by_name(monkeypatch, version):
    monkeypatch.setattr(compat, "device_build", lambda: "paddlepaddle-gpu")
    compat.check_paddle("3.3.1.post126")
    with pytest.raises(ImportError, match=f"paddlepaddle-gpu {version}.*install paddlepaddle-gpu==3.3.1"):
        compat.check_paddle(version)


def test_the_hint_for_an_extra_leaves_a_gpu_build_alone(tmp_path, monkeypatch):
    assert extras.device_build() or extras.how_to_add("tune").endswith('pip install -e ".[tune]"')
    (tmp_path / "paddlepaddle_gpu-3.3.1.dist-info").mkdir()
    (tmp_path / "paddlepaddle_gpu-3.3.1.dist-info" / "METADATA").write_text("Name: paddlepaddle-gpu\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert re.fullmatch(r'Run: pip install "optuna[^" ]*"', extras.how_to_add("tune"))
    assert "paddlepaddle" not in extras.how_to_add("all")
