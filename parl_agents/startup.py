"""Process settings that must be made early."""

import atexit
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def choose_matrix_kernel(cpuinfo: Path = Path("/proc/cpuinfo")) -> None:
    """On AMD processors Paddle's MKL picks a generic kernel, over three times slower than its AVX2 one.

    MKL reads the variable at its first product, so Paddle may have been imported already.
    """
    if not cpuinfo.exists():
        return
    with cpuinfo.open() as file:
        words = set(file.read(8192).split())  # the first core
    if {"AuthenticAMD", "avx2", "fma"} <= words:
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")


@contextmanager
def large_import() -> Iterator[None]:
    """Importing Paddle or Matplotlib makes many thousands of objects. None is garbage, so skip the scans."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if not gc.get_freeze_count():  # or the program has frozen objects of its own
                gc.freeze()
                gc.unfreeze()  # into the oldest generation, which is seldom scanned
            gc.enable()


def collect_garbage_rarely() -> None:
    """Scanning those objects again and again, and once more at exit, costs a sixth of a CartPole run."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
