"""One gradient step."""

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
