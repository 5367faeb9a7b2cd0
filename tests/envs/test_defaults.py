"""Ordinary environments that are written in unusual ways give the right result with no setting."""

import itertools
import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import (
    FlattenObservation,
    FrameStackObservation,
    NormalizeObservation,
    TransformAction,
)

from parl_agents import evaluate, load_agent, train
from parl_agents.data import load
from parl_agents.envs.wrappers import MaxAndSkip, ObsNorm, wrap
from parl_agents.runtime import Actor
from tests.support import assert_same_arrays, tiny_run
from tests.toys import Counter, Match, OffsetMatch
from tests.toys.problems import Gated, GatedByObservation

pytestmark = pytest.mark.usefixtures("workdir", "no_curve")
MODULES_OWN = np.random.default_rng(0)


class Lottery(Match):
    """Each step pays what `draw` gives, and the sign comes from it too."""

    def show(self):
        self.sign = int(self.draw() > 0.5)
        return super().show()

    def earned(self, action):
        return super().earned(action) + self.draw()


class FromNumpy(Lottery):
    def __init__(self):
        self.bias = np.random.rand()

    def draw(self):
        return np.random.randn() + self.bias


class FromRandom(Lottery):
    def draw(self):
        return random.random()


class FromModule(Lottery):
    def draw(self):
        return MODULES_OWN.random()


@pytest.mark.parametrize("env", [FromNumpy, FromRandom, FromModule])
@pytest.mark.filterwarnings("error")
@pytest.mark.thorough
def test_shared_generators_repeat_and_resume_and_differ_between_copies(env):
    tiny_run("ppo", "straight", env, steps=300, rollout_steps=19)
    tiny_run("ppo", "stopped", env, steps=130, rollout_steps=19, workers=2)
    train(env=env, resume="stopped", steps=300, quiet=True, device="cpu")
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")
    returns = evaluate("straight", env, episodes=12, num_envs=4).returns
    assert len(set(returns)) == 12
    assert evaluate("straight", env, episodes=12, num_envs=4, workers=4).returns == returns


class Days(Match):
    """Each reset moves on to the next of 12 days, and each step pays the day's number."""

    day = -1

    def reset(self, **options):
        self.day = self.next_day()
        return super().reset(**options)

    def next_day(self):
        return (self.day + 1) % 12

    def earned(self, action):
        return float(self.day)


class DaysOfTheProcess(Days):
    days = itertools.cycle(range(12))

    def next_day(self):
        return next(self.days)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("env", [Days, DaysOfTheProcess])
@pytest.mark.filterwarnings("ignore:the same seed does not repeat")
@pytest.mark.thorough
def test_copies_share_out_a_list_of_episodes(env, workers):
    run = tiny_run("pg", "run", Match).output
    assert sorted(evaluate(run, env, episodes=12, num_envs=4, workers=workers).max_rewards) == list(range(12))


def test_in_training_too():
    rewards = Actor(Days, lambda obs: np.zeros(3), num_envs=3).collect(20)["reward"]
    assert rewards[::5].ravel().tolist() == list(range(12))


def test_a_seed_that_names_a_scenario_still_gives_repeatable_episodes():
    class Scenarios(Match):
        def reset(self, *, seed=None, options=None):
            self.pay = [1, 2, 3][self.np_random.integers(3) if seed is None else seed]
            return super().reset(seed=seed)

        def earned(self, action):
            return self.pay

    first, second = (evaluate(lambda obs: 0, Scenarios, episodes=30).max_rewards for _ in range(2))
    assert first == second and first[:3] == [1, 2, 3] and set(first[3:]) == {1, 2, 3}


def test_any_other_error_in_reset_names_the_seed():
    class Picky(Match):
        def reset(self, *, seed=None, options=None):
            raise ValueError("too large")

    with pytest.raises(RuntimeError, match=r"in reset\(seed=900000\)"):
        train("ppo", Picky, quiet=True)


@pytest.mark.thorough
def test_a_year_in_quarter_hours_is_played_to_its_end():
    assert evaluate(lambda obs: 0, lambda: Counter(35_040), episodes=1).lengths == [35_040]


