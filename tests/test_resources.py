"""The limits of a container, in the files that each version of cgroups gives."""

import pytest

from parl_agents import resources, train
from tests.toys.irregular import ManyActions

MB = 1 << 20
VERSION_2 = {
    "own": "0::/pod/job\n",
    "pod/memory.max": 500 * MB, "pod/memory.current": 400 * MB, "pod/cpu.max": "50000 100000",
    "pod/memory.stat": f"anon 1\nactive_file {20 * MB}\ninactive_file {30 * MB}",
    "pod/job/memory.max": "max", "pod/job/memory.current": 1, "pod/job/cpu.max": "max 100000",
}  # fmt: skip
# Docker shows the container's own cgroup as the root, and its path on the host in /proc.
VERSION_1 = {
    "own": "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n",
    "memory/memory.limit_in_bytes": 500 * MB, "memory/memory.usage_in_bytes": 400 * MB,
    "memory/memory.stat": f"total_inactive_file {50 * MB}",
    "cpu/cpu.cfs_quota_us": 100000, "cpu/cpu.cfs_period_us": 100000,
}  # fmt: skip


@pytest.fixture(params=[VERSION_1, VERSION_2], ids=["v1", "v2"])
def container(request, tmp_path, monkeypatch):
    for name, content in request.param.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "OWN_CGROUPS", tmp_path / "own")


def test_the_limit_less_what_is_used_plus_the_file_cache_is_available(container):
    assert (resources.available_memory(), resources.available_cores()) == (150 * MB, 1)


def test_a_buffer_past_the_containers_limit_is_refused(container, workdir):
    with pytest.raises(ValueError, match=r"0\.2 GB of memory is available"):
        train("dqn", buffer_size=10_000_000, steps=10_000_000)


@pytest.mark.parametrize("algo", ["pg", "ppo", "dqn"])
@pytest.mark.thorough
def test_a_network_that_the_actions_make_too_large_is_refused(container, workdir, algo):
    with pytest.raises(ValueError, match=r"500,000 outputs needs 0\.5 GB"):
        train(algo, ManyActions, hidden=64, steps=1)
    assert not list(workdir.iterdir())
