"""What each policy is given to learn from, against rewards worked out by hand."""

import numpy as np
import pytest

from parl_agents.algorithms.ppo import train as ppo
from parl_agents.envs.multi_agent.payoffs import relation
from parl_agents.envs.multi_agent.roster import Rewards
from parl_agents.runtime.multi_agent import self_play
from tests.toys import games

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


@pytest.fixture
def rollouts(monkeypatch):
    seen = []
    monkeypatch.setattr(ppo, "learn_from", lambda rollout, *rest: seen.append(rollout) or 0.0)
    return seen


def moves_of(rollouts, row, name):
    return [value for each in rollouts for value in each[name][each["valid"][:, row], row].tolist()]


def test_agents_that_leave_early_and_join_late_learn_from_their_own_steps(rollouts):
    games.small_run("run", games.Shifts, num_envs=1, rollout_steps=8, steps=8)
    assert moves_of(rollouts, 0, "reward") == [1, 2] * 2
    assert moves_of(rollouts, 0, "terminated") == [False, True] * 2
    assert moves_of(rollouts, 1, "reward") == [2, 3, 4] * 2
    assert moves_of(rollouts, 1, "truncated") == [False, False, True] * 2
    assert not any(moves_of(rollouts, 1, "terminated"))


@pytest.mark.parametrize("rollout_steps", [10, 2])
@pytest.mark.thorough
def test_a_move_earns_what_is_paid_until_the_next_turn(rollouts, monkeypatch, rollout_steps):
    monkeypatch.setattr(self_play, "POOL_SHARE", 0)
    monkeypatch.setattr(self_play, "MOST_RANDOM", 0)
    games.small_run("run", games.Turns, num_envs=1, rollout_steps=rollout_steps, steps=10)
    assert moves_of(rollouts, 0, "reward") == [1, 11, 11] * 2
    assert moves_of(rollouts, 0, "terminated") == [False, False, True] * 2
    assert moves_of(rollouts, 1, "reward") == [11, 1] * 2  # what came before its first move is not its doing


def test_the_moves_of_the_pool_are_not_learned_from(rollouts, monkeypatch):
    monkeypatch.setattr(self_play, "POOL_SHARE", 1)
    games.small_run("run", games.Turns, num_envs=1, rollout_steps=5, steps=100)
    assert {tuple(each["valid"].sum(axis=0)) for each in rollouts} == {(3, 0), (0, 2)}


@pytest.mark.parametrize(("env", "shared"), [(games.Together, 8), (games.WithState, 3)])
def test_the_critic_sees_the_state_or_else_every_observation(rollouts, env, shared):
    games.small_run("run", env, num_envs=1, steps=1)
    left, right = np.moveaxis(rollouts[0]["obs"], 1, 0)
    own = 4  # the coin and the agent, each as one of two
    assert left.shape[1] == own + shared + 2
    np.testing.assert_array_equal(left[:, own:], right[:, own:])
    if env is games.Together:
        np.testing.assert_array_equal(left[:, own:-2], np.hstack([left[:, :own], right[:, :own]]))


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        ([[0, 0], [0, 0]], Rewards.UNSEEN),
        ([[1, 1], [3, 3]], Rewards.SHARED),
        ([[1, 0], [0, 0], [1, 1], [0, 1]], Rewards.INDIVIDUAL),
        ([[1, -1], [-1, 1], [0, 0]], Rewards.OPPOSED),
        ([[1, 0], [0, 1]], Rewards.OPPOSED),
    ],
)
def test_how_rewards_go_together(rewards, expected):
    assert relation(np.array(rewards, float)) is expected
