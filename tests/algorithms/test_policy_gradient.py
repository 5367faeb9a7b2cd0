import numpy as np
import paddle
import pytest

from parl_agents import evaluate, load_agent, train
from parl_agents.algorithms.policy_gradient.agent import PolicyAgent
from parl_agents.algorithms.policy_gradient.algorithm import PolicyGradient
from parl_agents.algorithms.policy_gradient.model import PolicyModel
from parl_agents.algorithms.policy_gradient.train import reward_to_go, subtract_baseline
from parl_agents.compat import parl
from parl_agents.nn.tensors import tensor
from parl_agents.runtime import Actor
from tests.support import ROOT, log_rows


def agent_with_logits(logits):
    model = PolicyModel(1, len(logits), hidden=[])
    model.set_weights({"fc1.weight": np.zeros((1, len(logits)), "float32"), "fc1.bias": np.float32(logits)})
    return PolicyAgent(PolicyGradient(model, lr=0.1), seed=0)


def test_the_triad_derives_from_parl():
    agent = agent_with_logits([0, 0])
    assert isinstance(agent, parl.Agent)
    assert isinstance(agent.alg, parl.Algorithm)
    assert isinstance(agent.alg.model, parl.Model)


@pytest.mark.parametrize("algorithm", [PolicyGradient, parl.algorithms.PolicyGradient], ids=["ours", "stock"])
def test_loss_and_gradients_match_a_hand_calculation(algorithm):
    rng = np.random.default_rng(0)
    shapes = {"fc1.weight": (4, 5), "fc1.bias": (5,), "fc2.weight": (5, 3), "fc2.bias": (3,)}
    w = {name: rng.normal(0, 0.5, shape).astype("float32") for name, shape in shapes.items()}
    obs, act, reward = rng.normal(size=(7, 4)), rng.integers(3, size=7), rng.normal(size=7)
    hidden = np.tanh(obs @ w["fc1.weight"] + w["fc1.bias"])
    prob = np.exp(hidden @ w["fc2.weight"] + w["fc2.bias"])
    prob /= prob.sum(1, keepdims=True)
    d_logits = (prob - np.eye(3)[act]) * reward[:, None] / 7
    d_hidden = d_logits @ w["fc2.weight"].T * (1 - hidden**2)
    by_hand = [obs.T @ d_hidden, d_hidden.sum(0), hidden.T @ d_logits, d_logits.sum(0)]

    model = PolicyModel(4, 3, [5])
    model.set_weights(w)
    agent = PolicyAgent(algorithm(model, lr=0.01))
    np.testing.assert_allclose(agent.probabilities(obs), prob, atol=1e-6)
    assert agent.learn(obs, act, reward) == pytest.approx(
        np.mean(-np.log(prob[range(7), act]) * reward), abs=1e-5
    )
    for weight, gradient in zip(model.parameters(), by_hand, strict=True):
        np.testing.assert_allclose(weight.grad.numpy(), gradient, atol=1e-5)


def test_extreme_logits_keep_a_finite_loss_and_a_gradient():
    agent = agent_with_logits([1e4, -1e4])
    assert 0 < agent.learn([[0]], [1], [1]) < np.inf
    np.testing.assert_allclose(agent.alg.model.fc1.bias.grad.numpy(), [1, -1], atol=1e-6)


def test_sample_follows_the_probabilities_and_predict_takes_the_largest():
    agent = agent_with_logits(np.log([0.1, 0.7, 0.2]))
    counts = np.bincount(agent.sample(np.zeros((20_000, 1))))
    np.testing.assert_allclose(counts / 20_000, [0.1, 0.7, 0.2], atol=0.01)
    assert agent.predict([0.0]) == 1
    assert np.ndim(agent.sample([0.0])) == 0


def test_mismatched_lengths_are_refused_not_broadcast():
    agent = agent_with_logits([0, 0])
    with pytest.raises(ValueError, match="one action and one reward"):
        agent.learn(np.zeros((3, 1)), [0, 1, 0], [1.0])
    with pytest.raises(ValueError, match="column"):
        agent.alg.learn(tensor(np.zeros((3, 1))), tensor([[0], [1], [0]], "int64"), tensor([1, 2, 3]))


