"""Gradient steps at a low cost per call."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import paddle
from paddle.optimizer import Optimizer

from parl_agents.nn import private
from parl_agents.nn.private import FusedAdam as FusedAdam


def gradient_step(optimizer: Optimizer, loss: paddle.Tensor, max_grad_norm: float, *more: Optimizer) -> None:
    """Take one gradient step on `loss`, clipping each optimiser's gradients to the norm `max_grad_norm`.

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
    """Skip the costly gradients of the matrices in `weights`. Gradients still flow through their layers."""
    trained = [weight for weight in weights if weight.ndim > 1 and not weight.stop_gradient]
    for weight in trained:
        weight.stop_gradient = True
    try:
        yield
    finally:
        for weight in trained:
            weight.stop_gradient = False


def zero_faded_moments(optimizer: Optimizer, *more: Optimizer) -> None:
    """Set Adam's vanishingly small moments to zero. Call it every 200 updates or so.

    A dead ReLU's moments decay into subnormal numbers and stay there, and a CPU is very slow on those.
    """
    with paddle.no_grad():
        for each, kind in itertools.product((optimizer, *more), ("moment1", "moment2")):
            for moment in private.moments_of(each)[kind].values():
                moment.multiply_((moment.abs() > 1e-25).astype(moment.dtype))


class PolyakAverage:
    """Updates a target network, `copy`, from `network`. PARL's `sync_weights_to` would skip buffers."""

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
        """copy = decay * copy + (1 - decay) * network, for the weights. Buffers are copied as they are."""
        with paddle.no_grad():
            for own, value, is_weight in self._pairs:
                if decay and is_weight:
                    private.blend(own, value, decay)
                else:
                    own.copy_(value, True)
