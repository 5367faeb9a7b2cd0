import os
import subprocess
import sys

import pytest

from parl_agents.startup import choose_matrix_kernel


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


@pytest.mark.thorough
def test_the_kernel_is_the_same_whichever_is_imported_first():
    clean = {name: value for name, value in os.environ.items() if name != "MKL_DEBUG_CPU_TYPE"}
    ask = "from parl_agents.nn.device import kernel_fingerprint; print(kernel_fingerprint())"
    paddle_first, ours_first = (
        int(subprocess.check_output([sys.executable, "-c", f"import {first}; {ask}"], env=clean))
        for first in ("paddle", "parl_agents")
    )
    assert paddle_first == ours_first
