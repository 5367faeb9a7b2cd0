import copy
import gc
import weakref

import numpy as np
import paddle
import pytest
from paddle import nn

from parl_agents.nn import chain
from parl_agents.nn.fused import FusedConv2D, FusedLinear, FusedSequential, fuse_layers
from parl_agents.nn.optim import frozen
from parl_agents.nn.tensors import tensor


def results(network, values):
    values = tensor(values)
    values.stop_gradient = False
    output = network(values)
    (output * tensor(np.random.default_rng(1).normal(size=output.shape))).sum().backward()
    gradients = [weight.grad for weight in network.parameters() if not weight.stop_gradient]
    return [part.numpy() for part in [output, values.grad, *gradients]]


@pytest.mark.parametrize("many_pictures", [1, 10**9], ids=["as small pictures", "as large pictures"])
@pytest.mark.parametrize("kind", [FusedSequential, nn.Sequential])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 36, 44), {"kernel_size": 8, "stride": 4}),
        ((35, 3, 13, 11), {"kernel_size": 4, "stride": 2}),
        ((1, 3, 9, 10), {"kernel_size": 3, "padding": 2, "bias_attr": False}),
        ((2, 3, 14, 14), {"kernel_size": 2, "stride": 4}),
        ((2, 3, 9, 9), {"kernel_size": (3, 1)}),
        ((2, 3, 9, 9), {"kernel_size": 3, "dilation": 2}),
        ((2, 3, 9, 9), {"kernel_size": 3, "groups": 3}),
        ((2, 3, 9, 9), {"kernel_size": 3, "stride": 2, "padding": "SAME"}),
        ((2, 3, 9, 9), {"kernel_size": 3, "padding": 1, "padding_mode": "reflect"}),
    ],
)
def test_outputs_and_gradients_are_those_of_paddles_layers(monkeypatch, many_pictures, kind, shape, options):
    monkeypatch.setattr(chain, "MANY_PICTURES", many_pictures)
    paddle.seed(0)
    layers = [nn.Conv2D(3, 6, **options), nn.Tanh(), nn.Conv2D(6, 4, 2), nn.ReLU(), nn.Flatten(2)]
    values = np.random.default_rng(0).normal(size=shape)
    layers += [nn.Linear(nn.Sequential(*layers)(tensor(values)).shape[-1], 3), nn.Flatten(), nn.Linear(12, 2)]
    layers[2].bias.stop_gradient = True
    plain, quick = nn.Sequential(*layers), kind(*copy.deepcopy(layers))
    fuse_layers(quick)
    assert (type(quick[0]), type(quick[5])) == (FusedConv2D, FusedLinear)
    for ours, theirs in zip(results(quick, values), results(plain, values), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-4)


def test_a_network_follows_changes_made_after_its_first_call():
    plain = nn.Sequential(nn.Pad2D(1, "replicate"), nn.Conv2D(2, 3, 3), nn.ReLU(), nn.Conv2D(3, 2, 2))
    quick = FusedSequential(*copy.deepcopy(plain))
    fuse_layers(quick)
    rng = np.random.default_rng(0)
    weight = nn.initializer.Assign(rng.normal(size=(3, 2, 3, 3)).astype("float32"))
    changes = [
        lambda network: None,
        lambda network: network.add_sublayer("2", nn.Tanh()),
        lambda network: network.add_sublayer("0", nn.Pad2D([2, 0, 0, 1], "replicate")),
        lambda network: setattr(network[1], "weight", network[1].create_parameter([3, 2, 3, 3], weight)),
        lambda network: setattr(network[3], "bias", None),
    ]
    for change in changes:
        change(plain)
        change(quick)
        for side in 6, 7, 6:
            pictures = tensor(rng.normal(size=(2, 2, side, side)))
            np.testing.assert_allclose(quick(pictures).numpy(), plain(pictures).numpy(), atol=1e-4)


def test_a_weight_that_a_hook_computes_is_never_stale():
    layer = nn.utils.weight_norm(FusedConv2D(2, 3, 3, bias_attr=False))
    pictures = tensor(np.ones((1, 2, 5, 5)))
    before = layer(pictures).numpy()
    layer.weight_g.set_value(2 * layer.weight_g.numpy())
    np.testing.assert_allclose(layer(pictures).numpy(), 2 * before, atol=1e-5)


def test_a_network_that_was_used_can_be_freed():
    network = FusedConv2D(2, 3, 3)
    network(tensor(np.ones((1, 2, 5, 5))))
    reference = weakref.ref(network)
    del network
    gc.collect()
    assert reference() is None


def test_hooks_are_called():
    stack, seen = FusedSequential(FusedLinear(2, 2), nn.ReLU()), []
    stack[1].register_forward_post_hook(lambda *call: seen.append(1))
    stack(tensor([[1, 2]]))
    assert seen == [1]


def test_a_gradient_passes_through_frozen_weights():
    layer, rows = FusedLinear(2, 1), tensor([[1, 2]])
    rows.stop_gradient = False
    with frozen(layer.parameters()):
        layer(rows).sum().backward()
    assert layer.weight.grad is None and not layer.weight.stop_gradient
    assert np.array_equal(rows.grad.numpy(), layer.weight.numpy().T)
