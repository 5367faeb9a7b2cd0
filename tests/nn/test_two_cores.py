import copy
import threading

import numpy as np
import paddle
import pytest
from paddle import nn

from parl_agents import evaluate, load_agent, train
from parl_agents.errors import InputError
from parl_agents.nn import chain, fused, two_cores
from parl_agents.nn.fused import both, fuse_layers
from parl_agents.nn.tensors import tensor
from parl_agents.storage import checkpoint
from tests.stored import tasks
from tests.support import tiny_run

RNG = np.random.default_rng(0)
ROWS, PICTURES = RNG.normal(size=(257, 5)), RNG.normal(size=(7, 3, 10, 9))


@pytest.fixture(autouse=True)
def every_batch_is_large(monkeypatch):
    monkeypatch.setattr(chain, "MIN_PRODUCTS_TO_SPLIT", 1)
    monkeypatch.setattr(chain, "PATCH_VALUES_AT_ONCE", 2000)
    monkeypatch.setattr(fused, "MIN_PRODUCTS_TO_PAIR", 1)
    monkeypatch.setattr(chain, "MANY_ROWS", 2)
    paddle.seed(0)
    with two_cores.on_two_cores():
        yield


def for_rows():
    tied = nn.Linear(4, 4)
    return nn.Sequential(nn.Linear(5, 4, bias_attr=False), nn.Tanh(), tied, nn.Sequential(nn.ReLU(), tied))


def for_pictures():
    convolutions = [nn.Conv2D(3, 4, 4, 2), nn.ReLU(), nn.Conv2D(4, 2, 3, padding=1), nn.Tanh()]
    return nn.Sequential(nn.Pad2D([1, 2, 0, 3], "replicate"), *convolutions, nn.Flatten(), nn.Linear(50, 3))


def with_batch_statistics():
    return nn.Sequential(nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.Pad2D(1), nn.Conv2D(4, 2, 3))


def with_padding_left_over():
    return nn.Sequential(nn.Conv2D(3, 4, 3), nn.Pad2D(1, "replicate"), nn.Tanh(), nn.Linear(9, 2))


def plain_and_fused(make):
    plain = nn.Sequential(make())
    quick = copy.deepcopy(plain)
    fuse_layers(quick)
    return plain, quick


def leaf(values):
    result = tensor(values)
    result.stop_gradient = False
    return result


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        assert (one is None) == (other is None)
        if one is not None:
            np.testing.assert_allclose(one.numpy(), other.numpy(), atol=2e-4, rtol=2e-4)


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (for_rows, ROWS),
        (for_pictures, PICTURES),
        (with_batch_statistics, PICTURES),
        (with_padding_left_over, PICTURES),
    ],
)
@pytest.mark.parametrize("many_pictures", [1, 10**9], ids=["as small pictures", "as large pictures"])
def test_halves_give_paddles_outputs_and_gradients(monkeypatch, many_pictures, make, values):
    monkeypatch.setattr(chain, "MANY_PICTURES", many_pictures)

    def results(network):
        network.parameters()[1].stop_gradient = True
        batch = leaf(values)
        output = network(batch)
        output.square().sum().backward()
        network(batch).sum().backward()
        with paddle.no_grad():
            acted = network(batch)
        assert acted.stop_gradient
        return [output, acted, batch.grad, *(weight.grad for weight in network.parameters())]

    assert_same(*map(results, plain_and_fused(make)))


def test_two_networks_side_by_side_give_paddles_gradients():
    def results(first, second, run):
        batch = leaf(ROWS)
        one, other = run(first[0], second[0], batch)
        (one * other.exp()).mean().backward()
        return [one, other, batch.grad, *(w.grad for w in first.parameters() + second.parameters())]

    plain, quick = zip(plain_and_fused(for_rows), plain_and_fused(for_rows), strict=True)
    assert_same(results(*quick, both), results(*plain, lambda a, b, rows: (a(rows), b(rows))))


