import gymnasium as gym
import numpy as np
import paddle
import pytest
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from examples.bit_flip import BitFlip
from parl_agents import evaluate, export, load_agent, train
from parl_agents.storage import checkpoint
from tests.support import assert_same_arrays, tiny_run
from tests.toys.goals import Crane, Wandering
from tests.toys.simulators import MODES, copies_of

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


def saved(run):
    return checkpoint.read(f"{run}/last.safetensors")


def copies_per_step(run):
    state = saved(run)
    return round(state["parts"]["experience"]["stored"] / state["progress"]["steps"]) - 1


@pytest.mark.thorough
def test_by_default_dqn_learns_what_it_cannot_without():
    settings = {"env_args": {"bits": 12}, "steps": 8000, "exploration_steps": 2000, "quiet": True}
    runs = [train("dqn", BitFlip, **settings, **more).output for more in ({}, {"hindsight": 0})]
    with_it, without = (evaluate(run, BitFlip).info["is_success"] for run in runs)
    assert with_it > 0.8 > 0.1 > without


@pytest.mark.parametrize(
    ("algo", "env", "more"),
    [
        ("dqn", BitFlip, {"prioritized": True, "n_step": 3}),
        ("dqn", copies_of(BitFlip, MODES[0]), {}),
        ("sac", Crane, {"n_step": 2, "workers": 2, "num_envs": 2}),
        ("td3", Crane, {"single_env": True, "num_envs": 1}),
    ],
)
@pytest.mark.thorough
def test_a_resume_is_exact(algo, env, more):
    tiny_run(algo, "straight", env, steps=400, **more)
    tiny_run(algo, "stopped", env, steps=170, **more)
    train(env=env, resume="stopped", steps=400, quiet=True, device="cpu")
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")
    assert copies_per_step("stopped") in (3, 4)  # the last episodes are unfinished


@pytest.mark.parametrize("wrap", [[], ["ObsNorm"]])
@pytest.mark.thorough
def test_both_goals_have_one_scale_although_the_target_never_moves(wrap):
    run = tiny_run("sac", "run", Crane, env_args={"target": [5500, 4300]}, wrap=wrap, steps=200).output
    agent, place = load_agent(run), np.float32([[4500, 5200]])
    obs = dict.fromkeys(("achieved_goal", "desired_goal", "observation"), place)
    encoded = agent.encoder.encode({f"obs/{name}": values for name, values in obs.items()})[0]
    np.testing.assert_allclose(encoded[2:4], encoded[4:], rtol=1e-5)
    export(run, "paddle", "policy")
    exported = paddle.jit.load("policy")(*[paddle.to_tensor(place)] * 3)
    np.testing.assert_allclose(exported.numpy(), agent.predict(obs), atol=0.05)


@pytest.mark.parametrize(
    "space", [Discrete(9, start=3), MultiDiscrete([4, 5], start=[1, 7]), Box(0, 255, (8, 8, 3), np.uint8)]
)
@pytest.mark.thorough
def test_goals_of_any_space_beside_a_camera_in_a_buffer_that_overflows(space):
    tiny_run("dqn", "run", lambda: Wandering(space), steps=400, buffer_size=50, n_step=3, num_envs=2)
    assert copies_per_step("run") in (3, 4)


class ForBatches(BitFlip):
    """As written for Stable-Baselines3, whose `info` is an array of dicts."""

    def compute_reward(self, achieved_goal, desired_goal, info):
        if isinstance(info, dict) and not hasattr(info, "default_factory"):  # from BitFlip.step
            achieved_goal, desired_goal, info = achieved_goal[None], desired_goal[None], [{"cost": 0}]
        return (achieved_goal == desired_goal).all(axis=1) - 1.0 - np.array([each["cost"] for each in info])


def test_a_reward_for_batches_gives_what_one_for_single_goals_does():
    for env in (BitFlip, ForBatches):
        tiny_run("dqn", env.__name__, env, env_args={"bits": 4})
    assert copies_per_step("ForBatches") in (3, 4)
    assert_same_arrays("BitFlip/last.safetensors", "ForBatches/last.safetensors")


class NeedsItsInfo(BitFlip):
    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 if type(info) is dict else -len(info["contacts"])


def scaled_rewards(env):
    return gym.wrappers.TransformReward(env, lambda reward: 10 * reward)


def stacked(env):
    return gym.wrappers.FrameStackObservation(env, 2)


@pytest.mark.parametrize(
    ("env", "wrap", "cause"),
    [
        ("CartPole-v1", [], "no Dict with an achieved_goal"),
        (BitFlip, [scaled_rewards], "a wrapper changes the rewards"),
        (BitFlip, [stacked], "a wrapper changes the goals"),
        (NeedsItsInfo, [], "compute_reward.* fails for other goals; it raised"),
    ],
)
def test_where_it_would_be_wrong_it_is_off_or_refused(env, wrap, cause, recwarn):
    tiny_run("dqn", "run", env, wrap=wrap)
    assert saved("run")["config"]["hindsight"] == 0
    assert any("hindsight replay is off" in str(said.message) for said in recwarn) == (env != "CartPole-v1")
    with pytest.raises(ValueError, match=cause):
        tiny_run("dqn", "other", env, wrap=wrap, hindsight=2)
