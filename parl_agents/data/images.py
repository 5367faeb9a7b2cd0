"""Image fields: telling them from other arrays, keeping them compactly, and giving them to a network."""

import functools
import math
import tempfile
import zlib
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

from parl_agents.data.specs import ArraySpec

Range = tuple[float, float]  # the values that stand for black and white
BYTES: Range = (0.0, 255.0)
UNIT: Range = (0.0, 1.0)


class Shaped(Protocol):
    """An ArraySpec, or a Gymnasium space of arrays."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...


def is_image(spec: Shaped) -> bool:
    """Two sides of at least 8, and channels. With no channels, it must be bytes or at least 32 by 32."""
    if len(spec.shape) == 2:
        return min(spec.shape) >= (8 if spec.dtype == np.uint8 else 32)
    return len(spec.shape) in (3, 4) and min(image_shape(spec.shape)[1:]) >= 8


def image_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Channels, height and width. The frames of a stack count as channels."""
    *channels, height, width = (shape[-1], *shape[:-1]) if channels_last(shape) else shape
    return math.prod(channels), height, width


def channel_first(frames: np.ndarray) -> np.ndarray:
    """A batch of pictures as [batch, channels, height, width]."""
    shape = frames.shape[1:]
    return (np.moveaxis(frames, -1, -3) if channels_last(shape) else frames).reshape(-1, *image_shape(shape))


def to_unit(frames: np.ndarray, value_range: Range) -> np.ndarray:
    """Pixels as float32 in [0, 1]."""
    black, white = value_range
    values = frames.astype(np.float32)
    if black:
        values -= black
    values /= white - black
    return values


def shrunk_shape(shape: tuple[int, ...], resolution: int | None) -> tuple[int, int, int]:
    """Channels, height and width, once the longer side is at most `resolution`."""
    channels, height, width = shape
    scale = min(1, (resolution or math.inf) / max(height, width))
    return channels, max(1, round(height * scale)), max(1, round(width * scale))


@functools.cache
def averaging(before: int, after: int) -> np.ndarray:
    """[before, after]: the share of each pixel in each larger one that covers it."""
    edges, pixels = np.linspace(0, before, after + 1), np.arange(before)[:, None]
    covered = np.minimum(pixels + 1, edges[1:]) - np.maximum(pixels, edges[:-1])
    return (covered.clip(0) * after / before).astype(np.float32)


def shrink(frames: np.ndarray, resolution: int | None) -> np.ndarray:
    """[..., height, width] by area averages. As two matrix products, an export does just the same."""
    _, height, width = shrunk_shape(frames.shape[-3:], resolution)
    if (height, width) == frames.shape[-2:]:
        return frames
    rows, columns = averaging(frames.shape[-2], height).T, averaging(frames.shape[-1], width)
    result = np.empty((*frames.shape[:-2], height, width), np.float32)
    for place in np.ndindex(frames.shape[:-2]):
        result[place] = rows @ np.ascontiguousarray(frames[place], np.float32) @ columns
    return result


class ImageStore:
    """Every frame of one field, channel-first, in a temporary file that the system caches as it can.

    A pixel takes one byte where that loses nothing, and otherwise two.
    """

    def __init__(
        self, spec: ArraySpec, chunks: Callable[[], Iterable[np.ndarray]], resolution: int | None = None
    ) -> None:
        is_bytes = spec.dtype == np.uint8
        self.range, self.is_exact = (BYTES, True) if is_bytes else _survey(chunks())
        dtype = np.uint8 if self.is_exact else np.uint16
        self.shape = shrunk_shape(image_shape(spec.shape), resolution)
        self._white = np.iinfo(dtype).max
        self.checksum = 0  # of the frames as they were read; shrinking rounds differently on each processor
        with tempfile.TemporaryFile() as file:
            for chunk in chunks():
                self.checksum = zlib.crc32(np.ascontiguousarray(chunk).data, self.checksum)
                frames = shrink(channel_first(chunk), resolution)
                if frames.dtype != np.uint8:
                    frames = np.rint(to_unit(frames, self.range) * self._white).clip(0, self._white)
                file.write(np.ascontiguousarray(frames, dtype).data)
            file.flush()
            # The mapping outlives the file object, and the system deletes the file with it.
            self._frames = np.asarray(np.memmap(file, dtype, "r")).reshape(-1, *self.shape)

    def take(self, steps: np.ndarray) -> np.ndarray:
        return to_unit(self._frames.take(steps, axis=0), (0, self._white))


def channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) > 2 and shape[-1] < shape[-3]


def _survey(chunks: Iterable[np.ndarray]) -> tuple[Range, bool]:
    """The range that the pixels use, and whether 256 levels hold them exactly."""
    low, high, whole, whole_255ths = math.inf, -math.inf, True, True
    for chunk in chunks:
        values = chunk.astype(np.float32, copy=False)
        low, high = min(low, float(values.min())), max(high, float(values.max()))
        whole = whole and np.array_equal(values, np.rint(values))
        whole_255ths = whole_255ths and high <= 1 and np.allclose(values * 255, np.rint(values * 255))
    if low >= 0 and high <= 1:
        return UNIT, whole_255ths
    if low >= 0 and high <= 255:
        return BYTES, whole
    return (low, high if high > low else low + abs(low)), False
