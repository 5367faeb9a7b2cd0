import numpy as np
import paddle
import pytest

from parl_agents.nn.layers import FusedLinear
from parl_agents.nn.optim import FusedAdam, gradient_step, zero_faded_moments
from parl_agents.nn.tensors import tensor


@pytest.mark.parametrize("limit", [0.1, 1000.0])
def test_a_gradient_step_on_a_fused_layer_equals_paddles_own_layer_and_clipping(limit):
    ours, theirs = FusedLinear(3, 2), paddle.nn.Linear(3, 2)
    theirs.set_state_dict(ours.state_dict())
    plain = paddle.optimizer.SGD(0.1, ours.parameters())
    clipping = paddle.optimizer.SGD(0.1, theirs.parameters(), grad_clip=paddle.nn.ClipGradByGlobalNorm(limit))
    for rows in (1, 2, 5):
        inputs = tensor(np.random.default_rng(rows).normal(size=(rows, 3)))
        gradient_step(plain, (ours(inputs) - 1).square().sum(), limit)
        clipping.clear_grad()
        (theirs(inputs) - 1).square().sum().backward()
        clipping.step()
    for mine, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
        np.testing.assert_allclose(mine.numpy(), reference.numpy(), atol=1e-5)


def test_only_faded_moments_are_zeroed():
    layer = FusedLinear(2, 1)
    adam = paddle.optimizer.Adam(parameters=layer.parameters())
    gradient_step(adam, layer(tensor([[1e-30, 1.0]])).sum(), 10.0)
    zero_faded_moments(adam)
    state = adam.state_dict()
    (moment,) = (state[name] for name in state if name.startswith(f"{layer.weight.name}_moment1"))
    assert moment.numpy().ravel().tolist() == [0, pytest.approx(0.1)]


def test_fused_adam_equals_paddles_plain_one_while_layers_freeze_and_thaw():
    ours, theirs = (paddle.nn.Sequential(kind(3, 3), kind(3, 2)) for kind in (FusedLinear, paddle.nn.Linear))
    theirs.set_state_dict(ours.state_dict())
    optimizers = (
        FusedAdam(0.1, parameters=ours.parameters()),
        paddle.optimizer.Adam(0.1, parameters=theirs.parameters()),
    )
    for frozen in [(0, 1), (), (3,), (2,), (1, 2, 3), ()]:
        for network, optimizer in zip((ours, theirs), optimizers, strict=True):
            for index, weight in enumerate(network.parameters()):
                weight.stop_gradient = index in frozen
            gradient_step(optimizer, network(tensor([[1, 2, 3], [0, -1, 1]])).square().sum(), 1000.0)
    for mine, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
        np.testing.assert_allclose(mine.numpy(), reference.numpy(), atol=1e-5)


def test_fused_adam_keeps_a_weights_own_rate():
    layer = paddle.nn.Linear(
        1, 1, paddle.ParamAttr(learning_rate=0.5, initializer=paddle.nn.initializer.Constant(0))
    )
    gradient_step(FusedAdam(0.1, layer.parameters()), layer(tensor([[1]])).sum(), 1000.0)
    assert (layer.weight.item(), layer.bias.item()) == pytest.approx((-0.05, -0.1))
