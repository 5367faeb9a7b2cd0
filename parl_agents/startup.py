"""Process settings that must be made early."""

import atexit
import gc
import os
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


def collect_garbage_rarely() -> None:
    """Importing Paddle makes a few hundred thousand objects, and none is garbage.

    Scanning them again and again, and once more at exit, costs a sixth of a CartPole run.
    """
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
