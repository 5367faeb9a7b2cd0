import os
import subprocess
import sys
from pathlib import Path

import paddle
import pytest

from parl_agents.algorithms import FOLDERS
from parl_agents.nn import device
from tests.support import ROOT

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", ["npu", "xpu:1", "gpu:99", "cuda", "GPU", ""])
def test_an_absent_device_lists_what_is_there(command, name):
    result = command("train", "--device", name)
    assert result.status == 2 and "--device takes auto, cpu" in result.err


def test_a_card_is_chosen_by_number(monkeypatch):
    chosen = []
    monkeypatch.setattr(paddle, "is_compiled_with_cuda", lambda: True)
    monkeypatch.setattr(paddle.device.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(paddle, "set_device", chosen.append)
    assert [device.select_device(name) for name in ("auto", "gpu:1")] == chosen == ["gpu", "gpu:1"]
    with pytest.raises(ValueError, match="gpu:0, gpu:1"):
        device.select_device("gpu:2")


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    folder, headers = tmp_path_factory.mktemp("plugin"), paddle.sysconfig.get_include()
    flags = ["-std=c++17", "-shared", "-fPIC", f"-I{headers}", "-o", folder / "libstand_in.so"]
    subprocess.run(["g++", HERE / "stand_in_device.cc", *flags], check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("case", [*FOLDERS, "ppo continuous", "ppo recurrent", "dqn dueling prioritized"])
def test_every_algorithm_on_a_device_that_is_not_the_cpu(workdir, plugin, case):
    variables = {"CUSTOM_DEVICE_ROOT": str(plugin), "FLAGS_use_stride_kernel": "0", "PYTHONPATH": str(ROOT)}
    command = [sys.executable, HERE / "on_stand_in.py", *case.split()]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
