"""Convolution of small pictures, such as grids, with the batch as the last axis.

A batch is a matrix with a column for each picture. One lookup then copies a value of all pictures at once,
and the patches come out in the order of a Conv2D's weights. For large pictures, `convolution` is quicker.
"""

import functools
from collections.abc import Sequence

import numpy as np
import paddle

from parl_agents.nn.convolution import Convolution, Geometry, Step
from parl_agents.nn.private import ops
from parl_agents.nn.tensors import tensor


def forward(steps: Sequence[Step], parts: Sequence[paddle.Tensor], shape: Sequence[int]) -> paddle.Tensor:
    """Take the `parts` of a batch of pictures through the steps, and join them as [N, *shape]."""
    results = []
    for pictures in parts:
        columns = ops.transpose(ops.reshape(pictures, [pictures.shape[0], -1]), [1, 0])
        for step in steps:
            columns = _convolve(step, columns) if isinstance(step, Convolution) else step(columns)
        results.append(ops.transpose(columns, [1, 0]))
    rows = paddle.concat(results) if len(results) > 1 else results[0].contiguous()
    return ops.reshape(rows, [-1, *shape])


def _convolve(convolution: Convolution, columns: paddle.Tensor) -> paddle.Tensor:
    geometry, weight, bias = convolution
    count = columns.shape[1]
    if geometry.zeros:
        columns = paddle.concat([columns, tensor(np.zeros((1, count)))])
    matrix = ops.reshape(weight, [weight.shape[0], -1])
    patches = ops.reshape(ops.gather(columns, _patches(geometry), 0), [matrix.shape[1], -1])
    outputs = ops.matmul(matrix, patches, False, False)
    if bias is not None:
        outputs = ops.add(outputs, ops.reshape(bias, [-1, 1]))
    return ops.reshape(outputs, [-1, count])


@functools.lru_cache(maxsize=64)
def _patches(geometry: Geometry) -> paddle.Tensor:
    """For each value of a patch and each output pixel, its index in a picture. Padding is one index past."""
    channels, height, width, kernel, stride, zeros, (left, right, top, bottom) = geometry
    size = channels * height * width
    places = np.arange(size).reshape(channels, height, width)
    places = np.pad(places, [(0, 0), (top, bottom), (left, right)], "edge")
    places = np.pad(places, [(0, 0), (zeros, zeros), (zeros, zeros)], constant_values=size)
    windows = np.lib.stride_tricks.sliding_window_view(places, (kernel, kernel), axis=(1, 2))
    return tensor(windows[:, ::stride, ::stride].transpose(0, 3, 4, 1, 2).ravel(), "int64")
