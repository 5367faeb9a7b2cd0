"""The environment that a run plays is the one that the user described."""

import random
import subprocess
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from parl_agents import evaluate, load_agent, train
from parl_agents.envs.arguments import as_words, parse_arguments
from parl_agents.envs.factory import EnvFactory
from parl_agents.runtime import Actor
from tests.support import ROOT, SHIPPED, assert_same_arrays, log_rows, tiny_run
from tests.toys import Counter, Match
from tests.toys.irregular import Sloppy
from tests.toys.problems import Trader, Tuned

pytestmark = pytest.mark.usefixtures("no_curve")


def first_episode(task):
    actor = Actor(task, lambda obs: np.zeros(1, int), seed=0)
    return actor.play_episodes(), actor.played.take()[1][0]


@pytest.mark.parametrize(
    ("text", "value"),
    [("5", 5), ("1e-3", 0.001), ("False", False), ("true", True), ("None", None), ("8x8", "8x8"), ("", ""),
     ("[1, 2.5]", [1, 2.5]), ("3,4", (3, 4)), ('{"a": [true, null]}', {"a": [True, None]}),
     ("000001", "000001"), ("00", "00"), ("2024-10-15", "2024-10-15"), ('"7"', "7"), ("1j", "1j"),
     ("data/价格 a=b.csv", "data/价格 a=b.csv"), ("inf", np.inf), ("3#a", "3#a"), ("print(1)", "print(1)")],
)  # fmt: skip
def test_an_argument_has_its_natural_type(text, value):
    parsed = parse_arguments([f"key={text}"], "--env-arg")
    assert (parsed["key"], type(parsed["key"])) == (value, type(value))
    assert parse_arguments(as_words(parsed), "--env-arg") == parsed


def test_arguments_are_stored_and_evaluation_has_its_own(command):
    env = ["--env", "tests.toys.problems:Tuned"]
    words = [*env, "--env-arg", "pay=2", "--env_arg=flip=true", "--eval-env-arg", "pay=7", "--lr", 0.1]
    result = command("train", *words, "--episodes", 320, "--output", "run", "--json").json
    assert (result["score"], result["eval_env"]) == (35, "tests.toys.problems:Tuned (pay=7 flip=True)")
    assert 5 < float(log_rows("run")[-1]["train_return"]) <= 10
    assert command("evaluate", "run", *env, "--json").json["mean"] == 10
    assert command("evaluate", "run", *env, "--env-arg", "flip=false", "--json").json["mean"] == 0
    assert evaluate("run", Tuned).mean == 10
    assert evaluate("run", Match).mean == 0  # another environment does not get them
    assert command("train", *env, "--resume", "run", "--episodes", 352, "--json").json["score"] == 35


def test_another_environment_judges_and_sets_the_target(command):
    result = command("train", "--eval-env", "CartPole-v0", "--output", "run")
    assert result.out.startswith("Solved CartPole-v0 with score")
    assert "does not fit Acrobot-v1" in command("train", "--eval-env", "Acrobot-v1").err


def test_stored_code_for_evaluation_must_be_named_again(command):
    tiny_run("pg", "run", "tests.toys:Match", eval_env="tests.toys.problems:Tuned")
    refusal = command("train", "--resume", "run", "--env", "tests.toys:Match").err
    assert "--eval-env tests.toys.problems:Tuned" in refusal


def test_an_object_as_an_argument_must_be_passed_again(workdir):
    tiny_run("pg", "run", Tuned, env_args={"shift": np.zeros(2), "pay": np.float32(2)})
    with pytest.raises(ValueError, match=r"shift as a ndarray.*env_args="):
        evaluate("run", Tuned)
    assert max(evaluate("run", Tuned, env_args={"shift": np.zeros(2)}).max_rewards) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [(["FrozenLake-v1", "--env-arg", "slippery=0"], "did you mean is_slippery"),
     (["CartPole-v1", "--env-arg", "size"], "KEY=VALUE"),
     (["tests.plugins:Bonus"], "add --env-arg env=VALUE")],
)  # fmt: skip
def test_a_wrong_argument_is_named(command, words, message):
    result = command("train", "--env", *words)
    assert (result.status, message in result.err, list(Path().iterdir())) == (2, True, [])


@pytest.mark.parametrize(
    "entry_point", [Counter, lambda **arguments: Counter(**arguments)], ids=["class", "function"]
)
def test_a_registration_gives_what_gymnasium_make_gives(monkeypatch, entry_point):
    skip = gym.wrappers.MaxAndSkipObservation.wrapper_spec(skip=3)
    spec = gym.envs.registration.EnvSpec(
        "Mine-v2", entry_point, max_episode_steps=12, kwargs={"length": None}, additional_wrappers=(skip,)
    )
    monkeypatch.setitem(gym.registry, spec.id, spec)
    env, rewards, ended = gym.make("Mine-v2", disable_env_checker=True), [], False
    env.reset(seed=0)
    while not ended:
        _, reward, _, ended, _ = env.step(0)
        rewards.append(reward)
    assert first_episode(EnvFactory("Mine"))[0]["reward"].ravel().tolist() == rewards == [3] * 4
    assert first_episode(EnvFactory("Mine-v2", args={"max_episode_steps": 18}))[1]["train_return"] == 18
    assert EnvFactory("Mine").name == "Mine-v2"