def test_the_two_sides_run_at_the_same_time():
    meeting = threading.Barrier(2, timeout=20)
    call = two_cores.Call(lambda value: value + meeting.wait(), [leaf([1.0])])
    assert sorted(result.item() for result in two_cores.side_by_side(call, call)) == [1, 2]


def penalty_gradients(network, values):
    batch = leaf(values)
    (slope,) = paddle.grad(network(batch).sin().sum(), batch, create_graph=True)
    slope.square().mean().backward()
    return [weight.grad for weight in network.parameters()]


def test_second_derivatives_are_right_or_refused():
    plain, quick = plain_and_fused(for_rows)
    assert_same(penalty_gradients(quick, ROWS[:1]), penalty_gradients(plain, ROWS[:1]))
    with two_cores.on_two_cores(False):
        assert_same(penalty_gradients(quick, ROWS), penalty_gradients(plain, ROWS))
    with pytest.raises((InputError, OSError), match="on_two_cores"):  # Paddle wraps a backward pass's errors
        penalty_gradients(quick, ROWS)


@pytest.mark.parametrize("many_pictures", [1, 10**9], ids=["as small pictures", "as large pictures"])
def test_second_derivatives_pass_through_convolutions(monkeypatch, many_pictures):
    monkeypatch.setattr(chain, "MANY_PICTURES", many_pictures)
    plain, quick = plain_and_fused(lambda: nn.Sequential(nn.Conv2D(3, 4, 3, padding=1), nn.Tanh()))
    with two_cores.on_two_cores(False):
        assert_same(penalty_gradients(quick, PICTURES), penalty_gradients(plain, PICTURES))


def test_a_second_backward_pass_is_refused_and_does_not_crash():
    loss = plain_and_fused(for_rows)[1](leaf(ROWS)).sum()
    loss.backward(retain_graph=True)
    with pytest.raises((InputError, OSError), match="on_two_cores"):
        loss.backward()


def test_a_run_is_the_same_whether_or_not_the_second_core_is_used(workdir, no_curve, monkeypatch):
    settings = {"steps": 1024, "num_envs": 8, "rollout_steps": 64, "epochs": 2, "eval_episodes": 1}
    train("ppo", "CartPole-v1", **settings, output="two", quiet=True)
    monkeypatch.setattr(two_cores, "has_spare_core", False)
    train("ppo", "CartPole-v1", **settings, output="one", quiet=True)
    np.testing.assert_equal(*(checkpoint.read(f"{run}/last.safetensors")["agent"] for run in ("one", "two")))


@pytest.mark.thorough
@pytest.mark.parametrize("algo", ["ppo", "dqn", "sac", "td3", "bc", "diffusion", "iql"])
def test_each_algorithm_learns_the_same_from_halves_as_from_whole_batches(
    workdir, no_curve, monkeypatch, algo
):
    env = tasks.Rover if algo == "dqn" else tasks.Arm

    def weights(output):
        if algo in ("bc", "diffusion", "iql"):
            settings = {"dataset": "demos.npz", "hidden": 8, "batch_size": 8, "steps": 3, "eval_episodes": 1}
            settings |= {"pred_horizon": 3, "action_horizon": 2} if algo == "diffusion" else {}
            train(algo, env, **settings, output=output, quiet=True)
        else:
            tiny_run(algo, output, env, steps=80)
        agent = load_agent(f"{output}/last.safetensors")
        return np.concatenate([weight.numpy().ravel() for weight in agent.alg.model.parameters()])

    evaluate(lambda obs: obs["speed"] / 2, tasks.Arm, episodes=4, record="demos.npz", format="npz")
    from_halves = weights("halves")
    monkeypatch.setattr(chain, "MIN_PRODUCTS_TO_SPLIT", 10**15)
    monkeypatch.setattr(fused, "MIN_PRODUCTS_TO_PAIR", 10**15)
    # Adam turns a gradient that is only rounding into a whole step, so a few weights may differ.
    assert np.mean(abs(from_halves - weights("whole")) < 1e-5) > 0.99
