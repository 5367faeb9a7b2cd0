import numpy as np
import pytest
from scipy import special, stats

from parl_agents.algorithms.ppo.agent import PPOAgent
from parl_agents.algorithms.ppo.algorithm import PPO
from parl_agents.algorithms.ppo.config import Config
from parl_agents.algorithms.ppo.model import ActorCritic
from parl_agents.algorithms.ppo.train import explained_variance, gae, minibatches, with_advantages
from parl_agents.algorithms.ppo.values import ValueScale
from parl_agents.nn.tensors import tensor
from parl_agents.runtime import Actor
from tests.toys import Counter


def column(*values):
    return np.array(values)[:, None]


def test_gae_matches_a_hand_calculation():
    rollout = {
        "reward": column(1.0, 1.0, 1.0, 1.0),
        "terminated": column(False, True, False, False),
        "truncated": column(False, False, True, False),
    }
    advantage = gae(rollout, column(2.0, 3.0, 4.0, 5.0), column(3.0, 10.0, 10.0, 6.0), gamma=0.99, lam=0.5)
    np.testing.assert_allclose(advantage[:, 0], [1.97 + 0.495 * -2, 1 - 3, 10.9 - 4, 6.94 - 5])


@pytest.mark.parametrize(("time_limit", "last_target"), [(True, 1 + 0.5 * 30), (False, 1)])
def test_a_time_limit_bootstraps_from_the_true_final_observation(time_limit, last_target):
    class TenTimesObs:
        def evaluate_actions(self, obs, action):
            return np.zeros(len(obs)), 10 * obs[:, 0]

    rollout = Actor(Counter(3, time_limit), lambda obs: np.zeros(1), with_valid=True).collect(4)
    steps = with_advantages(rollout, TenTimesObs(), Config(gamma=0.5, gae_lambda=0.0))
    np.testing.assert_allclose(steps["target"], [6, 11, last_target, 6])


@pytest.mark.parametrize("discrete", [True, False])
def test_the_loss_matches_scipy(discrete):
    rng = np.random.default_rng(0)
    model = ActorCritic((3,), 2, discrete, [4])
    model.set_weights(
        {k: rng.normal(0, 0.5, v.shape).astype("float32") for k, v in model.get_weights().items()}
    )
    obs = rng.normal(size=(50, 3)).astype("float32")
    output, value = (part.numpy() for part in model.policy_and_value(tensor(obs)))
    if discrete:
        action, prob = rng.integers(2, size=50), special.softmax(output, axis=1)
        log_prob, entropy = np.log(prob[range(50), action]), stats.entropy(prob, axis=1).mean()
    else:
        action, gaussian = rng.normal(size=(50, 2)), stats.norm(output, np.exp(model.log_std.numpy()))
        log_prob, entropy = gaussian.logpdf(action).sum(1), gaussian.entropy().sum(1).mean()
    old, advantage, target = log_prob + rng.normal(0, 0.3, 50), rng.normal(size=50), rng.normal(size=50)
    ratio, unit = np.exp(log_prob - old), stats.zscore(advantage)
    gain = np.minimum(ratio * unit, ratio.clip(0.8, 1.2) * unit).mean()

    agent = PPOAgent(PPO(model, Config(entropy_coef=0.1, clip_range=0.2)))
    np.testing.assert_allclose(agent.evaluate_actions(obs, action)[0], log_prob, atol=1e-4)
    loss = agent.learn(
        {"obs": obs, "action": action, "log_prob": old, "advantage": advantage, "target": target}
    )
    assert loss == pytest.approx(-gain + 0.5 * np.mean((value[:, 0] - target) ** 2) - 0.1 * entropy, abs=1e-4)
    numbers = {
        "lr": 3e-3,
        "entropy": entropy,
        "policy_loss": -gain,
        "value_loss": np.mean((value[:, 0] - target) ** 2),
    }
    numbers |= {
        "approx_kl": np.mean(ratio - 1 - np.log(ratio)),
        "clip_fraction": np.mean(abs(ratio - 1) > 0.2),
    }
    assert agent.take_numbers() == pytest.approx(numbers, abs=1e-4)


def test_the_policys_rate_follows_its_kl_below_the_setting_and_the_critics_does_not():
    model = ActorCritic((3,), 2, True, [4])
    algorithm = PPO(model, Config(lr=0.01, target_kl=0.01), critic_params=model.get_critic_params())
    rates = []
    for kl in [0.0144, 1, 0, 0, 0, 0, 0, 0]:
        algorithm.adapt_lr(kl)
        algorithm.anneal(1)
        rates.append(algorithm.optimizer.get_lr())
    assert rates[:3] + rates[-1:] == pytest.approx([0.003 / 1.2, 0.00125, 0.001875, 0.01])
    assert [optimizer.get_lr() for optimizer in algorithm.critic_optimizers] == [0.01]


def test_values_start_at_the_return_of_average_play_and_then_follow_the_targets():
    scale, everywhere = ValueScale(True), column(True, True)
    scale.start({"reward": column(900.0, 1100.0), "terminated": ~everywhere, "valid": everywhere}, gamma=0.9)
    np.testing.assert_allclose(scale.to_values(np.float32([-1, 3])), 10_000)
    targets = np.array([[1.0, 5.0], [2.0, 12.0]])
    for rollout in targets:
        scale.update(rollout)
    assert (scale.mean, scale.std) == pytest.approx((targets.mean(), targets.std()))
    np.testing.assert_allclose(scale.to_values(scale.to_outputs(targets)), targets)


def test_each_pass_holds_every_step_once():
    batches = minibatches({"obs": np.arange(10)}, 4, np.random.default_rng(0))
    for _ in range(2):
        assert sorted(np.concatenate([next(batches)["obs"] for _ in range(3)])) == list(range(10))


def test_explained_variance_compares_the_values_errors_with_the_targets():
    target, value = np.array([1.0, 2, 3, 6]), np.array([1.0, 2, 4, 5])
    assert explained_variance({"target": target, "advantage": target - value}) == pytest.approx(1 - 0.5 / 3.5)
    assert np.isnan(explained_variance({"target": np.ones(3), "advantage": np.zeros(3)}))