def test_with_one_environment_evaluate_takes_that_from_the_run():
    def long():
        return Counter(10_050)

    assert (
        tiny_run("ppo", "run", long, single_env=True, num_envs=1, eval_episodes=1, steps=20).score == 10_050
    )
    assert evaluate("run", long, episodes=1).lengths == [10_050]


def test_a_wrapper_sees_the_simulators_exceptions_attributes_and_rewards():
    class Fragile(Counter):
        def step(self, action):
            obs, *_ = super().step(action)
            if obs[0] == 2:
                raise FloatingPointError
            return obs, np.array([5.0]), False, False, {}

    class Survive(gym.Wrapper):
        def step(self, action):
            try:
                obs, reward, *rest = self.env.step(action)
                return obs, reward[0] * self.env.length, *rest
            except FloatingPointError:
                return self.env.buffer, 0.0, False, True, {}

    played = evaluate(lambda obs: 0, Fragile, wrap=[Survive], episodes=1)
    assert (played.lengths, played.returns) == ([2], [5])


def backwards(env):
    return TransformAction(env, lambda action: 3 - action, Discrete(4))


@pytest.mark.parametrize(
    ("env", "wrappers"),
    [(GatedByObservation, ["FrameStack:3"]), (GatedByObservation, [FlattenObservation]), (Gated, [backwards]),
     (lambda: FlattenObservation(FrameStackObservation(GatedByObservation(), 2)), []),
     (lambda: backwards(GatedByObservation()), ["FrameStack:2"])],
)  # fmt: skip
@pytest.mark.thorough
def test_a_mask_is_found_under_any_wrapper(env, wrappers):
    """These environments raise if a forbidden action is played."""
    assert load_agent(tiny_run("dqn", "run", env, wrap=wrappers).output).encoder.masked


def test_predict_takes_the_newest_mask_of_a_stack():
    agent = load_agent(tiny_run("pg", "run", GatedByObservation, wrap=["FrameStack:4"]).output)
    assert agent.predict({"sign": np.zeros((4, 2)), "action_mask": np.eye(4)[[3, 0, 1, 2]]}) == 2


@pytest.mark.parametrize("algo", ["bc", "iql"])
@pytest.mark.parametrize(("env", "is_given"), [(Gated, False), (Gated, True), (GatedByObservation, False)])
@pytest.mark.thorough
def test_a_policy_from_a_dataset_keeps_to_the_mask(algo, env, is_given):
    evaluate(tiny_run("pg", "teacher", env).output, env, episodes=10, record="log.npz", format="npz")
    run = train(algo, env if is_given else None, dataset="log.npz", steps=5, quiet=True).output
    assert len(evaluate(run, env, episodes=20).returns) == 20
    if env is GatedByObservation:
        assert load_agent(run).predict({"sign": np.zeros((4, 2)), "action_mask": np.eye(4)}).tolist() == [
            0,
            1,
            2,
            3,
        ]
        assert evaluate(run, dataset="log.npz").error[0] <= 1


@pytest.mark.parametrize("normalizer", [NormalizeObservation, ObsNorm])
def test_a_normalizer_that_would_not_be_saved_is_refused(normalizer):
    with pytest.raises(ValueError, match=f"{normalizer.__name__}, inside.*--wrap ObsNorm"):
        train("ppo", lambda: normalizer(OffsetMatch()), quiet=True)
    with pytest.raises(ValueError, match=normalizer.__name__):
        evaluate(
            tiny_run("pg", "run", OffsetMatch, wrap=["ObsNorm"]).output, lambda: normalizer(OffsetMatch())
        )


def test_the_runs_own_wrappers_leave_obs_norm_to_the_agent():
    env = wrap(OffsetMatch(), ["ObsNorm"], training=False)
    env.reset(seed=0)
    assert min(env.step(0)[0].min() for _ in range(50)) > 90


@pytest.mark.parametrize(
    ("env", "wrappers"), [(lambda: Counter(8), ["MaxAndSkip:3"]), (lambda: MaxAndSkip(Counter(8), 3), [])]
)
def test_a_recording_has_the_rate_of_its_steps(env, wrappers):
    evaluate(lambda obs: 0, env, wrap=wrappers, episodes=1, record="set.npz", format="npz")
    assert load("set.npz").metadata["fps"] == 10
