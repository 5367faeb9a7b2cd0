"""Scores are in the environment's own reward, whatever its wrappers give the learner."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import ClipReward, TransformReward

from parl_agents import evaluate
from parl_agents.data import load
from parl_agents.runtime import Actor
from tests.plugins import Bonus
from tests.support import log_rows, tiny_run
from tests.toys import Counter

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")


class TwoGoals(Counter):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, np.array([1.0, 10.0]), *rest


class Repeat(gym.Wrapper):
    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return (obs, reward, *rest) if rest[0] else self.env.step(action)


def weighted(env):
    return TransformReward(env, lambda goals: goals @ [2.0, 0.5])


def stand_still(obs):
    return 0


@pytest.mark.parametrize(
    ("env", "wrap", "own"),
    [
        (Counter, [Bonus], 3),
        (Counter, [Bonus, "RewardNorm"], 3),
        (Counter, [Repeat], 3),
        (lambda: Bonus(Counter(), 100), [], 3),
        (lambda: TransformReward(Bonus(Counter()), abs), [], 3),
        (ClipReward(Counter(), 0, 0.1), [], 3),
        (TwoGoals, [weighted, Bonus], 21),
        (lambda: Bonus(weighted(TwoGoals())), [], 21),
    ],
)
@pytest.mark.thorough
def test_the_log_the_result_and_a_recording_hold_it(env, wrap, own):
    result = tiny_run("pg", "run", env, wrap=wrap, steps=40, target=own + 1)
    assert (result.score, result.solved) == (own, False)
    assert {float(row["train_return"]) for row in log_rows("run")} == {own}
    played = evaluate("run", env, wrap=wrap, episodes=1, record="set.npz", format="npz")
    assert played.returns == [own] == [load("set.npz")[0]["reward"].sum()]


def test_the_learner_gets_the_wrapped_reward():
    actor = Actor(lambda: Bonus(Counter(), 100), lambda obs: np.zeros(len(obs), int))
    assert actor.collect(3)["reward"].ravel().tolist() == [101] * 3


def test_workers_report_it_too():
    assert (
        evaluate(
            tiny_run("pg", "run", Counter, wrap=[Bonus]).output, Counter, wrap=[Bonus], workers=1, episodes=2
        ).mean
        == 3
    )


def test_what_a_class_or_an_id_builds_is_the_environment(monkeypatch):
    class Generous(Bonus):
        metadata = Counter.metadata  # older releases of Gymnasium read it from the class

        def __init__(self):
            super().__init__(Counter(), 1)

    monkeypatch.setitem(gym.registry, "Generous-v0", gym.envs.registration.EnvSpec("Generous-v0", Generous))
    sources = [Generous, "Generous-v0", lambda: Bonus(gym.make("Generous-v0"), 100)]
    assert [evaluate(stand_still, env, episodes=1).mean for env in sources] == [6] * 3
