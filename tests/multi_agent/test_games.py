import shutil

import numpy as np
import pytest

from parl_agents import evaluate, load_agent
from parl_agents.errors import InputError
from parl_agents.runtime.multi_agent import self_play
from parl_agents.runtime.multi_agent.lineup import outcome
from tests.support import ROOT, log_rows
from tests.toys import games

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


def takes(obs):
    return 1


def passes(obs):
    return 0


def test_the_policy_takes_each_seat_in_turn_and_the_return_is_its_own():
    result = evaluate(takes, games.Bids, opponent=passes, episodes=5)
    assert result.returns == [3, 2, 3, 2, 3]
    result = evaluate(takes, games.Bids, opponent=takes, episodes=4)
    assert result.returns == [1, -1, 1, -1]
    assert [result.info[name] for name in ("wins", "draws", "losses")] == [0.5, 0, 0.5]
    assert evaluate(passes, games.Bids, opponent=passes, episodes=2).info["draws"] == 1


def test_a_shared_first_place_among_three_is_a_win():
    returns = {"a": 1, "b": 1, "c": 0}
    assert [outcome(returns, seat)["wins"] for seat in returns] == [True, True, False]


@pytest.mark.thorough
def test_a_run_plays_random_moves_another_run_or_a_named_function(command):
    games.learn(games.Bids, 2000)
    row = log_rows("run")[-1]
    assert float(row["rating"]) > 0
    assert sum(float(row[f"eval_info/{name}"]) for name in ("wins", "draws", "losses")) == pytest.approx(1)
    words = "evaluate", "run", "--env", "tests.toys.games:Bids", "--json", "--episodes"
    assert command(*words, 2, "--opponent", "run").json["returns"] == [1, -1]
    assert command(*words, 2, "--opponent", "tests.multi_agent.test_games:passes").json["returns"] == [3, 2]
    at_random = command(*words, 400).json
    assert at_random["mean"] == pytest.approx(1.25, abs=0.15)  # of 3 - 2/2 and 2 - 3/2
    assert at_random["returns"] == command(*words, 400, "--opponent", "random").json["returns"]


def test_an_opponent_that_breaks_the_rules_is_named():
    with pytest.raises(InputError, match=r"for the agent b, .*mask forbids"):
        evaluate(takes, games.Bids, opponent=lambda obs: 2, episodes=2)


def test_the_pool_stays_small_and_keeps_the_oldest_and_spreads_the_rest(monkeypatch):
    pools = []
    begin = self_play.SelfPlay.begin_rollout

    def spy(self, rng):
        begin(self, rng)
        self.pool[-1].state.setdefault("rollout", len(pools))
        pools.append([member.state["rollout"] for member in self.pool])

    monkeypatch.setattr(self_play.SelfPlay, "begin_rollout", spy)
    games.small_run("run", games.Bids, rollout_steps=2, steps=4 * 50, eval_every=10**6)
    assert max(map(len, pools)) == self_play.POOL_SIZE
    assert pools[-1] == [0, 8, 16, 24, 32, 40, 48]


@pytest.mark.slow
def test_the_example_game_is_solved_by_self_play(command):
    shutil.copy(ROOT / "examples" / "sticks.py", ".")
    assert command("check", "sticks:Sticks").status == 0
    assert (
        command(
            "train", "--algo", "auto", "--env", "sticks:Sticks", "--steps", 30_000, "--output", "run"
        ).status
        == 0
    )
    heaps = np.array([heap for heap in range(1, 16) if heap % 4])
    obs = {"observation": heaps, "action_mask": heaps[:, None] >= [1, 2, 3]}
    assert (load_agent("run").predict(obs, agent="first") + 1).tolist() == (heaps % 4).tolist()
