"""Switching layers such as Dropout and BatchNorm between training and evaluation mode, cheaply."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from paddle.nn import Flatten, Layer, ReLU, Tanh

from parl_agents.nn.fused import FusedConv2D, FusedLinear, FusedSequential

_SAME_IN_BOTH = {Flatten, ReLU, Tanh, FusedConv2D, FusedLinear, FusedSequential}  # so they need no switching


class Modes:
    """Each layer's `training` flag in two modes, `acting` and `learning`.

    A network that is not trained, such as a target, stays in evaluation mode. So does a layer that its Model
    has put in evaluation mode. A Model's own `train` and `eval` methods are respected.
    """

    def __init__(self, trained: Iterable[Layer], others: Iterable[Layer] = ()) -> None:
        trained = list(trained)
        networks = [*others, *trained]
        layers = [layer for network in networks for layer in network.sublayers(include_self=True)]
        self._layers = [layer for layer in layers if type(layer) not in _SAME_IN_BOTH]
        before = [layer.training for layer in layers]
        pinned = {
            id(layer) for root in trained if root.training for layer in root.sublayers() if not layer.training
        }
        for network in networks:
            network.eval()
        self.acting = [layer.training for layer in self._layers]
        for network in trained:
            network.train()
        self.learning = [layer.training and id(layer) not in pinned for layer in self._layers]
        for layer, flag in zip(layers, before, strict=True):
            layer.training = flag
        self.current: list[bool] | None = None  # the mode of the agent's method that is running

    def switch(self, flags: Sequence[bool]) -> list[bool]:
        """Set these flags, and return those that were set before."""
        before = [layer.training for layer in self._layers]
        for layer, flag in zip(self._layers, flags, strict=True):
            layer.__dict__["training"] = flag  # Layer.__setattr__ takes ten times as long
        return before

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        before = self.switch(self.acting)
        try:
            yield
        finally:
            self.switch(before)
