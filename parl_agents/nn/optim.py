"""Gradient steps at a low cost per call."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import paddle
from paddle.optimizer import Optimizer

from parl_agents.nn import private
from parl_agents.nn.private import FusedAdam as FusedAdam


def gradient_step(optimizer: Optimizer, loss: paddle.Tensor, max_grad_norm: float, *more: Optimizer) -> None:
    """Step down `loss`, with each optimiser's gradients scaled together to a norm of at most `max_grad_norm`.

    `paddle.nn.ClipGradByGlobalNorm` does the same with several times as many calls.
    """
    groups = [(each, private.weights_of(each)) for each in (optimizer, *more)]
    for _, weights in groups:
        for weight in weights:
            weight.clear_gradient(False)
    loss.backward()
    for each, weights in groups:
        gradients = [grad for weight in weights if (grad := weight.grad) is not None]
        if (norm := private.norm(gradients)) > max_grad_norm:
            private.scale_all(gradients, max_grad_norm / norm)
        each.step()


@contextmanager
def frozen(weights: Sequence[paddle.Tensor]) -> Iterator[None]:
    """Gradients pass through these weights' layers, and the costly ones, of their matrices, are left out."""
    trained = [weight for weight in weights if weight.ndim > 1 and not weight.stop_gradient]
    for weight in trained:
        weight.stop_gradient = True
    try:
        yield
    finally:
        for weight in trained:
            weight.stop_gradient = False


def zero_faded_moments(optimizer: Optimizer, *more: Optimizer) -> None:
    """Call every 200 updates or so, with Adam and ReLU.

    A dead unit's moments decay into subnormal numbers and stay there, and a CPU is very slow on those.
    """
    with paddle.no_grad():
        for each, kind in itertools.product((optimizer, *more), ("moment1", "moment2")):
            for moment in private.moments_of(each)[kind].values():
                moment.multiply_((moment.abs() > 1e-25).astype(moment.dtype))


class PolyakAverage:
    """Keeps a copy of a network in step with it. PARL's `sync_weights_to` would leave buffers behind."""

    unsaved = ("_pairs",)

    def __init__(
        self, copy: paddle.nn.Layer, network: paddle.nn.Layer, skipping: Iterable[paddle.Tensor] = ()
    ) -> None:
        pairs = zip(copy.state_dict().values(), network.state_dict().values(), strict=True)
        skipped = set(map(id, skipping))
        self._pairs = [
            (own, value, private.is_parameter(value)) for own, value in pairs if id(value) not in skipped
        ]

    def update(self, decay: float = 0.0) -> None:
        """Move the copy's weights towards the network's, keeping `decay` of them. Buffers are copied."""
        with paddle.no_grad():
            for own, value, is_weight in self._pairs:
                if decay and is_weight:
                    private.blend(own, value, decay)
                else:
                    own.copy_(value, True)
