import json
import random
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, Text

from parl_agents import check
from tests import toys
from tests.support import tiny_run
from tests.toys import problems

pytestmark = pytest.mark.usefixtures("no_curve")


def variant(**members):
    return type("Variant", (toys.Match,), members)


def showing(show, **members):
    return variant(show=show, **members)


def reseeding(seed_it):
    def reset(self, *, seed=None, options=None):
        self.rounds, self.sign = 0, 0
        seed_it(self)
        return self.show(), {}

    return reset


class Playlist(toys.Match):
    """Every copy goes through the same list of episodes."""

    played = 0

    def reset(self, *, seed=None, options=None):
        self.played += 1
        return super().reset(seed=self.played)


class Smoothed(gym.ObservationWrapper):
    level = 0

    def observation(self, observation):
        self.level = 0.9 * self.level + 0.1 * observation
        return observation - self.level


CHEAP = {
    "outside its declared space": showing(lambda self: np.float32([self.sign, 7])),
    "do not fit its declared int8": showing(
        lambda self: np.array([self.sign, 0.5]), observation_space=Box(0, 1, (2,), np.int8)
    ),
    "does not repeat an episode": showing(
        lambda self: np.float32([random.SystemRandom().random(), self.sign])
    ),
    "State that lasts between episodes": lambda: Smoothed(toys.Match()),
    "seeds its generator with a constant": variant(reset=reseeding(lambda self: gym.Env.reset(self, seed=3))),
    "goes through a list of episodes": Playlist,
    "as a timestamp does": showing(
        lambda self: np.array([1.7e9 + self.rounds, self.sign]), observation_space=Box(0, 2e9, (2,), float)
    ),
}
THOROUGH = {
    "NaN or infinity in obs": showing(
        lambda self: np.float32([np.nan if self.np_random.random() < 0.003 else 0, 0])
    ),
    "NaN or infinite reward": variant(earned=lambda self, action: np.nan),
    "checker says": showing(lambda self: np.eye(2)[self.sign]),
    "NormalizeReward, inside the environment": lambda: gym.wrappers.NormalizeReward(toys.Match()),
    "no time limit": lambda: toys.Counter(None),
    "reward never varies": variant(earned=lambda self, action: 1),
    "not supported": variant(observation_space=Text(4)),
    "too many to one-hot": variant(observation_space=Discrete(10**6)),
    "ZeroDivisionError": variant(earned=lambda self, action: 1 / 0),
    "add --single-env": problems.Licensed,
}


@pytest.mark.parametrize(("words", "env"), (CHEAP | THOROUGH).items(), ids=list(CHEAP | THOROUGH))
@pytest.mark.thorough
def test_a_fault_is_named(words, env):
    assert [problem for problem in check(env).problems if words in problem]


@pytest.mark.parametrize(("words", "env"), CHEAP.items(), ids=list(CHEAP))
def test_training_begins_with_the_cheap_checks(workdir, words, env):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        tiny_run("pg", "run", env, steps=1)
    assert [item for item in said if words in str(item.message)]


@pytest.mark.parametrize(
    "env",
    ["CartPole-v1", "Pendulum-v1", "Taxi", "FrozenLake-v1", "Blackjack-v1", "examples.inventory:Shop",
     "examples.corridor:Corridor", problems.GatedPanel, problems.GatedByInfo, problems.Rover,
     toys.NestedMatch, variant(reset=reseeding(lambda self: None)),
     showing(lambda self: np.float32([random.random(), np.random.rand()]))],
)  # fmt: skip
@pytest.mark.thorough
def test_a_sound_environment_has_no_problems(env):
    assert check(env).problems == []


def test_the_command_gives_figures_and_a_command_that_runs(command):
    report = command("check", "tests.toys.problems:Tuned", "--env-arg", "pay=2", "--json").json
    assert report["random_score"] == pytest.approx(5, abs=0.5)
    assert report["steps_per_second"] > 0
    assert command(*report["command"].split()[1:], "--steps", 1100).status == 0
    assert "offers a mask" in command("check", "tests.toys.problems:Gated").out
    assert command("check", "tests.toys.problems:Licensed", "--single-env").status == 0


@pytest.mark.thorough
def test_the_exit_status_tells_a_problem_from_a_mistake(command):
    result = command("check", "tests.toys:Counter", "--json")
    assert (result.status, len(json.loads(result.out)["problems"])) == (1, 1)
    assert command("check", "CartPol-v1").status == 2


def test_it_needs_no_paddle():
    code = "import sys, parl_agents; parl_agents.check('CartPole-v1'); assert 'paddle' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
