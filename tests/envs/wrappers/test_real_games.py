"""The standard stack on ale-py's games, against Gymnasium's and Stable-Baselines3's preprocessing."""

import subprocess

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from benchmarks.common import sb3_python
from parl_agents.envs.wrappers import MaxAndSkip, wrap
from parl_agents.errors import InputError

pytest.importorskip("ale_py")
pytest.importorskip("cv2")

PONG, BREAKOUT = "PongNoFrameskip-v4", "BreakoutNoFrameskip-v4"


def test_pong_agrees_with_gymnasium():
    ours = wrap(gym.make(PONG), ["MaxAndSkip", "WarpFrame"])
    theirs = gym.wrappers.AtariPreprocessing(gym.make(PONG), noop_max=0)
    ours.reset(seed=0)
    theirs.reset(seed=0)
    rewards = []
    for action in np.random.default_rng(0).integers(6, size=100):
        (obs, *result, _), (expected, *expected_result, _) = ours.step(action), theirs.step(action)
        assert result == expected_result
        # Gymnasium takes the emulator's grey and pools it; we pool colours and take OpenCV's grey.
        assert np.abs(obs.astype(int) - expected).mean() < 1
        rewards.append(result[0])
    assert any(rewards)


def test_breakout_is_the_same_game_in_training_and_evaluation_for_a_policy_that_never_serves():
    def frames_at_ends(env):
        env.reset(seed=3)
        ends = []
        for _ in range(400):
            obs, _, terminated, _, info = env.step(0)
            if terminated:
                ends.append(info["episode_frame_number"])
                if info["lives"] == 0:
                    assert obs.shape == (4, 84, 84) and obs in env.observation_space
                    return ends
                env.reset()
        pytest.fail("the game waits for a FIRE that never comes")

    training = frames_at_ends(wrap(gym.make(BREAKOUT), ["atari"]))
    assert len(training) == 5
    assert frames_at_ends(wrap(gym.make(BREAKOUT), ["atari"], training=False)) == training[-1:]


def test_a_game_that_skips_frames_itself_is_not_skipped_twice():
    game = gym.make("ALE/Pong-v5")
    with pytest.raises(InputError, match="skip twice"):
        MaxAndSkip(game)
    env = gym.make(wrap(game, ["atari"]).spec)
    start = env.reset(seed=0)[1]["episode_frame_number"]
    assert env.step(0)[4]["episode_frame_number"] == start + 4
    assert env.unwrapped.ale.getFloat("repeat_action_probability") == 0.25


def test_a_random_skip_is_refused():
    with pytest.raises(InputError, match="random number of frames"):
        wrap(gym.make("ALE/Pong-v5", frameskip=(2, 5)), ["atari"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning:gymnasium")
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("game", [PONG, BREAKOUT, "ALE/Breakout-v5", "FreewayNoFrameskip-v4"])
def test_the_stack_passes_gymnasium_s_checker(game, training):
    check_env(wrap(gym.make(game), ["atari"], training), skip_render_check=True)


PLAY = """
import numpy as np

def play(env):
    steps = [(env.reset(seed=7)[0].squeeze(), 0, False, False)]
    for action in np.random.default_rng(0).integers(env.action_space.n, size=1500):
        obs, reward, terminated, truncated, info = env.step(action)
        if terminated and info["lives"] == 0:
            obs = obs * 0  # at the end of a game, SB3 may pool stale frames
        steps.append((obs.squeeze(), reward, terminated, truncated))
        if terminated or truncated:
            steps.append((env.reset()[0].squeeze(), 0, False, False))
    return [np.array(column) for column in zip(*steps)]
"""
PEER = """
import sys, ale_py, gymnasium
from stable_baselines3.common import atari_wrappers as sb3
env = sb3.EpisodicLifeEnv(sb3.MaxAndSkipEnv(sb3.NoopResetEnv(gymnasium.make(sys.argv[1]))))
np.savez(sys.argv[2], *play(sb3.ClipRewardEnv(sb3.WarpFrame(env))))
"""


@pytest.mark.slow
@pytest.mark.parametrize("game", [PONG, BREAKOUT])
def test_every_pixel_agrees_with_stable_baselines3(game, tmp_path):
    """FireReset is left out: SB3's presses a second button."""
    subprocess.run([sb3_python(), "-c", PLAY + PEER, game, tmp_path / "sb3.npz"], check=True)
    namespace = {}
    exec(PLAY, namespace)
    specs = ["NoopReset", "MaxAndSkip", "EpisodicLife", "WarpFrame", "ClipReward"]
    ours = namespace["play"](wrap(gym.make(game), specs))
    assert ours[1].any() and ours[2].any()
    for column, expected in zip(ours, np.load(tmp_path / "sb3.npz").values(), strict=True):
        np.testing.assert_array_equal(column, expected)


def test_the_stack_takes_a_frame_size():
    small, usual = (wrap(gym.make(PONG), [name]).reset(seed=0)[0] for name in ("atari:42", "atari"))
    assert small.shape == (4, 42, 42)
    np.testing.assert_allclose(small, usual.reshape(4, 42, 2, 42, 2).mean(axis=(2, 4)), atol=2 / 255)
