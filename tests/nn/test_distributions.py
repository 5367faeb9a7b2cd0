from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from parl_agents.nn.distributions import ProductDistribution, draw
from parl_agents.nn.tensors import tensor


def test_a_product_of_choices_and_gaussians_matches_scipy():
    rng, policy = np.random.default_rng(0), ProductDistribution([2, 4], values=2)
    output, log_std = rng.normal(size=(9, 8)).astype("float32"), rng.normal(size=8).astype("float32")
    action = policy.sample(output, log_std, rng)
    first, second = special.softmax(output[:, :2], axis=1), special.softmax(output[:, 2:6], axis=1)
    gaussian, rows = stats.norm(output[:, 6:], np.exp(log_std[6:])), np.arange(9)
    chosen = first[rows, action[:, 0].astype(int)] * second[rows, action[:, 1].astype(int)]
    entropy = stats.entropy(first, axis=1) + stats.entropy(second, axis=1) + gaussian.entropy().sum(1)

    log_prob, log_probs = policy.log_prob(tensor(output), tensor(log_std), policy.as_tensor(action))
    expected = np.log(chosen) + gaussian.logpdf(action[:, 2:]).sum(1)
    np.testing.assert_allclose(log_prob.numpy()[:, 0], expected, rtol=1e-4)
    assert policy.entropy(log_probs, tensor(log_std)).item() == pytest.approx(entropy.mean(), rel=1e-5)
    assert policy.entropy(log_probs.numpy(), log_std) == pytest.approx(entropy.mean(), rel=1e-5)


def test_choices_are_drawn_by_their_probabilities():
    logits = np.log([[0.2, 0.8, 0.1, 0.3, 0.6]]).repeat(20_000, axis=0)
    drawn = ProductDistribution([2, 3], values=0).sample(logits, np.zeros(5), np.random.default_rng(0))
    shares = np.concatenate([np.bincount(column) / 20_000 for column in drawn.T])
    np.testing.assert_allclose(shares, [0.2, 0.8, 0.1, 0.3, 0.6], atol=0.015)


def test_rounding_never_gives_an_action_of_probability_zero():
    highest = SimpleNamespace(random=lambda shape: np.full(shape, 1 - 2**-53))
    assert draw(np.float32([[0.5, 0.4999999, 0]]), highest).tolist() == [1]
