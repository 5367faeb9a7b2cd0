"""Layers that give what Paddle's own give, sooner on a CPU. Their weights and exports are the usual ones.

On a small batch the cost is per call, so these make fewer calls. Paddle convolves one picture at a time; here
the patches of many are looked up as rows, and take one matrix product.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle import nn

from parl_agents.nn import private
from parl_agents.nn.private import ops
from parl_agents.nn.tensors import tensor

PICTURES_AT_ONCE = 16  # their patches still fit in the cache
# Patches are kept for the backward pass, so they may be this many values, or this many times the picture.
MAX_PATCH_VALUES, MAX_OVERLAP = 1 << 17, 4
_ACTIVATIONS = {nn.ReLU: ops.relu, nn.Tanh: ops.tanh}


class FusedLinear(nn.Linear):
    """For rows, [N, inputs], one fused call."""

    def forward(self, rows: paddle.Tensor) -> paddle.Tensor:
        weight, bias = private.weight_and_bias(self)
        # addmm's backward pass crashes on a frozen bias, and paddle2onnx cannot export it.
        if not paddle.in_dynamic_mode() or bias is None or bias.stop_gradient or rows.ndim != 2:
            return super().forward(rows)
        return ops.addmm(bias, rows, weight, 1.0, 1.0)


class FusedConv2D(nn.Conv2D):
    def forward(self, pictures: paddle.Tensor) -> paddle.Tensor:
        if not self.suits(pictures):
            return super().forward(pictures)
        return _channels_first(_in_parts([self], pictures))

    def suits(self, pictures: paddle.Tensor) -> bool:
        geometry = private.plain_convolution(self)
        if not (
            geometry and paddle.in_dynamic_mode() and pictures.place.is_cpu_place() and pictures.ndim == 4
        ):
            return False
        (kernel, stride, padding), (count, channels, *sides) = geometry, pictures.shape
        overlap = (kernel / stride) ** 2
        is_valid = count and channels == self.weight.shape[1] and min(sides) + 2 * padding >= kernel
        is_small = overlap <= MAX_OVERLAP or overlap * channels * math.prod(sides) <= MAX_PATCH_VALUES
        return bool(is_valid and is_small) and pictures.dtype == self.weight.dtype == paddle.float32

    def on_channels_last(self) -> Callable[[paddle.Tensor], paddle.Tensor]:
        """This convolution with its present weights, from [N, height, width, channels] to the same."""
        weight, bias = private.weight_and_bias(self)
        return functools.partial(self._convolve, weight.transpose([2, 3, 1, 0]).flatten(0, 2), bias)

    def _convolve(self, weight: paddle.Tensor, bias: Any, pictures: paddle.Tensor) -> paddle.Tensor:
        kernel, stride, padding = private.plain_convolution(self)
        if padding:
            pictures = nn.functional.pad(pictures, [padding] * 4, data_format="NHWC")
        count, height, width, channels = pictures.shape
        run = math.gcd(kernel, stride, width)  # pixels that are always looked up together
        places, *sides = _patches(count, height, width, kernel, stride, run)
        patches = ops.gather(pictures.reshape([-1, run * channels]), places, 0)
        patches = patches.reshape([-1, weight.shape[0]])
        if bias is None or bias.stop_gradient:
            return nn.functional.linear(patches, weight, bias).reshape([count, *sides, -1])
        return ops.addmm(bias, patches, weight, 1.0, 1.0).reshape([count, *sides, -1])


class FusedSequential(nn.Sequential):
    """Calls its layers directly, and keeps pictures channel-last from one convolution to the next."""

    def forward(self, values: paddle.Tensor) -> paddle.Tensor:
        layers = private.unhooked_layers(self) if paddle.in_dynamic_mode() else None
        if layers is None:
            return super().forward(values)
        while layers:
            layer = layers.pop(0)
            if type(layer) is FusedConv2D and layer.suits(values):
                chain = [layer]
                while layers and (type(layers[0]) in _ACTIVATIONS or _continues(layers[0])):
                    chain.append(layers.pop(0))
                values = _channels_first(_in_parts(chain, values))
            else:
                values = (_ACTIVATIONS.get(type(layer)) or layer.forward)(values)
        return values


def fuse_layers(model: nn.Layer) -> None:
    """Give a user's Model these layers in place of Paddle's plain ones."""
    for layer in model.sublayers():
        if kind := {nn.Linear: FusedLinear, nn.Conv2D: FusedConv2D}.get(type(layer)):
            private.change_class(layer, kind)


def _continues(layer: nn.Layer) -> bool:
    return type(layer) is FusedConv2D and bool(private.plain_convolution(layer))


def _in_parts(layers: list[Any], pictures: paddle.Tensor) -> paddle.Tensor:
    """Channel-first pictures through convolutions and activations. The result is channel-last."""
    steps, results = [_ACTIVATIONS.get(type(layer)) or layer.on_channels_last() for layer in layers], []
    whole, left = divmod(len(pictures), PICTURES_AT_ONCE)
    sizes = [PICTURES_AT_ONCE] * whole + [left] * bool(left)
    # Not slices: Paddle copies one that does not begin at 0 value by value, fifteen times slower.
    for part in pictures.split(sizes) if len(sizes) > 1 else [pictures]:
        part = part.transpose([0, 2, 3, 1])
        for step in steps:
            part = step(part)
        results.append(part)
    return paddle.concat(results) if len(results) > 1 else results[0]


def _channels_first(pictures: paddle.Tensor) -> paddle.Tensor:
    return pictures.transpose([0, 3, 1, 2]).contiguous()


@functools.lru_cache(maxsize=32)
def _patches(count: int, height: int, width: int, kernel: int, stride: int, run: int) -> tuple[Any, int, int]:
    """Which runs of pixels make up each patch, and the height and width of the result."""
    tops, lefts = (np.arange(0, side - kernel + 1, stride) for side in (height, width))
    across = np.arange(kernel)
    picture, top, left, row, column = np.ix_(np.arange(count), tops, lefts, across, across[::run])
    places = ((picture * height + top + row) * width + left + column) // run
    return tensor(places.ravel(), "int64"), len(tops), len(lefts)
