"""Consecutive layers as one function of a batch and their weights, which can be run on each half of it."""

import math
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import nn

from parl_agents.nn import convolution, private, small_convolution
from parl_agents.nn.convolution import NO_EDGES, Convolution, Geometry
from parl_agents.nn.private import ops
from parl_agents.nn.two_cores import Call, side_by_side

ACTIVATIONS = {nn.ReLU: ops.relu, nn.Tanh: ops.tanh}
MIN_PRODUCTS_TO_SPLIT = 20_000_000  # with fewer multiplications, a second thread costs more than it saves
MANY_ROWS = 256  # with fewer, a linear layer's time goes to reading its weights
PATCH_VALUES_AT_ONCE = 1 << 20  # this many values still fit in the CPU's cache
MANY_PICTURES = 32  # pictures count as small if the patches of this many fit there


class Chain:
    """The leading `layers` that are known to treat each row of a batch independently, as one function.

    Those are convolutions of the class `conv`, a Flatten, and layers of the class `linear`, in that order,
    with activations anywhere. `length` is the number of layers taken, and may be 0. A batch must be float32
    on the CPU, with rows of the given `shape`.
    """

    def __init__(self, layers: Sequence[Any], shape: Sequence[int], conv: type, linear: type) -> None:
        self.length = 0
        self._products = 0  # the multiplications for one row
        self._weights: list[Any] = []
        self._on_pixels: list[Any] = []  # a Geometry for each convolution, and activations
        self._on_rows: list[Any] = []  # None for each linear layer, and other functions
        self._shape = list(shape)  # after the convolutions
        self._pictures_at_once = PATCH_VALUES_AT_ONCE
        if len(shape) == 3:
            self._add_convolutions(layers, conv)
        self._add_linear_layers(layers[self.length :], linear)

    def __call__(self, batch: paddle.Tensor) -> paddle.Tensor:
        rows = batch.shape[0]
        if self.work(rows) < MIN_PRODUCTS_TO_SPLIT:
            return self._forward(batch, *self._weights)
        halves = ops.split(batch, [rows // 2, rows - rows // 2], 0)
        return paddle.concat(side_by_side(*map(self.on, halves)))

    def work(self, rows: int) -> int:
        """The multiplications in a forward pass, or 0 if there are too few rows to share between cores."""
        return rows * self._products if rows >= (2 if self._on_pixels else MANY_ROWS) else 0

    def on(self, batch: paddle.Tensor) -> Call:
        """The forward pass on `batch`, as a Call for `side_by_side`."""
        return Call(self._forward, [batch, *self._weights])

    def _add_convolutions(self, layers: Sequence[Any], conv: type) -> None:
        edges = NO_EDGES  # of a padding layer, which becomes part of the convolution after it
        for place, layer in enumerate(layers):
            kind = type(layer)
            if kind is nn.Pad2D and edges == NO_EDGES and (edges := private.repeated_edges(layer)):
                continue
            if kind is conv and (geometry := convolution.geometry_for(layer, self._shape, edges)):
                self._add_convolution(layer, geometry)
            elif kind in ACTIVATIONS and self._on_pixels and edges == NO_EDGES:
                self._on_pixels.append(ACTIVATIONS[kind])
            else:
                return
            self.length = place + 1
            edges = NO_EDGES

    def _add_convolution(self, layer: Any, geometry: Geometry) -> None:
        weight, bias = private.weight_and_bias(layer)
        filters, *patch = weight.shape
        self._shape = [filters, *geometry.output_sides]
        patch_values = math.prod([*self._shape[1:], *patch])
        self._pictures_at_once = min(self._pictures_at_once, max(PATCH_VALUES_AT_ONCE // patch_values, 1))
        self._products += patch_values * filters
        self._weights += [weight, bias]
        self._on_pixels.append(geometry)

    def _add_linear_layers(self, layers: Sequence[Any], linear: type) -> None:
        has_rows = len(self._shape) == 1
        for layer in layers:
            kind = type(layer)
            if kind is nn.Flatten and self._on_pixels and (layer.start_axis, layer.stop_axis) == (1, -1):
                self._on_rows.append(lambda values: ops.flatten(values, 1, -1))
                has_rows = True
            elif kind is linear and has_rows:
                weight, bias = private.weight_and_bias(layer)
                self._products += math.prod(weight.shape)
                self._weights += [weight, bias]
                self._on_rows.append(None)
            elif kind in ACTIVATIONS and has_rows:
                self._on_rows.append(ACTIVATIONS[kind])
            else:
                return
            self.length += 1

    def _forward(self, values: paddle.Tensor, *weights: Any) -> paddle.Tensor:
        remaining = iter(weights)
        if self._on_pixels:
            steps = [
                Convolution(step, next(remaining), next(remaining)) if isinstance(step, Geometry) else step
                for step in self._on_pixels
            ]
            layout = small_convolution if self._pictures_at_once >= MANY_PICTURES else convolution
            values = layout.forward(steps, _split(values, self._pictures_at_once), self._shape)
        for step in self._on_rows:
            values = step(values) if step else private.linear(next(remaining), next(remaining), values)
        return values


def _split(batch: paddle.Tensor, size: int) -> Sequence[paddle.Tensor]:
    """Parts of up to `size` rows. Paddle would copy slices value by value, fifteen times slower."""
    count = batch.shape[0]
    if count <= size:
        return [batch]
    return ops.split(batch, [min(size, count - start) for start in range(0, count, size)], 0)
