"""Choosing where Paddle computes."""

import paddle

from parl_agents.errors import InputError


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
