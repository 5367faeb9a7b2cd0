import numpy as np
import pytest

from parl_agents.envs.wrappers import EpisodicLife, FireReset, NoopReset, Ram
from tests.toys.scripted import Game, image

ENDS = ["terminated", "truncated"]


def test_noop_counts_cover_the_range_and_follow_the_seed_alone():
    env = NoopReset(Game(), noop_max=4)
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]
    counts = [int(env.reset(seed=seed)[0][0]) for seed in range(60)]
    assert set(counts) == {1, 2, 3, 4}
    assert counts == [int(env.reset(seed=seed)[0][0]) for seed in range(60)]
    assert set(env.unwrapped.log) == {"reset", 0}
    assert (np.random.get_state()[1] == before[0]).all() and np.random.get_state()[2] == before[1]


@pytest.mark.parametrize("end", ENDS)
def test_noop_resets_again_when_the_episode_ends(end):
    env = NoopReset(Game({1: end}), noop_max=1)
    assert env.reset(seed=0)[0][0] == 0
    assert env.unwrapped.log == ["reset", 0, "reset"]


def test_a_lost_life_ends_the_episode_but_not_the_game():
    env = EpisodicLife(Game({2: "life"}))
    env.reset()
    assert [env.step(1)[2:4] for _ in range(2)] == [(False, False), (True, False)]
    assert env.reset()[0][0] == 3
    assert env.unwrapped.log == ["reset", 1, 1, 0]
    assert env.step(1)[2:4] == (False, False)


def test_the_last_life_waits_for_the_end_of_the_game():
    env = EpisodicLife(Game({1: "life", 2: "life", 3: "life"}))
    env.reset()
    assert [env.step(1)[2] for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize("end", ENDS)
def test_a_true_end_keeps_its_kind_and_restarts_the_game(end):
    env = EpisodicLife(Game({1: end}))
    env.reset()
    assert env.step(1)[2:4] == (end == "terminated", end == "truncated")
    env.reset()
    assert env.unwrapped.log == ["reset", 1, "reset"]


@pytest.mark.parametrize("end", ENDS)
def test_a_game_that_ends_on_the_noop_after_a_lost_life_restarts(end):
    env = EpisodicLife(Game({1: "life", 2: end}))
    env.reset()
    env.step(1)
    assert env.reset()[0][0] == 0
    assert env.unwrapped.log == ["reset", 1, 0, "reset"]


@pytest.mark.parametrize("arguments", [{"seed": 0}, {"options": {"level": 2}}])
def test_a_seed_or_options_restart_the_game(arguments):
    env = EpisodicLife(Game({1: "life"}))
    env.reset()
    env.step(1)
    env.reset(**arguments)
    assert env.unwrapped.log == ["reset", 1, "reset"]


@pytest.mark.parametrize("end", ENDS)
def test_fire_is_found_by_name_and_pressed_again_after_an_end(end):
    env = FireReset(Game({1: end}))
    assert env.reset()[0][0] == 1
    assert env.unwrapped.log == ["reset", 2, "reset", 2]


def test_a_game_that_fire_always_ends_is_left_freshly_reset():
    env = FireReset(Game(dict.fromkeys(range(100), "terminated")))
    assert env.reset()[0][0] == 0
    assert env.unwrapped.log[-1] == "reset"


def test_fire_after_a_lost_life_keeps_the_rewards_and_stops_at_an_end():
    env = FireReset(Game({2: "life", 5: "life", 6: "truncated"}), on_life_loss=True)
    env.reset()
    assert env.step(1)[1:4] == (2 + 3 + 4, False, False)
    assert env.step(1)[1:4] == (5 + 6, False, True)
    assert env.unwrapped.log == ["reset", 2, 1, 0, 2, 1, 0]


def test_ram_is_reshaped_and_not_scaled():
    env = Ram(image(128))
    obs, _ = env.reset(seed=0)
    assert (obs.shape, obs.dtype) == ((128, 1, 1), np.float32)
    np.testing.assert_array_equal(obs.ravel(), env.unwrapped.obs)
