"""What every VecEnv must do."""

from contextlib import closing
from itertools import islice

import numpy as np
import pytest

from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.introspection import set_attribute
from parl_agents.envs.probe import random_rollout
from parl_agents.storage import checkpoint
from tests.toys import Counter
from tests.toys.problems import Gated, GatedByInfo, GatedByObservation, GatedPanel
from tests.toys.simulators import MODES, Countdown, copies_of

SIZE = 3
KINDS = {
    "copies": lambda kind, **more: EnvFactory(kind, **more),
    "workers": lambda kind, **more: EnvFactory(kind, workers=2, **more),
    "vector in a worker": lambda kind, **more: EnvFactory(copies_of(kind, MODES[0]), workers=1, **more),
} | {mode.value: lambda kind, mode=mode, **more: EnvFactory(copies_of(kind, mode), **more) for mode in MODES}


@pytest.fixture(params=KINDS)
def make(request):
    def make(kind=Countdown, seeds=(10, 11, 12), **more):
        envs = KINDS[request.param](kind, **more).make(SIZE, training=True)
        request.addfinalizer(envs.close)
        envs.reset(seeds)
        return envs

    return make


def played(envs, steps=60, episodes=None):
    """Each step, with the observation that it began from."""
    before, found = envs.obs, []
    for step in islice(random_rollout(envs, np.random.default_rng(0), episodes), steps):
        found.append((before, step))
        before = step.obs
    return found


def test_the_valid_steps_of_a_row_are_those_of_the_plain_environment(make):
    steps = played(make())
    for row in range(SIZE):
        env = Countdown()
        obs = env.reset(seed=10 + row)[0]
        own = [(before, step) for before, step in steps if step.valid[row]]
        assert len(own) > 35
        for before, step in own:
            assert before["obs"][row].tolist() == obs.tolist()
            obs, *outcome, _ = env.step(0)
            assert step.final_obs["obs"][row].tolist() == obs.tolist()
            assert [step.reward[row], step.terminated[row], step.truncated[row]] == outcome
            obs = env.reset()[0] if any(outcome[1:]) else obs


def test_a_step_that_is_no_experience_has_no_reward_and_no_flag(make):
    for _, step in played(make()):
        assert not (step.reward + step.terminated + step.truncated)[~step.valid].any()


def test_each_episode_is_reported_once_with_its_own_last_info(make):
    for _, step in played(make()):
        assert sorted(step.episodes) == np.flatnonzero(step.terminated | step.truncated).tolist()
        for row, numbers in step.episodes.items():
            length = step.final_obs["obs"][row, 1]
            assert numbers == {
                "train_return": length,
                "episode_length": length,
                "info/length": length,
                "info/is_success": length == 2,
                "info/is_success_once": length >= 2,
            }


def test_whole_episodes_are_played_only_in_the_active_rows(make):
    envs = make(seeds=[10, 11])
    lengths = envs.obs["obs"][:2, 1].tolist()
    steps = [step for _, step in played(envs, episodes=2)]
    assert np.sum([step.valid for step in steps], axis=0).tolist() == [*lengths, 0]
    assert sorted(row for step in steps for row in step.episodes) == [0, 1]


def test_a_time_limit_of_ours_cuts_episodes_that_never_end(make):
    steps = played(make(lambda: Counter(None), max_episode_steps=4), 12)
    assert [(before["obs"][0, 0], step.truncated[0]) for before, step in steps] == [
        (n, n == 3) for n in range(4)
    ] * 3
    assert steps[3][1].final_obs["obs"].ravel().tolist() == [4] * SIZE


def test_it_also_cuts_episodes_that_would_end_later(make):
    steps = played(make(max_episode_steps=2), 200)
    assert {numbers["episode_length"] for _, step in steps for numbers in step.episodes.values()} == {1, 2}
    assert max(step.final_obs["obs"][step.valid, 0].max(initial=0) for _, step in steps) == 2


@pytest.mark.thorough
def test_a_saved_state_goes_on_as_the_original_does(make, tmp_path):
    first, second = make(), make(seeds=[1, 2, 3])
    played(first, 7)
    checkpoint.write(tmp_path / "state", first.state_dict())
    assert second.restore(checkpoint.read(tmp_path / "state"))
    for (_, ours), (_, theirs) in zip(played(first), played(second), strict=True):
        np.testing.assert_equal(ours, theirs)


def test_an_attribute_reaches_every_environment(make):
    envs = make()
    envs.call(set_attribute, "pay", 7.0)
    assert played(envs, 1)[0][1].reward.tolist() == [7] * SIZE
    with pytest.raises(ValueError, match="no attribute 'pya'"):
        envs.call(set_attribute, "pya", 7.0)


@pytest.mark.parametrize("kind", [Gated, GatedByInfo, GatedByObservation, GatedPanel])
@pytest.mark.thorough
def test_an_offered_mask_is_that_of_the_next_action(make, kind):
    """These environments raise if a forbidden action is played."""
    assert not any(
        step.obs["mask"].all() for _, step in played(make(kind, masked=None), 20) if not step.episodes
    )


def test_a_factory_takes_a_simulator_in_every_form(monkeypatch):
    import gymnasium as gym

    from examples.numpy_simulator import Docking

    spec = gym.envs.registration.EnvSpec(
        "Dock-v0", vector_entry_point=Docking, max_episode_steps=9, reward_threshold=1
    )
    monkeypatch.setitem(gym.registry, spec.id, spec)
    sizes = []
    for source in (Docking, "examples.numpy_simulator:Docking", "Dock-v0", lambda: Docking(7), Docking(6)):
        with closing(EnvFactory(source).make(5, training=True)) as envs:
            sizes.append(len(envs.reset([0])["obs"]))
    assert sizes == [5, 5, 5, 7, 6]
    registered = EnvFactory("Dock-v0")
    assert (registered.threshold, registered.make(2, True).call(lambda env: env.max_episode_steps)) == (
        1,
        [9],
    )
