import numpy as np
import pytest
from gymnasium.spaces import Box

from examples.bit_flip import BitFlip
from parl_agents.auto.choosing import candidates
from parl_agents.auto.horizon import Horizon, measure
from parl_agents.config import AutoConfig
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.probe import probe
from tests import toys
from tests.toys import problems


def probed(env):
    probe(task := EnvFactory(env))
    return task


class Unbounded(toys.Match):
    action_space = Box(-np.inf, np.inf, (1,))

    def earned(self, action):
        return 0.0


class Arm(Unbounded):
    action_space = Box(-1, 1, (6,))


class Debt(toys.Match):
    """Nothing in the observations shows it, but the last step charges for all the actions."""

    def reset(self, **options):
        self.owed = 0
        return super().reset(**options)

    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        self.owed += int(action) * 2**self.rounds
        return obs, reward - self.owed * (terminated or truncated), terminated, truncated, info


@pytest.mark.parametrize(
    ("env", "limit", "has_future"),
    [(toys.Match, None, False), (Debt, None, True), (Unbounded, None, True), ("Pendulum-v1", 200, True),
     ("CartPole-v1", None, True)],
)  # fmt: skip
def test_the_horizon_is_measured(env, limit, has_future):
    assert measure(probed(env), AutoConfig())[:2] == (limit, has_future)


def test_what_a_small_budget_cannot_show_is_not_assumed():
    assert measure(probed("Pendulum-v1"), AutoConfig(steps=2000))[:2] == (None, True)
    assert measure(probed(toys.Match), AutoConfig(steps=200))[:2] == (None, True)


@pytest.mark.parametrize(
    ("env", "budget", "expected"),
    [
        ("CartPole-v1", {"steps": 100_000}, ["ppo", "dqn"]),
        ("CartPole-v1", {"steps": 10_000}, ["dqn", "ppo"]),
        ("Pendulum-v1", {"steps": 100_000}, ["ppo", "sac"]),
        (Arm, {"steps": 100_000}, ["sac", "ppo"]),
        ("Pendulum-v1", {"steps": 5_000_000}, ["ppo"]),
        ("Pendulum-v1", {"steps": None, "minutes": 600}, ["ppo"]),
        ("Pendulum-v1", {"num_envs": 256}, ["ppo"]),
        (Unbounded, {}, ["ppo"]),
        (problems.Panel, {}, ["ppo"]),
        (problems.Depth, {}, ["ppo"]),
        (BitFlip, {}, ["dqn"]),
    ],
)
def test_the_spaces_and_the_budget_choose_the_algorithm(env, budget, expected):
    chosen = candidates(probed(env), AutoConfig(**budget), Horizon(None, True, 1e-4))
    assert [candidate.algo for candidate in chosen] == expected


def test_what_is_given_is_neither_chosen_nor_explained():
    first = candidates(probed("Pendulum-v1"), AutoConfig(), Horizon(500, True, 0), given=["num_envs"])[0]
    assert (first.settings, len(first.reasons)) == ({"gamma": 0.995}, 2)


def test_a_slow_simulator_makes_a_budget_in_time_small():
    config = AutoConfig(steps=None, minutes=20)
    first = candidates(probed("Pendulum-v1"), config, Horizon(None, True, 0.1))[0]
    assert (first.algo, first.settings["gradient_steps"]) == ("sac", 16)


def test_the_second_candidate_does_not_trust_that_there_is_no_future():
    chosen = candidates(probed("CartPole-v1"), AutoConfig(), Horizon(100, False, 0))
    assert [candidate.settings["gamma"] for candidate in chosen] == [0.1, 0.98]
