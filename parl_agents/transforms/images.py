"""The one rule for what is an image and where its channels lie, and the transforms of images."""

import functools
import math
from typing import Any, Protocol

import numpy as np

from parl_agents.transforms.arrays import constant
from parl_agents.transforms.fields import Affine, FieldTransform

Range = tuple[float, float]  # the values that stand for black and white
BYTES: Range = (0.0, 255.0)
UNIT: Range = (0.0, 1.0)
SHORTEST_SIDE = 8
NEARLY_SQUARE = 1.25  # the longer side over the shorter


class Shaped(Protocol):
    """An ArraySpec, or a Gymnasium space of arrays."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> Any: ...


def is_image(spec: Shaped) -> bool:
    """True for channels and two sides of at least 8. Without channels, it must be uint8 or at least 32x32."""
    if len(spec.shape) == 2:
        return min(spec.shape) >= (SHORTEST_SIDE if spec.dtype == np.uint8 else 32)
    return len(spec.shape) in (3, 4) and min(image_shape(spec.shape)[1:]) >= SHORTEST_SIDE


def channels_last(shape: tuple[int, ...]) -> bool:
    """The channels are at the shorter end, unless that would split a square, as in 20 planes of 8 by 8."""
    if len(shape) < 3:
        return False
    first, middle, last = shape[-3:]
    if min(first, middle, last) >= SHORTEST_SIDE:
        front, back = (max(side / middle, middle / side) for side in (first, last))
        if front != back and min(front, back) <= NEARLY_SQUARE:
            return front < back
    return last < first


class ChannelsFirst(FieldTransform):
    """From pictures of `shape`, flat or not, to [rows, *output_shape]. Stacked frames count as channels."""

    def __init__(self, name: str, shape: tuple[int, ...], are_last: bool | None = None) -> None:
        self.name = name
        self.shape = shape
        self.are_last = channels_last(shape) if are_last is None else are_last
        *channels, height, width = (shape[-1], *shape[:-1]) if self.are_last else shape
        self.output_shape = math.prod(channels), height, width

    def apply(self, values: Any) -> Any:
        if self.are_last:
            values = values.reshape([-1, *self.shape[-3:]]).transpose([0, 3, 1, 2])
        return values.reshape([-1, *self.output_shape])


def image_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Channels, height and width."""
    return ChannelsFirst("", shape).output_shape


def channel_first(frames: np.ndarray) -> np.ndarray:
    return ChannelsFirst("", frames.shape[1:]).apply(frames)


def pixels(name: str, value_range: Range) -> Affine:
    """The transform that maps `value_range` to the range from 0 to 1."""
    black, white = value_range
    return Affine(name, np.float32(black), np.float32(white - black))


def shrunk_shape(shape: tuple[int, ...], resolution: int | None) -> tuple[int, int, int]:
    """Channels, height and width, once the longer side is at most `resolution`."""
    channels, height, width = shape
    scale = min(1, (resolution or math.inf) / max(height, width))
    return channels, max(1, round(height * scale)), max(1, round(width * scale))


@functools.cache
def averaging(before: int, after: int) -> np.ndarray:
    """The matrix, [before, after], that shrinks a line of pixels by area averaging."""
    edges = np.linspace(0, before, after + 1)
    pixels = np.arange(before)[:, None]
    covered = np.minimum(pixels + 1, edges[1:]) - np.maximum(pixels, edges[:-1])
    return (covered.clip(0) * after / before).astype(np.float32)


def shrink(frames: Any, resolution: int | None) -> Any:
    """Shrink [..., height, width] to `resolution` by area averaging, as two matrix products."""
    _, height, width = shrunk_shape(tuple(frames.shape[-3:]), resolution)
    if (height, width) == tuple(frames.shape[-2:]):
        return frames
    rows, columns = averaging(frames.shape[-2], height).T, averaging(frames.shape[-1], width)
    if not isinstance(frames, np.ndarray):
        return constant(rows, frames) @ (frames @ constant(columns, frames))
    result = np.empty((*frames.shape[:-2], height, width), np.float32)
    for place in np.ndindex(frames.shape[:-2]):  # a plane at a time stays in the cache
        result[place] = rows @ np.ascontiguousarray(frames[place], np.float32) @ columns
    return result
