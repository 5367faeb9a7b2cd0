"""filter, map, joining, transitions and shuffled batches."""

import tracemalloc

import numpy as np
import pytest

from parl_agents.data import Episodes, load, save
from parl_agents.errors import InputError
from tests.data.formats.samples import assert_same, recording


def counting(length, ending, final=True, start=0):
    steps = np.arange(start, start + length)
    episode = {"obs": steps * 1.0, "action": steps, "reward": steps + 1.0, "discount": np.full(length, 7)}
    episode |= {flag: (steps == steps[-1]) & (flag == ending) for flag in ("terminated", "truncated")}
    return episode | ({"next_obs": steps + 1.0} if final else {})


def test_a_mask_selects_and_must_cover_every_episode():
    episodes = recording()
    assert episodes.select(episodes.lengths > 1).lengths.tolist() == [5, 3]
    assert episodes.select([False, True, False]).lengths.tolist() == [1]
    with pytest.raises(InputError, match="each of the 3"):
        episodes.select([True, False])


def test_filter_and_map_wait_and_compose(tmp_path):
    calls = []

    def doubled(episode):
        calls.append(len(episode["reward"]))
        episode["reward"] *= 2
        return {name: values[1:] for name, values in episode.items()}

    original = recording()
    changed = original.filter(lambda episode: calls.append(0) or len(episode["action"]) > 1).map(doubled)
    assert not calls
    save(changed[1:], tmp_path / "set.npz", "npz")
    assert 5 in calls
    assert load(tmp_path / "set.npz")[0]["reward"].tolist() == (2 * recording()[2]["reward"][1:]).tolist()
    assert_same(original, recording())
    with pytest.raises(InputError, match="being read"):
        save(load(tmp_path / "set.npz").map(dict), tmp_path / "set.npz", "npz", overwrite=True)


def test_a_function_of_the_wrong_kind_is_named():
    with pytest.raises(InputError, match="whole episode"):
        len(recording().filter(lambda episode: episode["reward"] > 0))
    with pytest.raises(InputError, match="returned None"):
        recording().map(lambda episode: None)[0]
    with pytest.raises(InputError, match="must agree"):
        list(recording().map(lambda episode: {"all": episode["reward"][None]}))


def test_three_step_transitions_by_hand():
    batch = Episodes([counting(4, "terminated"), counting(2, "truncated", start=10)]).transitions(3, 0.5)
    assert batch["obs"].tolist() == [0, 1, 2, 3, 10, 11]
    assert batch["reward"].tolist() == [1 + 1 + 0.75, 2 + 1.5 + 1, 3 + 2, 4, 11 + 6, 12]
    assert batch["next_obs"].tolist() == [3, 4, 4, 4, 12, 12]
    assert batch["discount"].tolist() == [0.125, 0, 0, 0, 0.25, 0.5]


def test_without_a_final_observation_a_step_that_was_cut_off_is_left_out():
    episodes = Episodes([counting(3, "truncated", False), counting(2, "terminated", False, 10)])
    batch = episodes.transitions(2, 0.5)
    assert (batch["obs"].tolist(), batch["reward"].tolist()) == ([0, 1, 10, 11], [2, 2, 17, 12])
    assert (batch["next_obs"][:2].tolist(), batch["discount"].tolist()) == ([2, 2], [0.25, 0.5, 0, 0])


@pytest.mark.parametrize("final", [True, False])
def test_a_stream_gives_each_transition_once_however_it_is_cut(final):
    endings = ["terminated", "truncated", None]
    episodes = Episodes([counting(1 + 7 * n, endings[n % 3], final, 100 * n) for n in range(7)])
    batches = list(episodes.batches(16, seed=0, n_step=4, gamma=0.9, buffer_bytes=3000))
    assert {len(batch["obs"]) for batch in batches[:-1]} == {16}
    assert len(set(batches[0]["obs"] // 100)) > 2
    order = np.argsort(np.concatenate([batch["obs"] for batch in batches]))
    for name, values in episodes.transitions(4, 0.9).items():
        np.testing.assert_array_equal(np.concatenate([batch[name] for batch in batches])[order], values, name)


def test_a_stream_holds_its_buffer_not_the_dataset(tmp_path):
    save([{"obs": np.zeros((2000, 1000), "f4")}] * 4, tmp_path / "set.npz", "npz")
    episodes = load(tmp_path / "set.npz")
    tracemalloc.start()
    try:
        assert sum(len(batch["obs"]) for batch in episodes.batches(64, buffer_bytes=1 << 20)) == 8000
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("other", "phrase"),
    [
        ({"action": np.ones((2, 1))}, "'obs'.*lacks it"),
        ({"obs": np.ones((2, 9, 9, 3)), "action": np.ones((2, 2))}, r"'action'.*\(2,\)"),
        ({"obs": np.ones((2, 9, 9, 3), "u1"), "action": np.ones((2, 1))}, "'obs'.*uint8"),
        ({"obs": np.full((2, 9, 9, 3), 200.0), "action": np.ones((2, 1))}, "'obs'.*to 255"),
    ],
)
def test_sets_that_do_not_fit_are_refused_by_field(other, phrase, tmp_path):
    save([{"obs": np.ones((3, 9, 9, 3)), "action": np.ones((3, 1))}], tmp_path / "a", "npz")
    save([other], tmp_path / "b", "npz")
    with pytest.raises(InputError, match=phrase):
        load([tmp_path / "a", tmp_path / "b"])


@pytest.mark.parametrize("listed", [list, lambda names: {"motors": names}])
def test_sets_whose_joints_are_in_another_order_are_not_joined(workdir, listed):
    for name, joints in {"a.npz": ["hip", "knee"], "b.npz": ["knee", "hip"]}.items():
        episode = {"obs": np.zeros((3, 2)), "action": np.ones((3, 2))}
        save(Episodes([episode], {"names": {"action": listed(joints)}}), name, "npz")
    assert len(load(["a.npz", "a.npz"])) == 2
    with pytest.raises(InputError, match=r"its parts are \['hip', 'knee'\] there and \['knee', 'hip'\]"):
        load(["a.npz", "b.npz"])
