import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box

from parl_agents.envs.factory import EnvFactory
from parl_agents.errors import EnvCrash
from parl_agents.runtime import Actor
from tests.toys import Counter
from tests.toys.irregular import OldStyle


def collect(source, steps, action=0, **settings):
    return Actor(EnvFactory(source, **settings), lambda obs: np.full(1, action), seed=0).collect(steps)


@pytest.mark.parametrize(
    "source", [OldStyle, OldStyle(), lambda: OldStyle()], ids=["class", "object", "factory"]
)
@pytest.mark.parametrize(
    ("action", "flag", "other"), [(0, "truncated", "terminated"), (1, "terminated", "truncated")]
)
def test_an_old_time_limit_counts_as_truncation(source, action, flag, other):
    steps = collect(source, 3, action)
    assert steps["obs"][:, 0, 0].tolist() == [0, 1, 0]
    assert steps[flag].ravel().tolist() == [False, True, False]
    assert not steps[other].any()


def test_the_seed_reaches_an_old_environment():
    assert EnvFactory(OldStyle).make(2, training=True).reset([8, 10])["obs"][:, 1].tolist() == [1, 3]


@pytest.mark.filterwarnings("ignore")
def test_real_gym_environments_work():
    old = pytest.importorskip("gym", reason="gym itself is not installed")
    for source in ("gym:MountainCar-v0", lambda: old.make("MountainCar-v0", disable_env_checker=True)):
        steps = collect(source, 201)
        assert np.flatnonzero(steps["truncated"]).tolist() == [199]
        assert not steps["terminated"].any()
        np.testing.assert_array_equal(steps["obs"], collect(source, 201)["obs"])


def test_an_endless_environment_hits_the_cap():
    assert EnvFactory(Counter(None)).step_cap == 10_000
    assert np.flatnonzero(collect(Counter(None), 9, max_episode_steps=4)["truncated"]).tolist() == [3, 7]


def test_an_object_from_gymnasium_make_keeps_its_limit_and_threshold():
    task = EnvFactory(gym.make("CartPole-v1"))
    assert (task.name, task.step_cap, task.threshold) == ("<python:CartPole-v1>", 500, 475)


def test_a_threshold_holds_only_for_the_registered_time_limit():
    """Acrobot pays -1 a step, so any policy would reach its -100 in episodes of 50 steps."""
    assert EnvFactory("Acrobot-v1", [], 500).threshold == -100
    shortened = [
        EnvFactory("Acrobot-v1", [], 50),
        EnvFactory(gym.make("Acrobot-v1", max_episode_steps=50)),
        EnvFactory("Acrobot-v1", ["gymnasium.wrappers:TimeLimit:50"]),
    ]
    assert [task.threshold for task in shortened] == [None] * 3


def test_a_module_in_the_current_folder_is_found(workdir, monkeypatch):
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry != str(workdir)])
    Path("local_envs.py").write_text(
        "import gymnasium\nfrom tests.toys import Counter\n"
        "gymnasium.register('Local-v0', Counter, max_episode_steps=2, reward_threshold=9)"
    )
    task = EnvFactory("local_envs:Local-v0")
    assert (task.step_cap, task.threshold) == (2, 9)
    assert EnvFactory("local_envs:Counter").threshold is None


def test_a_broken_module_shows_its_own_error(workdir):
    Path("broken_envs.py").write_text("import a_missing_dependency")
    with pytest.raises(EnvCrash) as caught:
        EnvFactory("broken_envs:Any-v0")
    assert "a_missing_dependency" in str(caught.value.__cause__)


def test_mistakes_are_named():
    wrong_shape, shared, locked = Counter(), Counter(), Counter()
    wrong_shape.observation_space, locked.lock = Box(0, 9, (3,)), threading.Lock()
    for source, message in [
        (wrong_shape, r"shape \(1,\), but its observation_space says \(3,\)"),
        (lambda: shared, "same environment each time"),
        (locked, "cannot be copied"),
        (dict, "not an environment"),
        ("nowhere:Env-v0", "no module 'nowhere'"),
        ("envs/mine.py:Env-v0", "not a module name"),
    ]:
        with pytest.raises(ValueError, match=message):
            EnvFactory(source).make(2, training=True).reset([0, 1])


def test_whole_games_outlast_a_lost_life():
    pytest.importorskip("ale_py")
    actor = Actor(EnvFactory("BreakoutNoFrameskip-v4", ["atari"]), lambda obs: np.zeros(1, int), seed=0)
    actor.play_episodes()
    assert [episode["info/lives"] for episode in actor.played.episodes] == [0]
