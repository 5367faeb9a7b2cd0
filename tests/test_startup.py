import os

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
