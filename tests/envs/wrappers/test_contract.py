"""What holds for every wrapper."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.utils.env_checker import check_env

from parl_agents.envs import wrappers as w
from parl_agents.errors import InputError
from tests.toys.scripted import Game, Noise, image

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:gymnasium")


class FreshGame(Game):
    def show(self):
        return super().show().copy()


FITTING = {
    w.NoopReset: FreshGame,
    w.EpisodicLife: FreshGame,
    w.FireReset: FreshGame,
    w.MaxAndSkip: lambda: gym.make("CartPole-v1"),
    w.FrameStack: lambda: gym.make("FrozenLake-v1", is_slippery=False),
    w.ClipReward: lambda: gym.make("Pendulum-v1"),
    w.ObsNorm: lambda: gym.make("CartPole-v1"),
    w.RewardNorm: lambda: gym.make("Pendulum-v1"),
    w.ScaledFloatFrame: lambda: gym.make("MountainCar-v0"),
    w.WarpFrame: lambda: image(20, 30, 3),
    w.ObsTranspose: lambda: image(20, 30, 3),
    w.Ram: lambda: image(128),
}


@pytest.fixture(params=FITTING, ids=lambda wrapper: wrapper.__name__)
def env(request):
    if request.param is w.WarpFrame:
        pytest.importorskip("cv2")
    return request.param(FITTING[request.param]())


def test_passes_gymnasium_s_checker(env):
    check_env(env, skip_render_check=True)


def test_passes_the_seed_on_and_keeps_to_its_space(env):
    assert env.reset(seed=5)[0] in env.observation_space
    assert env.unwrapped.np_random_seed == 5
    env.action_space.seed(0)
    for _ in range(50):
        obs, _, terminated, truncated, _ = env.step(env.action_space.sample())
        assert obs in env.observation_space
        if terminated or truncated:
            env.reset()


def test_a_time_limit_stays_a_truncation(env):
    env = type(env)(gym.wrappers.TimeLimit(env.env, 32))
    env.reset(seed=0)
    env.env._elapsed_steps = 31
    action = np.ones(1, np.float32) if isinstance(env.action_space, Box) else 1
    assert env.step(action)[2:4] == (False, True)


def test_a_copy_continues_alike():
    pytest.importorskip("cv2")
    env = w.wrap(image(20, 30, 3), ["WarpFrame:8", "FrameStack", "ObsNorm", "RewardNorm"])
    env.reset(seed=0)
    copies = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    expected = env.step(0)[0]
    for other in copies:
        np.testing.assert_array_equal(other.step(0)[0], expected)


def cartpole():
    return gym.make("CartPole-v1")


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: w.NoopReset(cartpole()), "does nothing"),
        (lambda: w.NoopReset(Game(), 0), "noop_max must be a whole number"),
        (lambda: w.EpisodicLife(cartpole()), "lives"),
        (lambda: w.FireReset(cartpole()), "no named actions"),
        (lambda: w.FireReset(Game(names=["NOOP", "UP", "DOWN"])), "named FIRE"),
        (lambda: w.MaxAndSkip(gym.make("Blackjack-v1")), "Box"),
        (lambda: w.MaxAndSkip(Game(), 2.5), "skip must be a whole number"),
        (lambda: w.FrameStack(Game(), True), "n_frames must be a whole number"),
        (lambda: w.FrameStack(gym.make_vec("CartPole-v1", 2)), "wrap each copy"),
        (lambda: w.WarpFrame(cartpole()), r"shape \(4,\)"),
        (lambda: w.WarpFrame(image(4, 84, 84)), "before FrameStack"),
        (lambda: w.WarpFrame(image(8, 8, dtype=np.int64)), "int64"),
        (lambda: w.ScaledFloatFrame(cartpole()), "Use ObsNorm"),
        (lambda: w.ScaledFloatFrame(Noise(Box(0, np.finfo(np.float32).max))), "unbounded"),
        (lambda: w.ObsTranspose(image(8, 8)), r"\(H, W, C\)"),
        (lambda: w.ObsTranspose(image(4, 84, 84)), "already first"),
        (lambda: w.Ram(image(8, 8, 3)), 'obs_type="ram"'),
        (lambda: w.ObsNorm(gym.make("FrozenLake-v1")), "Discrete"),
        (lambda: w.ObsNorm(cartpole(), w.RunningMeanStd()), r"shape=\(4,\)"),
        (lambda: w.RewardNorm(cartpole(), 1.5), "from 0 to 1"),
        (lambda: w.RunningMeanStd(-1), "epsilon"),
    ],
)
def test_a_misfit_is_refused_when_built(build, reason):
    with pytest.raises(InputError, match=reason):
        build()
