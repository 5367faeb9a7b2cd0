"""What holds for every algorithm that learns by playing."""

import numpy as np
import paddle
import pytest

from parl_agents import evaluate, export, load_agent, train
from parl_agents.algorithms import FOLDERS, config_class, presets
from parl_agents.compat import parl
from parl_agents.reporting.table import COLUMNS
from parl_agents.storage import checkpoint
from tests import toys
from tests.support import A2C, CONTROL, LEARNER, TINY, assert_same_arrays, log_rows, tiny_run

pytestmark = pytest.mark.usefixtures("no_curve")
each_algorithm = pytest.mark.parametrize("algo", TINY)


@pytest.mark.parametrize("algo", FOLDERS)
def test_every_preset_is_a_valid_config(algo):
    tuned, needed = presets(algo), {} if algo in TINY | CONTROL else {"dataset": "demos"}
    for settings in [
        tuned["images"],
        *tuned["switches"].values(),
        *tuned["envs"].values(),
        *tuned["named"].values(),
    ]:
        config = config_class(algo)(**settings, **needed)
        assert config.steps or config.episodes


@pytest.mark.parametrize(
    ("algo", "env", "wrap"),
    [(algo, "CartPole-v1", wrap) for algo in TINY for wrap in ([], ["ObsNorm", "FrameStack:2", "RewardNorm"])]
    + [("ppo", "Pendulum-v1", []), ("dqn", "Acrobot-v1", []), ("dqn", toys.PixelMatch, [])],
)
@pytest.mark.thorough
def test_a_stop_and_a_resume_equal_a_straight_run(workdir, algo, env, wrap):
    settings = {"wrap": wrap, "max_episode_steps": 45}
    tiny_run(algo, "straight", env, steps=480, **settings)
    tiny_run(algo, "stopped", env, steps=150, **settings)
    train(algo, env, resume="stopped", steps=480, quiet=True, device="cpu")

    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")
    assert log_rows("straight") == log_rows("stopped")
    ours, theirs = (checkpoint.read(f"{run}/last.safetensors")["agent"] for run in ("straight", "stopped"))
    assert ours["random"] == theirs["random"]
    assert any(moment.any() for name, moment in ours["optimizer"].items() if "moment" in name)


@each_algorithm
@pytest.mark.thorough
def test_weights_depend_on_the_seed_and_not_on_evaluation(workdir, algo):
    tiny_run(algo, "often", wrap=["ObsNorm"], eval_every=1, eval_episodes=3)
    tiny_run(algo, "seldom", wrap=["ObsNorm"], eval_every=10**6)
    tiny_run(algo, "other", wrap=["ObsNorm"], seed=1)
    assert_same_arrays("often/last.safetensors", "seldom/last.safetensors")
    with pytest.raises(AssertionError, match="not equal"):
        assert_same_arrays("often/last.safetensors", "other/last.safetensors")


@pytest.mark.parametrize(
    ("algo", "env"),
    [(algo, toys.NestedMatch) for algo in TINY]
    + [("ppo", toys.PixelMatch), ("dqn", toys.PixelMatch), ("ppo", toys.ContinuousMatch)],
)
@pytest.mark.thorough
def test_it_learns_a_task_where_chance_scores_half(workdir, algo, env):
    longer = {"steps": 4800} if env is toys.ContinuousMatch else {}  # it must hit a value, not pick a side
    result = train(algo, env, hidden=32, gamma=0.5, quiet=True, **LEARNER[algo] | longer)
    assert evaluate(result.output, env, algo=algo, episodes=40).mean > 4.4

    agent, game = load_agent(result.output, algo=algo), env()
    assert isinstance(agent, parl.Agent)
    obs, _ = game.reset(seed=0)
    assert game.action_space.contains(agent.sample(obs))
    assert game.step(agent.predict(obs))[1] > 0.75


@pytest.mark.parametrize(
    "algo",
    ["ppo", "dqn", pytest.param("pg", marks=pytest.mark.slow), pytest.param(A2C, marks=pytest.mark.slow)],
)
@pytest.mark.thorough
def test_atari_trains_and_is_scored_in_raw_points(workdir, algo):
    pytest.importorskip("ale_py")
    settings = {"num_envs": 1, "eval_episodes": 1, "wrap": ["atari"], "max_episode_steps": 700, "steps": 60}
    settings |= {"batch_size": 4} if algo == "dqn" else {}
    result = tiny_run(algo, "run", "PongNoFrameskip-v4", **settings)
    assert -21 <= result.score < 0
    assert load_agent("run", algo=algo).predict(np.zeros((4, 84, 84), "float32")) in range(6)


NUMBERS = {
    "pg": {"entropy"},
    "ppo": {"entropy", "policy_loss", "value_loss", "approx_kl", "clip_fraction", "explained_variance"},
    "dqn": {"q_mean", "epsilon"},
    A2C: {"entropy", "policy_loss", "value_loss"},
}


@each_algorithm
def test_named_numbers_follow_the_first_columns(workdir, algo):
    tiny_run(algo, "run", toys.Match, lr=0.003, **({"target_kl": 0} if algo == "ppo" else {}))
    last = log_rows("run")[-1]
    assert list(last)[:7] == [name for name in COLUMNS if name != "seconds"]
    assert set(list(last)[7:]) == NUMBERS[algo] | {"episode_length", "lr"}
    assert (last["episode_length"], last["lr"]) == ("5.0", "0.003")
    assert all(np.isfinite(float(last[name])) for name in NUMBERS[algo])


@each_algorithm
@pytest.mark.thorough
def test_an_export_chooses_as_the_agent_does(workdir, algo):
    export(tiny_run(algo, "run").output, "paddle", "policy", algo=algo)
    obs = np.random.default_rng(0).normal(size=(50, 4)).astype("float32")
    exported = paddle.jit.load("policy")(paddle.to_tensor(obs)).numpy()
    np.testing.assert_allclose(exported, load_agent("run", algo=algo).probabilities(obs), atol=1e-5)


def spying_model(algo, calls):
    """A Model for `algo` whose one layer notes, for each pass, its mode and whether gradients flow."""

    class Spy(paddle.nn.Linear):
        def forward(self, rows):
            calls.add((self.training, paddle.is_grad_enabled()))
            return super().forward(rows)

    class Mine(parl.Model):
        def __init__(self, *sizes):
            super().__init__()
            self.policy = paddle.nn.Sequential(Spy(4, 6), paddle.nn.BatchNorm1D(6), paddle.nn.Linear(6, 2))
            self.value = paddle.nn.Linear(4, 1)

        def forward(self, obs):
            return self.policy(obs) if algo == "dqn" else paddle.nn.functional.softmax(self.policy(obs))

        def policy_and_value(self, obs):
            return self.policy(obs), self.value(obs)

    return Mine


@pytest.mark.filterwarnings("ignore:When training, we now always track")
@each_algorithm
@pytest.mark.thorough
def test_networks_act_in_evaluation_mode_learn_in_training_mode_and_resume_with_batchnorm(workdir, algo):
    calls = set()
    model = spying_model(algo, calls)
    tiny_run(algo, "straight", model=model, steps=480)
    assert calls == {(True, True), (False, False)}
    assert checkpoint.read("straight/last.safetensors")["agent"]["model"]["policy.1._mean"].any()
    tiny_run(algo, "stopped", model=model, steps=150)
    train(algo, model=model, resume="stopped", steps=480, quiet=True, device="cpu")
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")
