"""Users' vector environments, through the public calls."""

import warnings
from collections import deque

import gymnasium as gym
import numpy as np
import paddle
import pytest
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AsyncVectorEnv

from examples.numpy_simulator import Docking
from parl_agents import check, evaluate, export, load_agent, train
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.probe import probe
from parl_agents.runtime import Actor
from parl_agents.storage import checkpoint
from tests import toys
from tests.support import A2C, LEARNER, assert_same_arrays, log_rows, tiny_run
from tests.toys import problems
from tests.toys.simulators import MODES, Countdown, assert_true_experience, copies_of

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
each_mode = pytest.mark.parametrize("mode", MODES, ids=lambda mode: mode.value)
NEXT_STEP = MODES[0]


def left(obs):
    return np.zeros(len(obs), np.int64)


@each_mode
@pytest.mark.parametrize("steps", [1, 7])
@pytest.mark.parametrize("with_valid", [False, True])
def test_an_actor_hands_out_only_true_experience(mode, steps, with_valid):
    actor = Actor(copies_of(Countdown, mode), left, num_envs=5, seed=0, with_valid=with_valid)
    batches = [actor.collect(steps) for _ in range(140 // steps)]
    for batch in batches:
        assert batch["reward"].shape[1] == 5 and (with_valid or len(batch["reward"]) == steps)
        assert_true_experience(batch)
    counted, returns = actor.take_progress()
    assert counted == sum(batch["reward"].sum() for batch in batches)
    # None is dropped: each episode's last step is there, but for the few that wait for the next batch.
    last = sum(((np.diff(batch["next_obs"]) == 0)[..., 0] & (batch["reward"] > 0)).sum() for batch in batches)
    assert len(returns) - 5 <= last <= len(returns)


def test_replay_holds_no_step_that_only_resets():
    tiny_run(
        "dqn",
        "run",
        copies_of(Countdown, NEXT_STEP),
        gamma=1.0,
        buffer_size=1000,
        auto_scale=False,
        cut_returns=False,
    )
    stored = checkpoint.read("run/last.safetensors")["parts"]["experience"]["buffer"]
    columns = next(part for part in stored.values() if isinstance(part, dict) and "obs" in part)
    obs, reached, reward = (
        columns[name].reshape(-1, *columns[name].shape[2:]) for name in ("obs", "next_obs", "reward")
    )
    assert len(reward) > 150
    np.testing.assert_array_equal(reward, np.minimum(obs[:, 1] - obs[:, 0], 3))
    np.testing.assert_array_equal(reached, obs + reward[:, None] * [1, 0])


@each_mode
@pytest.mark.parametrize("algo", LEARNER)
@pytest.mark.thorough
def test_every_algorithm_learns_under_a_batched_mask(algo, mode):
    env = copies_of(problems.GatedByInfo if algo == "ppo" else toys.Match, mode)
    result = train(algo, env, hidden=32, gamma=0.5, quiet=True, **LEARNER[algo])
    assert evaluate(result.output, env, algo=algo, episodes=40).mean > 4.4
    assert {row["episode_length"] for row in log_rows(result.output)} <= {"5.0", ""}


@pytest.mark.parametrize(
    ("algo", "kind", "settings"),
    [
        ("pg", toys.Match, {}),
        ("dqn", problems.Gated, {}),
        ("sac", toys.ContinuousMatch, {}),
        ("td3", toys.ContinuousMatch, {"wrap": ["ObsNorm"]}),
        ("ppo", Countdown, {"recurrent": True, "memory_size": 4}),
        (A2C, Countdown, {}),
    ],
)
@pytest.mark.thorough
def test_a_resume_is_exact(algo, kind, settings):
    env = copies_of(kind, NEXT_STEP)
    tiny_run(algo, "straight", env, steps=300, **settings)
    tiny_run(algo, "stopped", env, steps=130, **settings)
    train(algo, env, resume="stopped", steps=300, quiet=True, device="cpu")
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")


class Laggy(Docking):
    """Its actions wait in a queue, which a snapshot does not hold."""

    def reset(self, *, seed=None, options=None):
        if not options:
            self.queue = deque([np.ones(self.num_envs, int)] * 3)
        return super().reset(seed=seed, options=options)

    def step(self, action):
        self.queue.append(action)
        return super().step(self.queue.popleft())


def test_a_resume_that_cannot_be_exact_says_so():
    tiny_run("ppo", "run", Laggy, steps=100)
    with pytest.warns(UserWarning, match="will differ from one that never stopped"):
        assert train(env=Laggy, resume="run", steps=200, quiet=True).steps == 200


@pytest.mark.thorough
def test_an_object_that_cannot_be_copied_is_used_as_it_is_and_left_open():
    env = AsyncVectorEnv([toys.Match] * 2)
    try:
        result = train("ppo", env, steps=1000, rollout_steps=40, batch_size=40, quiet=True)
        assert evaluate(result.output, env, episodes=5).returns == [5] * 5
        assert len(evaluate(lambda obs: 0, env, episodes=3).returns) == 3
        assert not env.closed
    finally:
        env.close()


def test_many_copies_get_settings_that_suit_them_and_the_policy_exports(command):
    words = ["--env", "examples.numpy_simulator:Docking", "--algo", "ppo", "--num-envs", 1024]
    said = command("train", *words, "--steps", 1, "--output", "run").err
    assert "For this environment: rollout_steps=16 batch_size=4096" in said
    export("run", "paddle", "policy")
    obs = np.float32([[0.3, -0.1]])
    np.testing.assert_allclose(
        paddle.jit.load("policy")(obs).numpy(), load_agent("run").probabilities(obs), atol=1e-6
    )


@pytest.mark.parametrize(
    "env", [Docking, CartPoleVectorEnv, *(copies_of(problems.Gated, mode) for mode in MODES)]
)
@pytest.mark.thorough
def test_check_passes_a_sound_one(env):
    report = check(env)
    assert (report.problems, report.episodes > 0) == ([], True)


def test_scores_leave_out_a_vector_wrappers_reward():
    def scaled(num_envs):
        return gym.wrappers.vector.TransformReward(
            copies_of(Countdown, NEXT_STEP)(num_envs), lambda r: 100 * r
        )

    played = evaluate(lambda obs: 0, scaled, episodes=5)
    assert played.returns == played.lengths


def test_one_can_be_watched():
    played = evaluate(lambda obs: 0, CartPoleVectorEnv, video="cart.gif")
    assert played.video.stat().st_size and 7 < played.lengths[0] < 12


class Undeclared(CartPoleVectorEnv):
    metadata = {}  # noqa: RUF012

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, np.ones(self.num_envs), *rest


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Undeclared, {}, "autoreset_mode"),
        (lambda: Docking(7), {"num_envs": 3}, "always has 7 copies"),
        (Docking, {"workers": 2}, "steps its copies itself"),
        (Docking, {"wrap": ["FrameStack"]}, "wrap each copy"),
        (lambda: gym.wrappers.vector.NormalizeObservation(CartPoleVectorEnv(2)), {}, "NormalizeObservation"),
        (
            copies_of(lambda: gym.wrappers.NormalizeObservation(Countdown()), NEXT_STEP),
            {},
            "NormalizeObservation",
        ),
    ],
)
def test_what_would_go_wrong_is_refused(env, settings, message):
    with pytest.raises(ValueError, match=message):
        train("ppo", env, steps=500, quiet=True, **settings)


class Clipped(CartPoleVectorEnv):
    def step(self, action):
        obs, reward, *rest = super().step(action)
        return obs, reward / 2, *rest


@pytest.mark.parametrize(
    ("vector", "is_used"), [(CartPoleVectorEnv, True), (Clipped, False), (Docking, False)]
)
def test_an_ids_vector_form_is_used_only_if_it_is_the_same_task(monkeypatch, vector, is_used):
    entry = gym.spec("CartPole-v1").entry_point
    spec = gym.envs.registration.EnvSpec("Pole-v0", entry, vector_entry_point=vector, max_episode_steps=30)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    probe(factory := EnvFactory("Pole-v0"))
    assert factory.fastest_form(128, whole_episodes=True).is_vector == is_used


@pytest.mark.thorough
def test_ales_vector_form_is_another_task_and_trains_when_it_is_named():
    ale = pytest.importorskip("ale_py.vector_env")
    probe(factory := EnvFactory("ALE/Breakout-v5"))
    assert factory.vector_twin is None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        arguments = {"game": "breakout", "img_height": 40, "img_width": 40, "max_num_frames_per_episode": 200}
        assert tiny_run("ppo", "run", ale.AtariVectorEnv, env_args=arguments, steps=100).steps >= 100
