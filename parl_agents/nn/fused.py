"""Faster CPU versions of Paddle's layers, with the same results, weights and exports.

On a small batch the cost is per call, so these make fewer calls. A large batch is split over two cores.
"""

import weakref
from typing import Any

import paddle
from paddle import nn

from parl_agents.nn import private
from parl_agents.nn.chain import ACTIVATIONS, Chain
from parl_agents.nn.two_cores import side_by_side, uses_second_thread

MIN_PRODUCTS_TO_PAIR = 8_000_000  # with fewer multiplications per network, a second thread does not pay
_chains = weakref.WeakKeyDictionary[nn.Layer, tuple[Any, Chain]]()


class FusedLinear(nn.Linear):
    def forward(self, rows: paddle.Tensor) -> paddle.Tensor:
        if not paddle.in_dynamic_mode():
            return super().forward(rows)
        return private.linear(*private.weight_and_bias(self), rows)


class FusedConv2D(nn.Conv2D):
    def forward(self, pictures: paddle.Tensor) -> paddle.Tensor:
        chain = _chain(self, [self], pictures)
        return chain(pictures) if chain else super().forward(pictures)


class FusedSequential(nn.Sequential):
    """Calls its layers directly, and as many of them as possible in one Chain."""

    def forward(self, values: Any) -> Any:
        if not paddle.in_dynamic_mode():
            return super().forward(values)
        layers = private.unhooked_layers(private.layers_of(self), FusedSequential)
        if layers is None or not isinstance(values, paddle.Tensor):
            return super().forward(values)
        if chain := _chain(self, layers, values):
            values = chain(values)
            layers = layers[chain.length :]
        for layer in layers:
            values = (ACTIVATIONS.get(type(layer)) or layer.forward)(values)
        return values


def both(first: nn.Layer, second: nn.Layer, rows: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
    """Return `first(rows), second(rows)`. If the work is large enough, each network gets its own core."""
    calls = []
    for network in first, second:
        layers = private.unhooked_layers([network], FusedSequential) or []
        chain = _chain(network, layers, rows)
        if not chain or chain.length < len(layers) or chain.work(rows.shape[0]) < MIN_PRODUCTS_TO_PAIR:
            return first(rows), second(rows)
        calls.append(chain.on(rows))
    one, other = side_by_side(*calls) if uses_second_thread() else [call.run() for call in calls]
    return one, other


def fuse_layers(model: nn.Layer) -> None:
    """Replace Paddle's plain layers in `model` with the fused ones, in place."""
    fused = {nn.Linear: FusedLinear, nn.Conv2D: FusedConv2D, nn.Sequential: FusedSequential}
    for layer in model.sublayers():
        if type(layer) in fused:
            private.change_class(layer, fused[type(layer)])


def _chain(network: nn.Layer, layers: list[Any], batch: paddle.Tensor) -> Chain | None:
    """The Chain of a network's `layers`, if it has one for this batch.

    Making one takes as long as a small forward pass, so it is kept until a layer or a weight is replaced.
    """
    if not (paddle.in_dynamic_mode() and batch.dtype == paddle.float32 and batch.place.is_cpu_place()):
        return None
    shape = batch.shape
    if len(shape) < 2 or not shape[0]:
        return None
    weighted = [layer for layer in layers if type(layer) in (FusedConv2D, FusedLinear)]
    weight_ids = [id(weight) for layer in weighted for weight in private.weight_and_bias(layer)]
    made_for = shape[1:], list(map(weakref.ref, layers)), weight_ids
    kept = _chains.get(network)
    if kept is None or kept[0] != made_for:
        kept = _chains[network] = made_for, Chain(layers, shape[1:], FusedConv2D, FusedLinear)
    return kept[1] if kept[1].length else None
