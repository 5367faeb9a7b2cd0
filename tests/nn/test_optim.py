import numpy as np
import paddle
import pytest

from parl_agents.nn.layers import RowLinear
from parl_agents.nn.optim import descend, zero_faded_moments
from parl_agents.nn.tensors import tensor


@pytest.mark.parametrize("limit", [0.1, 1000.0])
def test_descend_on_row_linear_equals_paddles_own_layer_and_clipping(limit):
    ours, theirs = RowLinear(3, 2), paddle.nn.Linear(3, 2)
    theirs.set_state_dict(ours.state_dict())
    plain = paddle.optimizer.SGD(0.1, ours.parameters())
    clipping = paddle.optimizer.SGD(0.1, theirs.parameters(), grad_clip=paddle.nn.ClipGradByGlobalNorm(limit))
    for rows in (1, 2, 5):
        inputs = tensor(np.random.default_rng(rows).normal(size=(rows, 3)))
        descend(plain, (ours(inputs) - 1).square().sum(), limit)
        clipping.clear_grad()
        (theirs(inputs) - 1).square().sum().backward()
        clipping.step()
    for mine, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
        np.testing.assert_allclose(mine.numpy(), reference.numpy(), atol=1e-5)


def test_only_faded_moments_are_zeroed():
    layer = RowLinear(2, 1)
    adam = paddle.optimizer.Adam(parameters=layer.parameters())
    descend(adam, layer(tensor([[1e-30, 1.0]])).sum(), 10.0)
    zero_faded_moments(adam)
    assert adam._accumulators["moment1"][layer.weight.name].numpy().ravel().tolist() == [
        0,
        pytest.approx(0.1),
    ]
