"""Choosing Paddle's device and its number of threads."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import paddle

from parl_agents.compat import PADDLE_VERSIONS
from parl_agents.errors import InputError
from parl_agents.nn import private
from parl_agents.nn.tensors import tensor
from parl_agents.resources import available_cores


def devices() -> list[str]:
    """What this build of Paddle and its plugins offer here."""
    gpus = paddle.device.cuda.device_count() if paddle.is_compiled_with_cuda() else 0
    xpus = paddle.device.xpu.device_count() if paddle.is_compiled_with_xpu() else 0
    cards = [f"{kind}:{index}" for kind, count in [("gpu", gpus), ("xpu", xpus)] for index in range(count)]
    plugged_in = paddle.device.get_available_custom_device() or []
    return ["cpu", *cards, *(name if ":" in name else f"{name}:0" for name in plugged_in)]


def select_device(wanted: str) -> str:
    """Make `wanted`, such as auto, cpu, gpu:1 or npu, Paddle's device. Returns which one that is."""
    here = ["cpu"] if wanted == "cpu" else devices()  # listing the GPUs would start their driver
    if wanted == "auto":
        wanted = "gpu" if "gpu:0" in here else "cpu"
    if wanted not in here and f"{wanted}:0" not in here:
        raise InputError(
            f"there is no device {wanted!r} here; --device takes auto, {', '.join(here)}. "
            f"{_how_to_get(str(wanted).partition(':')[0], here)}".strip()
        )
    paddle.set_device(wanted)
    return wanted


def _how_to_get(kind: str, here: list[str]) -> str:
    if kind in ("gpu", "cuda") and not paddle.is_compiled_with_cuda():
        return (
            "This Paddle is a CPU build. For a GPU, run `pip uninstall paddlepaddle`, then install "
            f"paddlepaddle-gpu=={PADDLE_VERSIONS[-1]} with the command for your CUDA version from "
            "https://www.paddlepaddle.org.cn/install/quick (PyPI has only 2.6)"
        )
    if kind == "gpu":
        return "Check the driver and CUDA_VISIBLE_DEVICES"
    is_missing = kind in ("xpu", "npu") and f"{kind}:0" not in here
    return f"For an {kind}, install its maker's build of Paddle or plugin" if is_missing else ""


@contextmanager
def on_cpu() -> Iterator[None]:
    before = paddle.get_device()
    paddle.set_device("cpu")
    try:
        yield
    finally:
        paddle.set_device(before)


def use_threads(wanted: int) -> None:
    """Set Paddle's thread count. Waiting threads spin, so far more threads than cores are very slow."""
    cores = available_cores()
    if wanted > 2 * cores:
        warnings.warn(
            f"--threads {wanted} is far more than the {cores} cores here; using {cores}", stacklevel=1
        )
        wanted = cores
    private.set_threads(wanted)


def kernel_fingerprint() -> int:
    """A checksum of one matrix product, which differs between machines that round differently."""
    matrix = tensor(np.random.default_rng(0).random((48, 48)))
    return zlib.crc32((matrix @ matrix).numpy().tobytes())
