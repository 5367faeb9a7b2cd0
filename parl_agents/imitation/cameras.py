"""Camera inputs: choosing the image encoder, loading its pretrained weights, and augmenting frames."""

import functools
from typing import Any

import numpy as np
from paddle import nn

from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.files import user_path
from parl_agents.imitation.config import ImitationConfig
from parl_agents.nn import vision
from parl_agents.storage.stock import is_pickle, read_stock_weights

HUB = "hf://"


def encoder_kind(config: ImitationConfig) -> Any:
    """The function that builds an encoder from a frame's shape, or None for `--encoder stacked`."""
    if ":" in config.encoder:
        return functools.partial(vision.Own, config.own_encoder)
    resnet = functools.partial(vision.ResNet18, pretrained=config.encoder_weights is not None)
    return {"keypoints": vision.Keypoints, "resnet18": resnet, "stacked": None}[config.encoder]


def load_pretrained(encoders: list[nn.Layer], source: str) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    path = user_path(_download(source.removeprefix(HUB)) if source.startswith(HUB) else source)
    if not path.is_file():
        raise FileNotFoundError(f"there are no weights at {path}; name a file, or {HUB}OWNER/MODEL")
    try:
        arrays = read_stock_weights(path) if is_pickle(path) else load_file(path)
    except (SafetensorError, TypeError) as error:
        raise InputError(
            f"{path} is not a whole .safetensors or .pdparams file ({error}); PyTorch's own files are "
            "pickles, which are never loaded"
        ) from error
    for encoder in encoders:
        vision.load_weights(encoder.network, arrays, source)


def _download(model: str) -> str:
    hub = require("huggingface_hub", "hub")
    try:
        return hub.hf_hub_download(model, "model.safetensors")
    except Exception as error:  # its errors have no common base
        raise InputError(
            f"{HUB}{model} could not be fetched ({error}). Check the name, set HF_ENDPOINT to a mirror, or "
            "download model.safetensors and name that file"
        ) from error


def augmented(frames: np.ndarray, config: ImitationConfig, rng: np.random.Generator) -> np.ndarray:
    return with_color_jitter(shifted(frames, config.shift, rng), config.color_jitter, rng)


def with_color_jitter(frames: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Colour jitter for [windows, ..., channels, height, width], drawn once for each window.

    Only frames with three channels change, as a single channel may be depth.
    """
    if not share or frames.shape[-3] != 3:
        return frames
    each = (len(frames), *[1] * (frames.ndim - 4))

    def factors(channels: int, most: float) -> np.ndarray:
        return rng.uniform(1 - most, 1 + most, (*each, channels, 1, 1)).astype(np.float32)

    contrast = factors(1, share)
    mean = frames.mean(axis=(-3, -2, -1), keepdims=True)
    light = factors(1, share) * factors(3, share / 2)
    return np.clip(frames * (contrast * light) + mean * (1 - contrast) * light, 0, 1)


def shifted(frames: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Shift [windows, ..., height, width] by a random offset for each window, repeating the edges."""
    height, width = frames.shape[-2:]
    most = [int(share * height), int(share * width)]
    if not any(most):
        return frames
    moved = np.empty_like(frames)
    downs, rights = (rng.integers(-far, far + 1, len(frames)).tolist() for far in most)
    for window, result, down, right in zip(frames, moved, downs, rights, strict=True):
        top, bottom = max(down, 0), height + min(down, 0)
        left, end = max(right, 0), width + min(right, 0)
        kept = window[..., top - down : bottom - down, left - right : end - right]
        result[..., top:bottom, left:end] = kept
        result[..., top:bottom, :left] = kept[..., :1]
        result[..., top:bottom, end:] = kept[..., -1:]
        result[..., :top, :] = result[..., top : top + 1, :]
        result[..., bottom:, :] = result[..., bottom - 1 : bottom, :]
    return moved
