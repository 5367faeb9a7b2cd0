import numpy as np
import paddle
import pytest

from parl_agents import evaluate, export, load_agent, train
from parl_agents.algorithms.dqn.agent import DQNAgent
from parl_agents.algorithms.dqn.algorithm import DQN
from parl_agents.algorithms.dqn.config import Config
from parl_agents.algorithms.dqn.model import Dueling, QNetwork
from parl_agents.algorithms.dqn.train import epsilon
from parl_agents.data import ArraySpec
from parl_agents.data.replay.n_step import NStepReplay
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.factory import EnvFactory
from parl_agents.runtime import Actor
from parl_agents.runtime.replay import Replay
from parl_agents.storage import checkpoint
from tests import toys
from tests.support import LEARNER, assert_same_arrays, tiny_run
from tests.toys import Counter, PixelMatch


def replay(obs_shape, capacity=1000, n_step=3, gamma=0.99, **more):
    spec = {"obs": ArraySpec(obs_shape, "float32"), "action": ArraySpec((), "int64")}
    return NStepReplay(spec, capacity, n_step, gamma, seed=0, **more)


def stand_still(obs):
    return np.zeros(len(obs))


def set_values(model, values):
    model.set_weights({"layers.0.weight": np.zeros((1, 2), "float32"), "layers.0.bias": np.float32(values)})


@pytest.mark.parametrize(("time_limit", "target"), [(True, 10.9), (False, 1)])
def test_the_double_q_target_and_huber_loss(time_limit, target):
    algorithm = DQN(QNetwork((1,), 2, []), lr=0.1)
    set_values(algorithm.model, [0.5, 2])  # it prefers action 1, which the target network values at 10
    set_values(algorithm.target_model, [50, 10])
    experience = replay((1,), n_step=1)
    experience.add(Actor(Counter(1, time_limit), stand_still).collect(1))

    error = target - 0.5
    agent = DQNAgent(algorithm, 2)
    loss = agent.learn(next(experience.batches(4)))
    assert agent.take_numbers()["q_mean"] == 0.5
    assert loss == pytest.approx(error - 0.5 if error > 1 else error**2 / 2)
    assert algorithm.target_model.get_weights()["layers.0.bias"].tolist() == [50, 10]
    algorithm.sync_target()
    np.testing.assert_array_equal(
        *(m.layers[0].bias.numpy() for m in (algorithm.model, algorithm.target_model))
    )


@pytest.mark.parametrize("seed", range(10))
def test_n_step_transitions_match_a_plain_loop_however_the_steps_arrive(seed):
    rng, n, time, num_envs = np.random.default_rng(seed), seed % 4 + 1, 30, 2
    flags = rng.random((2, time, num_envs)) < 0.15
    obs = rng.random((time + 1, num_envs, 1), np.float32)
    steps = {"obs": obs[:-1], "next_obs": obs[1:].copy(), "terminated": flags[0], "truncated": flags[1]}
    steps |= {
        "action": rng.integers(2, size=(time, num_envs)),
        "reward": rng.random((time, num_envs), np.float32),
    }
    steps["next_obs"][flags.any(0)] += 5
    experience = replay((1,), n_step=n, gamma=0.9)
    for rows in np.split(np.arange(time), np.sort(rng.choice(np.arange(1, time), 12, replace=False))):
        experience.add({name: values[rows] for name, values in steps.items()})

    expected = []
    for t in range(time - n + 1):
        for row in range(num_envs):
            end = next(k for k in range(t, t + n) if flags[:, k, row].any() or k == t + n - 1)
            reward = sum(0.9 ** (k - t) * steps["reward"][k, row] for k in range(t, end + 1))
            discount = 0 if flags[0, end, row] else 0.9 ** (end - t + 1)
            expected.append([obs[t, row, 0], reward, steps["next_obs"][end, row, 0], discount])
    held = experience.buffer.gather_all()
    actual = np.column_stack([held[name].ravel() for name in ("obs", "reward", "next_obs", "discount")])
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("chunk", [1, 2, 6])
def test_a_return_ends_before_an_action_that_explored(chunk):
    steps = Actor(Counter(100, True), stand_still).collect(6)
    steps["explored"] = np.array([[0, 0, 0, 1, 0, 0]], bool).T
    experience = replay((1,), gamma=0.5)
    for at in range(0, 6, chunk):
        experience.add({name: values[at : at + chunk] for name, values in steps.items()})
    held = experience.buffer.gather_all()
    assert held["reward"].ravel().tolist() == [1.75, 1.5, 1, 1.75]
    assert held["discount"].ravel().tolist() == [0.125, 0.25, 0.5, 0.125]


def test_every_fourth_environment_keeps_up_its_random_actions_within_the_mask():
    allowed = np.ones((4, 2), bool)
    agent = DQNAgent(DQN(QNetwork((1,), 2, []), lr=0.1), 2, seed=0, allowed=lambda obs: allowed)
    actions = np.array([agent.sample(np.zeros((4, 1)), 1, persistence=0.9) for _ in range(2000)])
    np.testing.assert_allclose((actions[1:] != actions[:-1]).mean(0), [0.5, 0.05, 0.5, 0.5], atol=0.04)
    allowed[1, actions[-1, 1]] = False
    assert agent.sample(np.zeros((4, 1)), 1, persistence=0.999)[1] != actions[-1, 1]


def test_returns_do_not_join_a_replaced_environment_to_its_successor():
    experience = replay((1,), gamma=1.0)
    for _ in range(2):
        experience.add(Actor(Counter(10), stand_still).collect(3))
    held = experience.buffer.gather_all()
    assert held["reward"][0].tolist() == [3, 2, 1, 3]
    assert held["next_obs"].ravel().tolist() == [3, 3, 3, 3]


