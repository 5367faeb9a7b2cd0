import os
import subprocess
import sys
from pathlib import Path

import pytest

from parl_agents.startup import choose_matrix_kernel
from tests.support import ROOT, start


@pytest.mark.parametrize(
    ("cpu", "before", "after"),
    [
        ("AuthenticAMD\nflags: fma avx2", {}, "5"),
        ("AuthenticAMD\nflags: fma avx2", {"MKL_DEBUG_CPU_TYPE": "4"}, "4"),
        ("AuthenticAMD\nflags: fma avx", {}, None),
        ("GenuineIntel\nflags: fma avx2", {}, None),
    ],
)
def test_only_amd_with_avx2_gets_the_kernel_setting(tmp_path, monkeypatch, cpu, before, after):
    monkeypatch.setattr(os, "environ", dict(before))
    (tmp_path / "cpuinfo").write_text(f"vendor_id: {cpu}")
    choose_matrix_kernel(tmp_path / "cpuinfo")
    assert os.environ.get("MKL_DEBUG_CPU_TYPE") == after


DIARIST = """
from tests.toys import Match

class Diarist(Match):
    def __init__(self):
        self.on_step = self.step  # a reference cycle, which only the garbage collector frees

    def step(self, action):
        with open("written at once", "a") as file:
            file.write(".")
        self.steps_taken = getattr(self, "steps_taken", 0) + 1
        return super().step(action)

    def __del__(self, open=open):
        with open("written at the end", "a") as file:
            file.write("." * getattr(self, "steps_taken", 0))
"""


@pytest.mark.thorough
def test_a_command_finalises_its_environments_before_it_exits(workdir):
    Path("diarist.py").write_text(DIARIST)
    words = ["--env", "diarist:Diarist", "--episodes", 16, "--eval-episodes", 2]
    process = start("train.py", *words, env=os.environ | {"PYTHONPATH": str(ROOT)})
    _, err = process.communicate(timeout=60)
    assert process.returncode == 0, err
    assert Path("written at the end").read_text() == Path("written at once").read_text() != ""


@pytest.mark.thorough
def test_the_kernel_is_the_same_whichever_is_imported_first():
    clean = {name: value for name, value in os.environ.items() if name != "MKL_DEBUG_CPU_TYPE"}
    ask = "from parl_agents.nn.device import kernel_fingerprint; print(kernel_fingerprint())"
    paddle_first, ours_first = (
        int(subprocess.check_output([sys.executable, "-c", f"import {first}; {ask}"], env=clean))
        for first in ("paddle", "parl_agents")
    )
    assert paddle_first == ours_first
