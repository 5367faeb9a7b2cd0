"""Convolution on a CPU as one matrix product.

Paddle convolves one picture at a time. Here a batch of pictures is a matrix with a row for each pixel and a
column for each channel. All of its patches are looked up at once, as the rows of another matrix.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import paddle

from parl_agents.nn import private
from parl_agents.nn.private import ops
from parl_agents.nn.tensors import tensor

# Patches are kept for the backward pass. An image's may hold this many values, or this many times its size.
MAX_PATCH_VALUES, MAX_OVERLAP = 1 << 17, 4
NO_EDGES = 0, 0, 0, 0


class Geometry(NamedTuple):
    """A square kernel on pictures of one size."""

    channels: int
    height: int
    width: int
    kernel: int
    stride: int
    zeros: int  # of padding on each side
    edges: tuple[int, ...]  # how often the left, right, top and bottom pixels are repeated

    @property
    def output_sides(self) -> list[int]:
        left, right, top, bottom = self.edges
        sides = top + self.height + bottom, left + self.width + right
        return [(side + 2 * self.zeros - self.kernel) // self.stride + 1 for side in sides]


class Convolution(NamedTuple):
    geometry: Geometry
    weight: paddle.Tensor
    bias: Any  # a tensor or None


Step = Convolution | Callable[[paddle.Tensor], paddle.Tensor]  # the latter is an activation


def geometry_for(layer: paddle.nn.Conv2D, shape: Sequence[int], edges: tuple[int, ...]) -> Geometry | None:
    """The layer's Geometry, or None if Paddle's own convolution should handle this layer or input shape."""
    plain = private.plain_convolution(layer)
    weight = private.weight_and_bias(layer)[0]
    if not plain or weight.shape[1] != shape[0] or weight.dtype != paddle.float32:
        return None
    (channels, height, width) = shape
    (kernel, stride, zeros) = plain
    geometry = Geometry(channels, height, width, kernel, stride, zeros, edges)
    overlap = (kernel / stride) ** 2
    is_small = overlap <= MAX_OVERLAP or overlap * math.prod(shape) <= MAX_PATCH_VALUES
    return geometry if is_small and min(geometry.output_sides) > 0 and not (zeros and any(edges)) else None


def forward(steps: Sequence[Step], parts: Sequence[paddle.Tensor], shape: Sequence[int]) -> paddle.Tensor:
    """Take the `parts` of a batch of pictures through the steps, and join them as [N, *shape]."""
    functions = [
        functools.partial(_convolve, step.geometry, _as_matrix(step.weight), step.bias)
        if isinstance(step, Convolution)
        else step
        for step in steps
    ]
    results = []
    for pictures in parts:
        # Not `flatten`, which has no second derivative.
        pixels = ops.reshape(ops.transpose(pictures, [0, 2, 3, 1]), [-1, pictures.shape[1]])
        for function in functions:
            pixels = function(pixels)
        results.append(pixels)
    pixels = paddle.concat(results) if len(results) > 1 else results[0]
    channels, *sides = shape
    return ops.transpose(ops.reshape(pixels, [-1, *sides, channels]), [0, 3, 1, 2]).contiguous()


def _as_matrix(weight: paddle.Tensor) -> paddle.Tensor:
    """A Conv2D's weight, with a row for each value of a patch."""
    return ops.reshape(ops.transpose(weight, [2, 3, 1, 0]), [-1, weight.shape[0]])


def _convolve(geometry: Geometry, matrix: paddle.Tensor, bias: Any, pixels: paddle.Tensor) -> paddle.Tensor:
    channels, height, width, kernel, _, zeros, _ = geometry
    places, run = _patches(geometry, pixels.shape[0] // (height * width))
    if zeros:
        pictures = ops.reshape(pixels, [-1, height, width, channels])
        pixels = paddle.nn.functional.pad(pictures, [zeros] * 4, data_format="NHWC")
    if zeros or run > 1:
        pixels = ops.reshape(pixels, [-1, run * channels])
    patches = ops.reshape(ops.gather(pixels, places, 0), [-1, kernel * kernel * channels])
    return private.linear(matrix, bias, patches)


@functools.lru_cache(maxsize=64)
def _patches(geometry: Geometry, count: int) -> tuple[paddle.Tensor, int]:
    """Indices that gather all patches of `count` images, and how many adjacent pixels each index takes."""
    _, height, width, kernel, stride, zeros, edges = geometry
    height, width = height + 2 * zeros, width + 2 * zeros
    run = 1 if any(edges[:2]) else math.gcd(kernel, stride, width)
    tops, lefts = (stride * np.arange(side) for side in geometry.output_sides)
    across = np.arange(kernel)
    picture, top, left, down, right = np.ix_(np.arange(count), tops, lefts, across, across[::run])
    rows = np.clip(top + down - edges[2], 0, height - 1)
    columns = np.clip(left + right - edges[0], 0, width - 1)
    places = ((picture * height + rows) * width + columns) // run
    return tensor(places.ravel(), "int64"), run