@pytest.mark.parametrize(
    ("package", "env_id"),
    [("ale_py", "Pong-v4"), ("minigrid", "BabyAI-GoToRedBall-v0"), ("minigrid", "MiniGrid-Empty-5x5")],
)
@pytest.mark.thorough
def test_an_id_of_an_installed_extra_is_found_in_a_new_process(package, env_id):
    pytest.importorskip(package)
    code = f"from parl_agents.envs.factory import EnvFactory as F; F({env_id!r}).make(1, True).reset([0])"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_a_mission_that_changes_is_named():
    pytest.importorskip("minigrid")
    with pytest.warns(UserWarning, match="mission changes"):
        Actor("MiniGrid-Fetch-5x5-N2-v0", lambda obs: np.zeros(1, int), seed=0).run(episodes=5)


@pytest.mark.parametrize("limit", [5, 30])
@pytest.mark.parametrize("is_object", [True, False])
def test_a_time_limit_that_is_already_applied_is_replaced(limit, is_object):
    def make():
        return gym.wrappers.TimeLimit(Counter(None), 10)

    assert (
        first_episode(EnvFactory(make() if is_object else make, max_episode_steps=limit))[1]["episode_length"]
        == limit
    )


def test_an_applied_limit_beyond_the_default_cap_holds():
    assert EnvFactory(lambda: gym.wrappers.TimeLimit(Counter(None), 20_000)).step_cap == 20_000


def test_an_episode_that_a_wrapper_ends_is_over():
    class Impatient(gym.Wrapper):
        def step(self, action):
            obs, reward, _, truncated, info = self.env.step(action)
            return obs, reward, obs[0] == 2, truncated, info

    assert first_episode(EnvFactory(Counter(9), [Impatient]))[1] == {"train_return": 2, "episode_length": 2}


def test_what_an_environment_really_returns_is_taken_as_meant():
    with pytest.warns(UserWarning, match="do not fit its declared uint8"):
        episodes, numbers = first_episode(EnvFactory(Sloppy))
    assert episodes["obs"].ravel().tolist() == [300.5, 0, 0, 1]
    assert numbers == {
        "train_return": 0.25,
        "episode_length": 1,
        "info/is_success": 1,
        "info/is_success_once": 1,
        "info/cost": 3,
        "info/7": 1,
    }


@pytest.mark.filterwarnings("ignore:the environment's obs")
@pytest.mark.parametrize("reward", [None, np.zeros(2), "1"])
def test_a_reward_that_is_not_one_number_is_named(monkeypatch, reward):
    monkeypatch.setattr(Sloppy, "reward", reward)
    with pytest.raises(ValueError, match="as the reward; it must be one number"):
        first_episode(EnvFactory(Sloppy))


def test_the_last_info_is_logged_and_evaluated(command):
    tiny_run("ppo", "run", Trader)
    last = log_rows("run")[-1]
    assert (last["info/round"], last["eval_info/round"]) == ("5.0", "5.0")
    words = ["evaluate", "run", "--env", "tests.toys.problems:Trader"]
    assert command(*words, "--json").json["info"] == {"round": 5, "bonus": 8}
    assert "episodes that had it" in command(*words).out


class OwnDice(Match):
    """Keeps generators of every kind, and seeds only one."""

    def __init__(self):
        self.dice, self.market = np.random.default_rng(0), SimpleNamespace(coins=[random.Random()])

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.np_random = np.random.RandomState(seed)
        self.rounds = 0
        return self.show(), {}

    def show(self):
        return np.float32([self.dice.random() * self.market.coins[0].random(), self.np_random.rand()])

    def step(self, action):
        self.rounds += 1
        return self.show(), self.dice.random(), self.rounds == 7, False, {}


@pytest.mark.parametrize("source", [OwnDice, OwnDice()], ids=["class", "object"])
@pytest.mark.thorough
def test_private_generators_are_seeded_and_resumed(workdir, source):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        tiny_run("ppo", "straight", source, steps=160)
        tiny_run("ppo", "stopped", source, steps=80)
        train(env=source, resume="stopped", steps=160, quiet=True, device="cpu")
    assert [str(item.message) for item in said] == []
    assert_same_arrays("straight/last.safetensors", "stopped/last.safetensors")
    returns = evaluate("straight", source, episodes=20).returns
    assert len(set(returns)) == 20
    assert evaluate(load_agent("straight"), source, episodes=20, num_envs=3).returns == returns


def test_an_episode_cut_by_the_default_cap_is_named(monkeypatch):
    monkeypatch.setattr("parl_agents.envs.factory.DEFAULT_STEP_CAP", 50)
    with pytest.warns(UserWarning, match="2 of the episodes were cut short at 50 steps"):
        evaluate(SHIPPED, lambda: gym.make("CartPole-v1").unwrapped.__class__(), episodes=2)
