"""Where Paddle computes, and with what."""

import os
import sys
import warnings
import zlib

import numpy as np
import paddle

from parl_agents.errors import InputError
from parl_agents.nn import private
from parl_agents.nn.tensors import tensor


def select_device(wanted: str) -> str:
    """Make `wanted` (auto, cpu or gpu) Paddle's device, and return which one that is."""
    if wanted not in ("auto", "cpu", "gpu"):
        raise InputError(f"--device must be auto, cpu or gpu, not {wanted!r}")
    gpu_build = paddle.is_compiled_with_cuda()
    has_gpu = gpu_build and wanted != "cpu" and paddle.device.cuda.device_count() > 0
    if wanted == "gpu" and not gpu_build:
        raise InputError(
            "this Paddle is a CPU build. For a GPU, run `pip uninstall paddlepaddle`, then install "
            "paddlepaddle-gpu 3.x with the command for your CUDA version from "
            "https://www.paddlepaddle.org.cn/install/quick (PyPI has only 2.6). Or use --device cpu"
        )
    if wanted == "gpu" and not has_gpu:
        raise InputError("Paddle sees no GPU; check the driver and CUDA_VISIBLE_DEVICES, or use --device cpu")
    device = "gpu" if has_gpu else "cpu"
    paddle.set_device(device)
    return device


def use_threads(wanted: int) -> None:
    """Threads that wait for a core spin, so a great many make a run crawl."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if wanted > 2 * cores:
        warnings.warn(
            f"--threads {wanted} is far more than the {cores} cores here; using {cores}", stacklevel=1
        )
        wanted = cores
    private.set_threads(wanted)


def kernel_fingerprint() -> int:
    """Differs between matrix kernels that round differently."""
    matrix = tensor(np.random.default_rng(0).random((48, 48)))
    return zlib.crc32((matrix @ matrix).numpy().tobytes())