def test_reward_to_go_leaves_its_input_alone():
    rewards = np.array([1.0, 2.0, 4.0])
    assert reward_to_go(rewards, 0.5).tolist() == [3, 4, 4]
    assert reward_to_go([1, 1, 1]).tolist() == [3, 2, 1]
    assert rewards.tolist() == [1, 2, 4]


def test_the_baseline_is_the_mean_over_episodes_still_running():
    live = np.array([[True, True], [True, False]])
    advantage = subtract_baseline(np.array([[3.0, 1.0], [2.0, 0.0]]), live)[live]
    np.testing.assert_allclose(advantage, np.array([1, -1, 0]) / np.sqrt(2 / 3), atol=1e-6)


def test_the_tutorial_preset_is_the_classic_recipe(workdir, no_curve, monkeypatch):
    updates, learn = [], PolicyAgent.learn
    monkeypatch.setattr(
        PolicyAgent, "learn", lambda self, *batch: updates.append(batch) or learn(self, *batch)
    )
    result = train(preset="tutorial", episodes=15, quiet=True)
    train(preset="tutorial", episodes=20, resume=result.output, quiet=True)
    agent = load_agent(result.output)

    assert result.env == "CartPole-v0"
    assert len(updates) == 20
    for obs, _, reward in updates:
        assert reward.tolist() == list(range(len(obs), 0, -1))
    shapes = {name: value.shape for name, value in agent.get_weights().items()}
    assert shapes == {"fc1.weight": (4, 100), "fc1.bias": (100,), "fc2.weight": (100, 2), "fc2.bias": (2,)}
    assert [row["episodes"] for row in log_rows(result.output)] == ["10", "20"]
    recipe = {"lr": 1e-3, "momentum": 0.9, "eval_every": 100, "eval_episodes": 5, "early_stop": False}
    assert recipe.items() <= agent.header["config"].items()


@pytest.mark.parametrize(
    ("env", "learned"), [pytest.param("FrozenLake-v1", 0.05, marks=pytest.mark.slow), ("Blackjack-v1", -0.2)]
)
@pytest.mark.thorough
def test_discrete_and_tuple_observations_learn(workdir, no_curve, env, learned):
    result = train(env=env, episodes=4000, num_envs=100, eval_every=4000, lr=0.03, quiet=True)
    actor = Actor(env, lambda obs: actor.rng.integers(actor.encoder.act_dim, size=len(obs)), 1000, seed=0)
    actor.play_episodes()
    assert evaluate(result.output, episodes=1000).mean > learned > np.mean(actor.take_progress()[1])


@pytest.mark.slow
def test_the_default_solves_19_of_20_seeds(workdir, no_curve):
    scores = [evaluate(train(seed=seed, quiet=True).output).mean for seed in range(20)]
    print(scores)
    assert sum(score >= 475 for score in scores) >= 19


def test_a_layer_called_logits_is_not_taken_for_the_method():
    class Mine(parl.Model):
        def __init__(self):
            super().__init__()
            self.body, self.logits = paddle.nn.Linear(2, 2), paddle.nn.Linear(2, 2)

        def forward(self, obs):
            return paddle.nn.functional.softmax(self.logits(paddle.tanh(self.body(obs))))

    agent, obs = PolicyAgent(PolicyGradient(Mine(), lr=0.1)), [[1.0, -2.0]]
    expected = -np.log(agent.probabilities(obs)[0, 1])
    assert agent.learn(obs, [1], [1]) == pytest.approx(expected, rel=1e-5)


def test_the_loss_over_many_actions_matches_a_hand_calculation():
    logits = np.random.default_rng(0).normal(0, 3, 500)
    loss = agent_with_logits(logits).learn([[0]], [7], [2])
    assert loss == pytest.approx(2 * (np.log(np.exp(logits).sum()) - logits[7]), rel=1e-5)


def test_the_folder_stays_under_200_lines():
    files = (ROOT / "parl_agents" / "algorithms" / "policy_gradient").glob("*.py")
    assert sum(len(file.read_text().splitlines()) for file in files) < 200
