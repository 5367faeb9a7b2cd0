import numpy as np
import pytest

from parl_agents import evaluate, load_agent
from parl_agents.errors import InputError
from parl_agents.storage import checkpoint
from tests.support import log_rows
from tests.toys import games

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


@pytest.mark.parametrize(("policies", "count"), [("shared", 1), ("separate", 2)])
@pytest.mark.thorough
def test_like_agents_learn_different_parts(policies, count):
    assert games.learn(games.Contrary, 1500, policies=policies).score == 4
    team = load_agent("run")
    assert len(team.policies) == count
    assert (team.predict(1, agent="left"), team.predict(1, agent="right")) == (1, 0)
    assert team.predict({"left": 0, "right": 0}) == {"left": 0, "right": 1}
    assert team.predict(np.array([0, 1, 1]), agent="right").tolist() == [1, 0, 0]
    with pytest.raises(InputError, match="no agent 'middle'; its agents are left, right"):
        team.predict(0, agent="middle")
    with pytest.raises(InputError, match="for the agent right, "):
        team.predict(7, agent="right")


def test_unlike_agents_learn_continuous_and_mixed_actions_in_real_units():
    games.learn(games.Plant, 5000)
    action = load_agent("run").predict({"valve": [101_000], "pump 1/2": [101_500]})
    assert action["valve"] == pytest.approx([1500], abs=150)
    assert action["pump 1/2"]["flow"] == pytest.approx([2500], abs=150)
    assert action["pump 1/2"]["mode"] == 1


def test_a_mask_in_the_info_is_kept_to():
    games.learn(games.Doors, 1000)
    team = load_agent("run")
    assert [team.predict(coin, [1, 1, coin], agent="left") for coin in (0, 1)] == [1, 2]


@pytest.mark.thorough
def test_each_agent_has_a_memory_of_its_own():
    assert games.learn(games.Recall, 3000, recurrent=True).score == 1
    team = load_agent("run")
    for shown in ({"left": 0, "right": 1}, {"left": 1, "right": 0}):
        team.reset()
        actions = [team.predict(obs) for obs in (shown, dict.fromkeys(shown, 2), dict.fromkeys(shown, 2))]
        assert actions[-1] == shown


@pytest.mark.slow
def test_agents_learn_from_pictures():
    assert games.learn(games.Cameras, 1500, hidden=32, eval_episodes=8).score == 4


def test_the_score_is_the_mean_of_the_returns_and_each_has_a_column():
    assert games.small_run("run", games.Shifts).score == 6
    row = log_rows("run")[-1]
    assert [
        float(row[f"{kind}/return/{agent}"]) for kind in ("info", "eval_info") for agent in ("left", "right")
    ] == [3, 9] * 2
    assert evaluate(lambda obs: 0, games.Shifts, episodes=2).info == {"return/left": 3, "return/right": 9}


def test_a_team_that_takes_turns_is_not_set_against_itself():
    assert games.learn(games.Relay, 1000).score == 5
    assert "rating" not in log_rows("run")[-1]


def test_with_opposed_rewards_the_latest_policy_is_the_best():
    games.small_run("run", games.Pennies, steps=240)
    assert checkpoint.read("run/best.safetensors")["best"]["steps"] == 240


def test_a_function_is_told_which_agent_it_plays():
    def rule(obs, agent):
        return obs if agent == "left" else 1 - obs

    assert evaluate(rule, games.Contrary, episodes=3).returns == [4] * 3


@pytest.mark.thorough
def test_init_starts_each_policy_from_that_of_the_same_agents():
    games.learn(games.Contrary, 1500, policies="separate")
    settings = {"init": "run", "hidden": (64, 64), "lr": 1e-9}
    assert games.small_run("more", games.Contrary, policies="separate", **settings).score == 4
    with pytest.raises(InputError, match="--init does not fit"):
        games.small_run("other", games.Plant, **settings)
