"""Faster CPU versions of Paddle's layers, with the same results, weights and exports.

On a small batch the cost is per call, so these make fewer calls. A large batch is split over two cores.
"""

import math
from typing import Any

import paddle
from paddle import nn

from parl_agents.nn import private
from parl_agents.nn.chain import ACTIVATIONS, Chain
from parl_agents.nn.two_cores import side_by_side, uses_second_thread

MANY_ROWS = 256  # with fewer, a linear layer's time goes to reading its weights
MIN_PRODUCTS_TO_PAIR = 8_000_000  # with fewer multiplications per network, a second thread does not pay


class FusedLinear(nn.Linear):
    def forward(self, rows: paddle.Tensor) -> paddle.Tensor:
        if not paddle.in_dynamic_mode():
            return super().forward(rows)
        return private.linear(*private.weight_and_bias(self), rows)


class FusedConv2D(nn.Conv2D):
    def forward(self, pictures: paddle.Tensor) -> paddle.Tensor:
        if paddle.in_dynamic_mode() and (chain := _chain([self], pictures)).layers:
            return chain(pictures)
        return super().forward(pictures)


class FusedSequential(nn.Sequential):
    """Calls its layers directly. Pictures and large batches go through as many as possible in one Chain."""

    def forward(self, values: Any) -> Any:
        if not paddle.in_dynamic_mode():
            return super().forward(values)
        layers = private.unhooked_layers(private.layers_of(self), FusedSequential)
        if layers is None or not isinstance(values, paddle.Tensor):
            return super().forward(values)
        if values.ndim == 4 or _products(layers, values) >= MIN_PRODUCTS_TO_PAIR:
            chain = _chain(layers, values)
            if chain.layers:
                values = chain(values)
                layers = layers[len(chain.layers) :]
        for layer in layers:
            values = (ACTIVATIONS.get(type(layer)) or layer.forward)(values)
        return values


def both(first: nn.Layer, second: nn.Layer, rows: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
    """Return `first(rows), second(rows)`. If the work is large enough, each network gets its own core."""
    if paddle.in_dynamic_mode() and rows.shape[0] >= MANY_ROWS:
        stacks = [private.unhooked_layers([network], FusedSequential) or [] for network in (first, second)]
        if all(_products(layers, rows) >= MIN_PRODUCTS_TO_PAIR for layers in stacks):
            chains = [_chain(layers, rows) for layers in stacks]
            if [chain.layers for chain in chains] == stacks:
                calls = [chain.on(rows) for chain in chains]
                one, other = side_by_side(*calls) if uses_second_thread() else [call.run() for call in calls]
                return one, other
    return first(rows), second(rows)


def fuse_layers(model: nn.Layer) -> None:
    """Replace Paddle's plain layers in `model` with the fused ones, in place."""
    fused = {nn.Linear: FusedLinear, nn.Conv2D: FusedConv2D, nn.Sequential: FusedSequential}
    for layer in model.sublayers():
        if type(layer) in fused:
            private.change_class(layer, fused[type(layer)])


def _products(layers: list[Any], rows: paddle.Tensor) -> int:
    """The multiplications of the linear layers, or 0 for a small batch. This is far quicker than a Chain."""
    if rows.ndim != 2 or rows.shape[0] < MANY_ROWS:
        return 0
    weights = [private.weight_and_bias(layer)[0] for layer in layers if type(layer) is FusedLinear]
    return rows.shape[0] * sum(math.prod(weight.shape) for weight in weights)


def _chain(layers: list[Any], batch: paddle.Tensor) -> Chain:
    return Chain(layers, batch, FusedConv2D, FusedLinear)
