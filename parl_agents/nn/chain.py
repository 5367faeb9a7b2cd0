"""Consecutive layers as one function of a batch and their weights, which can be run on each half of it."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import paddle
from paddle import nn

from parl_agents.nn import convolution, private
from parl_agents.nn.convolution import NO_EDGES, Geometry
from parl_agents.nn.private import ops
from parl_agents.nn.two_cores import Call, side_by_side

ACTIVATIONS = {nn.ReLU: ops.relu, nn.Tanh: ops.tanh}
MIN_PRODUCTS_TO_SPLIT = 20_000_000  # with fewer multiplications, a second thread costs more than it saves
PATCH_VALUES_AT_ONCE = 1 << 20  # this many values still fit in the CPU's cache


class Chain:
    """The leading `layers` that are known to treat each row of `batch` independently, as one function.

    Those are convolutions of the class `conv`, a Flatten, and layers of the class `linear`, in that order,
    with activations anywhere. The attribute `layers` lists the ones taken, and may be empty.
    """

    def __init__(self, layers: Sequence[Any], batch: paddle.Tensor, conv: type, linear: type) -> None:
        self.layers: list[Any] = []
        self.products = 0  # the multiplications in a forward pass
        self._weights: list[Any] = []
        self._on_pixels: list[Any] = []  # a Geometry for each convolution, and activations
        self._on_rows: list[Any] = []  # None for each linear layer, and other functions
        self._rows, *self._shape = batch.shape
        self._pictures_at_once = self._rows
        if self._rows and batch.dtype == paddle.float32 and batch.place.is_cpu_place():
            if len(self._shape) == 3:
                self._add_convolutions(layers, conv)
            self._add_linear_layers(layers[len(self.layers) :], linear)

    def __call__(self, batch: paddle.Tensor) -> paddle.Tensor:
        if self._rows == 1 or self.products < MIN_PRODUCTS_TO_SPLIT:
            return self._forward(batch, *self._weights)
        halves = ops.split(batch, [self._rows // 2, self._rows - self._rows // 2], 0)
        return paddle.concat(side_by_side(*map(self.on, halves)))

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
            self.layers = list(layers[: place + 1])
            edges = NO_EDGES

    def _add_convolution(self, layer: Any, geometry: Geometry) -> None:
        weight, bias = private.weight_and_bias(layer)
        filters, *patch = weight.shape
        self._shape = [filters, *geometry.output_sides]
        patch_values = math.prod([*self._shape[1:], *patch])
        self._pictures_at_once = min(self._pictures_at_once, max(PATCH_VALUES_AT_ONCE // patch_values, 1))
        self.products += self._rows * patch_values * filters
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
                self.products += self._rows * math.prod(weight.shape)
                self._weights += [weight, bias]
                self._on_rows.append(None)
            elif kind in ACTIVATIONS and has_rows:
                self._on_rows.append(ACTIVATIONS[kind])
            else:
                return
            self.layers.append(layer)

    def _forward(self, values: paddle.Tensor, *weights: Any) -> paddle.Tensor:
        remaining = iter(weights)
        steps: list[Callable[[paddle.Tensor], paddle.Tensor]] = []
        for step in self._on_pixels:
            if isinstance(step, Geometry):
                step = partial(
                    convolution.convolve, step, convolution.as_matrix(next(remaining)), next(remaining)
                )
            steps.append(step)
        if steps:
            values = convolution.on_pixels(steps, values, self._shape[1:], self._pictures_at_once)
        for step in self._on_rows:
            values = step(values) if step else private.linear(next(remaining), next(remaining), values)
        return values