def test_images_come_back_exactly_after_the_ring_has_wrapped():
    actor = Actor(EnvFactory(PixelMatch, ["FrameStack:2"]), stand_still, num_envs=2, seed=0)
    compact, plain = replay(actor.encoder.shape, 16), replay((6 * 12 * 12,), 16)
    for _ in range(40):
        steps = actor.collect(2)
        compact.add(steps)
        plain.add(steps | {name: steps[name].reshape(2, 2, -1) for name in ("obs", "next_obs")})
        if len(plain):
            ours, theirs = next(compact.batches(64)), next(plain.batches(64))
            for name in theirs:
                np.testing.assert_array_equal(ours[name].reshape(theirs[name].shape), theirs[name])


def test_a_buffer_of_images_beyond_memory_is_refused():
    with pytest.raises(ValueError, match=r"70,560\.0 GB.*--buffer-size"):
        replay((4, 84, 84), 10**10, new_bytes_per_step=84 * 84)


def test_epsilon_falls_linearly_after_the_random_start():
    config = Config(learning_starts=10, exploration_steps=100, final_epsilon=0.2)
    assert [epsilon(steps, config) for steps in (9, 50, 100, 999)] == pytest.approx([1, 0.6, 0.2, 0.2])


def test_a_loaded_agent_samples_with_the_epsilon_that_it_had(workdir, no_curve):
    tiny_run("dqn", "run", steps=120, final_epsilon=0.0)  # its last round began at step 100 of 200
    agent, obs = load_agent("run"), np.zeros((20_000, 4))
    assert np.mean(agent.sample(obs) != agent.predict(obs)) == pytest.approx(0.5 / 2, abs=0.01)


def test_replay_holds_raw_steps_and_gives_them_under_the_latest_statistics():
    task = EnvFactory(Counter(None), ["ObsNorm", "RewardNorm"])
    encoder = Encoder.for_task(task, images=True)
    held = Replay(task, encoder, 1000, n_step=1, gamma=0.9, seed=0)
    actor = Actor(task, stand_still, encoder=encoder, raw=held.raw)
    held.add(actor.collect(1))
    actor.collect(99)  # by now it has seen 0 to 100
    assert [held.buffer.gather_all()[name].item() for name in ("obs", "next_obs", "reward")] == [0, 1, 1]
    batch, returns = next(held.batches(1)), np.cumsum(0.99 ** np.arange(100))
    assert batch["next_obs"].item() == pytest.approx((1 - 50) / np.std(np.arange(101)))
    assert batch["reward"].item() == pytest.approx(1 / returns.std(), rel=1e-3)


def test_the_target_takes_over_buffers_too():
    model = QNetwork((1,), 2, [])
    model.register_buffer("scale", paddle.ones([1]))
    algorithm = DQN(model, lr=0.1)
    model.scale.set_value(np.float32([3]))
    algorithm.sync_target()
    model.scale.set_value(np.float32([4]))
    assert algorithm.target_model.scale.item() == 3


@pytest.mark.parametrize("budget", [{"steps": 40}, {"steps": None, "episodes": 1}])
def test_a_budget_that_ends_before_learning_starts_is_named(workdir, no_curve, budget):
    with pytest.warns(UserWarning, match="--learning-starts 100"):
        tiny_run("dqn", "run", learning_starts=100, **budget)


def test_the_dueling_head_by_hand():
    head = Dueling(1, 3)
    head.set_state_dict(
        {
            name: np.float32(values)
            for name, values in {
                "value.weight": [[2]],
                "value.bias": [1],
                "advantage.weight": [[1, 2, 6]],
                "advantage.bias": [0, 0, 0],
            }.items()
        }
    )
    assert head(paddle.to_tensor([[2.0]])).tolist() == [[1, 3, 11]]  # 5 + (2, 4, 12) - 6


def test_weights_scale_each_steps_loss():
    model = QNetwork([1], 1, hidden=[1])
    model.set_weights({name: 0 * values for name, values in model.get_weights().items()})
    agent, zeros = DQNAgent(DQN(model, lr=0.1), 1), np.zeros((2, 1))
    batch = {"obs": zeros, "next_obs": zeros, "action": np.zeros(2, int), "discount": np.zeros(2)}
    loss = agent.learn(batch | {"reward": np.array([0.5, -3]), "weight": np.array([1, 0.2])})
    assert loss == pytest.approx((0.125 + 0.2 * 2.5) / 2)
    assert agent.errors().tolist() == [0.5, 3]


@pytest.mark.parametrize("env", [toys.Match, toys.PixelMatch])
@pytest.mark.thorough
def test_dueling_and_prioritized_learn_export_and_resume_exactly(workdir, no_curve, env):
    settings = LEARNER["dqn"] | {
        "hidden": 32,
        "gamma": 0.5,
        "buffer_size": 400,
        "quiet": True,
        "device": "cpu",
    }
    train("dqn", env, output="straight", dueling=True, prioritized=True, **settings)
    train("dqn", env, output="stopped", dueling=True, prioritized=True, **settings | {"steps": 450})
    train("dqn", env, resume="stopped", steps=600, quiet=True, device="cpu")
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")
    assert evaluate("straight", env, episodes=40).mean > 4.4
    assert export("straight", "paddle", "policy")
    assert checkpoint.read("straight/last.safetensors")["parts"]["experience"]["buffer"]["chances"].std() > 0
