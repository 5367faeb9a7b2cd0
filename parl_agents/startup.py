"""Process settings that must be made early."""

import ctypes
import gc
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_is_command = False  # whether this process runs one of our commands, and not a user's program


def choose_matrix_kernel(cpuinfo: Path = Path("/proc/cpuinfo")) -> None:
    """On AMD processors Paddle's MKL picks a generic kernel, over three times slower than its AVX ones.

    MKL reads the variable at its first product, so Paddle may have been imported already.
    """
    if not cpuinfo.exists():
        return
    with cpuinfo.open() as file:
        words = set(file.read(8192).split())  # the first core
    if {"AuthenticAMD", "avx2", "fma"} <= words:
        has_avx512 = {"avx512f", "avx512dq", "avx512cd", "avx512bw", "avx512vl"} <= words
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "7" if has_avx512 else "5")


def keep_freed_memory() -> None:
    """Stop glibc from returning large tensors to the system. Mapping them again takes half an update."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 512 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


@contextmanager
def large_import() -> Iterator[None]:
    """Pause the garbage collector during an import, such as Paddle's, that makes many long-lived objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if not gc.get_freeze_count():  # leave alone any objects that are frozen already
                gc.freeze()
                if not _is_command:
                    gc.unfreeze()  # into the oldest generation, which is seldom scanned
            gc.enable()


def collect_garbage_rarely() -> None:
    """Scanning the imported objects again and again, and at exit, costs a sixth of a CartPole run.

    So the first large import stays frozen. Later objects, such as environments, are still finalised at exit.
    """
    global _is_command
    _is_command = True
    gc.set_threshold(100_000)
