"""The memory and cores that this process may use. In a container, those are its cgroup's."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from parl_agents.errors import InputError

SURELY_FITS_BYTES = 1 << 26
CGROUPS = Path("/sys/fs/cgroup")
OWN_CGROUPS = Path("/proc/self/cgroup")
# The files of the limit and the usage, and the prefix of the entries in memory.stat.
_MEMORY_FILES = [
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # cgroup v1
]


def require_memory(size: float, what: str, fix: str) -> None:
    """Refuse `size` bytes that would not fit. Pages are allocated lazily, so a run would die hours later."""
    if size < SURELY_FITS_BYTES:  # asking the system takes time
        return
    if size > (available := available_memory()):
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB of memory is available; {fix}"
        )


def available_memory() -> int:
    import psutil

    room = [psutil.virtual_memory().available]
    for folder in _cgroup_folders("memory"):
        for limit, usage, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # the other version's files, or "max" for no limit
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
                room.append(max(free + _file_cache(folder, prefix), 0))
    return min(room)


def available_cores() -> int:
    cores = [len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1]
    for folder in _cgroup_folders("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0:
                    cores.append(math.ceil(quota / period))
    return min(cores)


def _file_cache(folder: Path, prefix: str) -> int:
    """The bytes of file cache. A cgroup counts them as used, but the system frees them on demand."""
    with suppress(OSError):
        figures = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        return sum(int(figures.get(prefix + name, 0)) for name in ("active_file", "inactive_file"))
    return 0


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """The process's cgroup and those above it. Any of them may hold the limit."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root = CGROUPS / controller if controllers else CGROUPS
            own = Path(path.lstrip("/"))
            yield from (root / part for part in [own, *own.parents])
