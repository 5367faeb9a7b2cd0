"""What `evaluate` plays, and what it and a run report."""

import numpy as np
import pytest
from gymnasium.spaces import Box

from parl_agents import evaluate, load_agent, train
from tests import toys
from tests.plugins import Contrary
from tests.support import LEARNER, log_rows, tiny_run
from tests.toys import problems

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


class Sometimes(toys.Counter):
    """By its seed, one episode in four crashes, and one in two passes its goal at the first step."""

    def reset(self, *, seed=None, options=None):
        self.number = seed if seed is not None else self.number + 1
        return super().reset(seed=seed)

    def step(self, action):
        obs, reward, ended, cut, _ = super().step(action)
        info = {"crashed": True, "damage": 8} if ended and self.number % 4 == 0 else {}
        if obs[0] == 1 and self.number % 2:
            info["is_success"] = 1.0
        return obs, reward, ended, cut, info


def test_a_missing_flag_is_false_and_success_at_any_step_is_reported():
    expected = {"crashed": 0.25, "damage": 8, "is_success": 0, "is_success_once": 0.5}
    assert evaluate(lambda obs: 0, Sometimes, episodes=8).info == expected


def test_the_log_counts_a_missing_flag_as_false():
    tiny_run("pg", "run", Sometimes, steps=None, episodes=200, eval_every=100, eval_episodes=100)
    rows = log_rows("run")
    in_training = [float(row["info/crashed"] or 0) for row in rows]
    assert np.mean(in_training) == pytest.approx(0.25, abs=0.1)
    assert float(rows[-1]["eval_info/crashed"]) == pytest.approx(0.25, abs=0.15)


def test_a_function_plays_the_same_episodes_as_a_policy():
    tiny_run("pg", "run")
    assert (
        evaluate(load_agent("run").predict, "CartPole-v1", episodes=5).returns
        == evaluate("run", episodes=5).returns
    )
    assert evaluate(lambda obs: int(obs.argmax()), toys.Match, episodes=3).returns == [5] * 3


def test_a_function_gets_the_environments_own_values_its_mask_and_a_reset():
    def nested(obs):
        return obs["pair"][0] - 5 - 7

    def highest(obs, mask):
        return np.flatnonzero(mask)[-1]

    class Remembering:
        def reset(self):
            self.sign = None

        def __call__(self, obs):
            self.sign = obs.argmax() if self.sign is None else self.sign
            return self.sign

    assert evaluate(nested, toys.NestedMatch, episodes=4).mean == 5
    assert evaluate(highest, problems.Gated, mask=True, episodes=4).mean == 5
    assert evaluate(Remembering(), problems.Cue, episodes=8).mean == 5


@pytest.mark.parametrize("action", [None, 2, 0.5, [0, 1], "left"])
def test_what_is_no_action_is_named(action):
    with pytest.raises(ValueError, match="which is not an action of Discrete"):
        evaluate(lambda obs: action, toys.Match)


class Alternate(toys.Counter):
    """Shows nothing, and pays for each change of action. A greedy policy earns 0, and a fair coin 9.5."""

    observation_space = Box(0, 1, (1,))

    def __init__(self):
        super().__init__(20)

    def reset(self, **options):
        self.last = None
        return super().reset(**options)[0] * 0, {}

    def step(self, action):
        obs, _, *rest = super().step(action)
        reward, self.last = float(self.last not in (None, action)), action
        return obs * 0, reward, *rest


@pytest.mark.thorough
def test_a_run_says_when_sampling_is_far_better_and_evaluate_scores_that(command):
    with pytest.warns(UserWarning, match="when it samples its actions, far above the 0"):
        assert tiny_run("pg", "run", Alternate, eval_episodes=10).score == 0
    sampled = evaluate("run", Alternate, sample=True)
    chance = load_agent("run").probabilities([0])[0]
    assert sampled.mean == pytest.approx(19 * 2 * chance * (1 - chance), abs=0.8)
    assert evaluate("run", Alternate, sample=True).returns == sampled.returns
    tiny_run("pg", "pole")
    greedy, drawn = (command("evaluate", "pole", *flag, "--json").json for flag in ([], ["--sample"]))
    assert drawn["returns"] == evaluate("pole", sample=True).returns != greedy["returns"]


class Costly(toys.Match):
    """Its own measure falls as its reward rises."""

    def reset(self, **options):
        self.misses = 0
        return super().reset(**options)

    def step(self, action):
        obs, reward, ended, cut, _ = super().step(action)
        self.misses += 1 - reward
        return obs, reward, ended, cut, {"misses": self.misses}


def test_the_users_own_measure_chooses_the_best_policy():
    settings = LEARNER["pg"] | {"model": Contrary, "eval_every": 16, "quiet": True}
    assert train("pg", Costly, score="info/misses", output="run", **settings).score == 5
    best, last = (evaluate(f"run/{name}.safetensors", Costly, model=Contrary) for name in ("best", "last"))
    assert [(best.score, best.mean), (last.score, last.mean)] == [(5, 0), (0, 5)]


def test_a_misspelt_measure_is_named():
    with pytest.raises(ValueError, match="did you mean --score info/misses"):
        tiny_run("pg", "run", Costly, score="info/mises")


@pytest.mark.thorough
def test_a_threshold_of_the_return_does_not_judge_another_measure():
    result = tiny_run("pg", "run", "MountainCar-v0", score="max_reward", steps=10, eval_episodes=100)
    assert (result.score, result.solved) == (-1, False)
