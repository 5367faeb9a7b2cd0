"""Gradient steps at a low cost per call."""

import paddle

from parl_agents.nn import private
from parl_agents.nn.private import FusedAdam

__all__ = ["Follower", "FusedAdam", "descend", "zero_faded_moments"]


def descend(optimizer: paddle.optimizer.Optimizer, loss: paddle.Tensor, max_grad_norm: float) -> None:
    """Step down `loss`, with all gradients scaled together to a norm of at most `max_grad_norm`.

    `paddle.nn.ClipGradByGlobalNorm` does the same with several times as many calls.
    """
    optimizer.clear_grad(set_to_zero=False)
    loss.backward()
    with paddle.no_grad():
        gradients = [grad for weight in private.weights_of(optimizer) if (grad := weight.grad) is not None]
        joined = paddle.concat([grad.flatten() for grad in gradients])
        norm = paddle.matmul(joined, joined).item() ** 0.5
        if norm > max_grad_norm:
            for grad in gradients:
                grad.scale_(max_grad_norm / norm)
    optimizer.step()


def zero_faded_moments(optimizer: paddle.optimizer.Optimizer) -> None:
    """Call every 200 updates or so, with Adam and ReLU.

    A dead unit's moments decay into subnormal numbers and stay there, and a CPU is very slow on those.
    """
    with paddle.no_grad():
        for kind in ("moment1", "moment2"):
            for moment in private.moments_of(optimizer)[kind].values():
                moment.multiply_((moment.abs() > 1e-25).astype(moment.dtype))


class Follower:
    """Keeps a copy of a network in step with it. PARL's `sync_weights_to` would leave buffers behind."""

    unsaved = ("_pairs",)

    def __init__(self, copy: paddle.nn.Layer, network: paddle.nn.Layer) -> None:
        self._pairs = list(zip(copy.state_dict().values(), network.state_dict().values(), strict=True))

    @paddle.no_grad()
    def follow(self, decay: float = 0.0) -> None:
        """Move the copy's weights towards the network's, keeping `decay` of them. Buffers are copied."""
        for own, value in self._pairs:
            if decay and private.is_parameter(value):
                own.scale_(decay).add_(value.scale(1 - decay))
            else:
                own.copy_(value, True)
