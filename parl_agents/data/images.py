"""Keeping a dataset's frames compactly."""

import math
import tempfile
import zlib
from collections.abc import Callable, Iterable

import numpy as np

from parl_agents.data.specs import ArraySpec
from parl_agents.transforms.images import (
    BYTES,
    UNIT,
    Range,
    channel_first,
    image_shape,
    pixels,
    shrink,
    shrunk_shape,
)


class ImageStore:
    """All frames of one field, channel-first, in a memory-mapped temporary file.

    A pixel takes one byte if that is lossless, and otherwise two.
    """

    def __init__(
        self, spec: ArraySpec, chunks: Callable[[], Iterable[np.ndarray]], resolution: int | None = None
    ) -> None:
        is_bytes = spec.dtype == np.uint8
        self.range, self.is_exact = (BYTES, True) if is_bytes else _value_range(chunks())
        dtype = np.uint8 if self.is_exact else np.uint16
        self.shape = shrunk_shape(image_shape(spec.shape), resolution)
        self._white = np.iinfo(dtype).max
        self._to_unit = pixels("", (0, self._white))
        self.checksum = 0  # of the frames before shrinking, whose rounding depends on the processor
        with tempfile.TemporaryFile() as file:
            for chunk in chunks():
                self.checksum = zlib.crc32(np.ascontiguousarray(chunk).data, self.checksum)
                frames = shrink(channel_first(chunk), resolution)
                if frames.dtype != np.uint8:
                    frames = np.rint(pixels("", self.range).apply(frames) * self._white).clip(0, self._white)
                file.write(np.ascontiguousarray(frames, dtype).data)
            file.flush()
            # The mapping outlives the file object, and the system deletes the file with it.
            self._frames = np.asarray(np.memmap(file, dtype, "r")).reshape(-1, *self.shape)

    def take(self, steps: np.ndarray) -> np.ndarray:
        return self._to_unit.apply(self._frames.take(steps, axis=0))


def _value_range(chunks: Iterable[np.ndarray]) -> tuple[Range, bool]:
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
