"""Gradient steps at a low cost per call."""

import paddle


def descend(optimizer: paddle.optimizer.Optimizer, loss: paddle.Tensor, max_grad_norm: float) -> None:
    """Step down `loss`, with all gradients scaled together to a norm of at most `max_grad_norm`.

    `paddle.nn.ClipGradByGlobalNorm` does the same with several times as many calls.
    """
    optimizer.clear_grad(set_to_zero=False)
    loss.backward()
    with paddle.no_grad():
        gradients = [grad for weight in optimizer._parameter_list if (grad := weight.grad) is not None]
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
            for moment in optimizer._accumulators[kind].values():
                moment.multiply_((moment.abs() > 1e-25).astype(moment.dtype))
