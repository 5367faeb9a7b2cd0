"""Single frames as PNG or JPEG bytes."""

import io
import zlib
from typing import Any

import numpy as np

from parl_agents.data.formats.guards import Damaged
from parl_agents.data.specs import ArraySpec
from parl_agents.transforms.images import is_image

MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
DEPTH_MODES = {"I;16": np.uint16, "I;16B": np.uint16, "I": np.int32, "F": np.float32}


def is_camera(spec: ArraySpec) -> bool:
    """Whether a step is an image that a picture file can hold: one, three or four channels, last."""
    return is_image(spec) and spec.shape[2:] in ((1,), (3,), (4,))


def _open(data: bytes) -> Any:
    from PIL import Image

    # Of the other formats that Pillow knows, some start outside programs.
    return Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "TIFF", "BMP", "GIF"))


def probe(data: bytes) -> ArraySpec:
    """The spec of a frame, from its header alone."""
    image = _open(data)
    channels = 3 if image.mode == "P" else len(image.getbands())
    return ArraySpec((image.height, image.width, channels), DEPTH_MODES.get(image.mode, np.uint8))


def decode(data: bytes, spec: ArraySpec) -> np.ndarray:
    image = _open(data)
    if (image.height, image.width) != spec.shape[:2]:
        raise Damaged(f"a frame is {image.height} by {image.width} where the others are {spec.shape[:2]}")
    if image.format == "JPEG" and b"\xff\xd9" not in data:  # else padding would decode as pixels
        raise Damaged("a JPEG frame is cut short")
    if (image.mode in DEPTH_MODES) != (spec.dtype != np.uint8):
        raise Damaged(f"a frame has pixels of mode {image.mode} where the others are {spec.dtype}")
    if spec.dtype == np.uint8 and image.mode != (mode := MODES[(*spec.shape, 1)[2]]):
        image = image.convert(mode)
    return np.asarray(image).reshape(spec.shape)


def decode_all(frames: Any, count: int, spec: ArraySpec) -> np.ndarray:
    values = np.empty((count, *spec.shape), spec.dtype)
    for row, data in zip(range(count), frames, strict=True):
        values[row] = decode(data, spec)
    return values


def encode_png(frame: np.ndarray) -> bytes:
    from PIL import Image

    buffer = io.BytesIO()
    image = Image.fromarray(frame[..., 0] if frame.shape[2] == 1 else frame)
    image.save(buffer, "PNG", compress_level=1, compress_type=zlib.Z_RLE)  # quick, and good on filtered rows
    return buffer.getvalue()
