import numpy as np
import pytest

from parl_agents.data import UniformReplayBuffer
from parl_agents.envs.factory import EnvFactory
from parl_agents.runtime import Actor, Learner
from parl_agents.runtime.batches import join_episodes
from tests.stored.tasks import Grid
from tests.toys import Counter, PixelMatch


def left(obs):
    return np.zeros(len(obs), np.int64)


@pytest.mark.parametrize("num_envs", [1, 3])
def test_the_actor_feeds_a_buffer_of_its_own_spec(num_envs):
    actor = Actor(PixelMatch, left, num_envs=num_envs)
    buffer = UniformReplayBuffer(actor.spec, batch_size=num_envs)
    actor.observers.append(buffer.add_batch)
    actor.run(steps=7)
    assert buffer.gather_all()["obs"].shape == (num_envs, 7, 3, 12, 12)


def test_no_transition_crosses_a_reset_and_runs_carry_on():
    seen = []
    actor = Actor(Counter(3), left, observers=[seen.append])
    actor.run(steps=2)
    actor.run(episodes=2)
    pairs = [(step["obs"].item(), step["next_obs"].item(), step["terminated"].item()) for step in seen]
    assert pairs == [(0, 1, False), (1, 2, False), (2, 3, True)] * 2
    assert actor.take_progress() == (6, [3, 3])


@pytest.mark.parametrize("num_envs", [3, 16], ids=["separate", "vector"])
def test_whole_episodes_hold_only_real_steps(num_envs):
    actor = Actor("CartPole-v1", left, num_envs=num_envs, seed=0)
    episodes = actor.play_episodes()
    lengths = episodes["live"].sum(0)
    np.testing.assert_array_equal(episodes["reward"], episodes["live"])
    assert (episodes["live"] == (np.arange(lengths.max())[:, None] < lengths)).all()
    for row, length in enumerate(lengths):  # pushed left throughout, the cart only gains speed
        assert (np.diff(episodes["obs"][:length, row, 1]) < 0).all()
    assert actor.take_progress() == (lengths.sum(), lengths.tolist())


def test_rewards_are_scaled_for_learning_and_raw_in_the_log():
    actor = Actor(EnvFactory(Counter(2), ["RewardNorm:0.5"]), left, num_envs=40)
    # The discounted returns are 1 and 1.5, whose standard deviation is 0.25.
    assert actor.collect(2)["reward"][1] == pytest.approx(4, rel=1e-3)
    assert actor.take_progress()[1] == [2] * 40


def test_an_environment_that_does_not_repeat_itself_starts_anew():
    actor = Actor(Counter(9), left)
    actor.collect(4)
    state = actor.state_dict()
    state["playing"]["pool"]["obs"]["obs"] += 1
    with pytest.warns(UserWarning, match="new ones begin"):
        actor.load_state_dict(state)
    assert actor.collect(1)["obs"].item() == 0


def test_a_policy_must_answer_for_each_environment():
    with pytest.raises(ValueError, match="one for each environment"):
        Actor(Counter, lambda obs: 0, num_envs=2).run(steps=1)


def test_the_learner_counts_updates_and_fires_triggers():
    fired = []
    learner = Learner(float, range(7), [(3, lambda: fired.append(learner.updates))])
    assert (learner.run(4), learner.run(3), learner.updates, fired) == (1.5, 5, 7, [3, 6])
    with pytest.raises(ValueError, match="ran out"):
        learner.run()


def test_whole_episodes_feed_observers_with_real_steps_only():
    lengths = iter([9, 9, 2, 5])  # the first two copies are only looked at
    actor = Actor(lambda: Counter(next(lengths)), left, num_envs=2)
    buffer = UniformReplayBuffer(actor.spec, batch_size=2)
    actor.observers.append(buffer.add_batch)
    episodes, seen = actor.play_episodes(), buffer.gather_all()
    assert episodes["reward"].T.tolist() == [[1, 1, 0, 0, 0], [1] * 5]
    assert actor.take_progress() == (7, [2, 5])
    assert seen["obs"][..., 0].tolist() == [[0, 1, 0, 1, 0], [0, 1, 2, 3, 4]]
    np.testing.assert_array_equal(seen["next_obs"], seen["obs"] + 1)
    assert np.argwhere(seen["terminated"]).tolist() == [[0, 1], [0, 3], [1, 4]]
    assert np.argwhere(seen["truncated"]).tolist() == [[0, 4]]


def test_a_small_matrix_keeps_its_axes_for_hand_made_parts():
    assert Actor(Grid, left).spec["obs"].shape == (1, 10, 10)


def test_a_rollout_beyond_memory_is_refused():
    with pytest.raises(ValueError, match="GB of memory"):
        Actor(Counter, left).collect(10**12)


def test_unpadded_episodes_are_the_live_steps_in_the_same_order():
    padded, rows = (
        Actor("CartPole-v1", left, num_envs=5, seed=0).play_episodes(padded) for padded in (True, False)
    )
    for name in ("obs", "action"):
        np.testing.assert_array_equal(rows[name], padded[name][padded["live"]])


def test_episodes_played_apart_are_joined_as_if_played_together():
    short, long = (
        Actor(Counter(length), left, num_envs=length - 1).play_episodes(False) for length in (2, 3)
    )
    joined = join_episodes([short, long])
    assert joined["live"].tolist() == [[True] * 3, [True] * 3, [False, True, True]]
    assert joined["obs"].ravel().tolist() == [0, 0, 0, 1, 1, 1, 2, 2]
