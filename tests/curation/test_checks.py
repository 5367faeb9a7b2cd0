import numpy as np
import pytest

from parl_agents.curation.checks import find_problems
from parl_agents.data import Episodes, blocks, load, save
from tests.data.formats.samples import cut, needs


def clean(count=8):
    """A robot that pauses, with a gripper and a clock that jitters."""
    rng, episodes = np.random.default_rng(0), []
    for length in rng.integers(30, 60, count):
        moving = np.minimum(np.arange(length), 20)
        gripper = np.clip(np.linspace(-9, 9, length) + rng.random(), 0, 1)
        episodes.append(
            {
                "obs/state": rng.normal(size=(21, 3)).cumsum(axis=0)[moving],
                "obs/top": rng.integers(0, 256, (21, 16, 16, 3), np.uint8)[moving],
                "action": np.c_[rng.uniform(-1, 1, (length, 2)), gripper],
                "timestamp": np.arange(length) / 30 + rng.uniform(0, 0.005, length),
            }
        )
    return episodes


def test_clean_data_has_no_problems():
    assert find_problems(Episodes(clean())) == []


@pytest.mark.parametrize(
    ("field", "where", "value", "text"),
    [
        ("obs/state", np.s_[4, 1], lambda old: np.nan, "NaN or infinity at step 4"),
        ("obs/top", np.s_[5:12], lambda old: old[0], "frozen from step 5 to 11"),
        ("obs/top", np.s_[7:9], lambda old: old % 5, "black from step 7 to 8"),
        ("timestamp", np.s_[9:], lambda old: old + 0.04, "a gap"),
        ("timestamp", np.s_[9:], lambda old: old - 1, "jumps back or stands still at step 9"),
        ("action", np.s_[:], lambda old: old[0], "constant over all"),
        ("action", np.s_[:, 1], lambda old: 0.25, "column 1 is constant at 0.25"),
        ("action", np.s_[:, 0], lambda old: np.clip(9 * old, -1, 1), "column 0 is saturated"),
    ],
)
def test_a_fault_is_named_with_its_episode_and_field(field, where, value, text, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5000)
    episodes = clean()
    episodes[3][field][where] = value(episodes[3][field][where])
    ((episode, name, problem),) = find_problems(Episodes(episodes))
    assert (episode, name, text in problem) == (3, field, True)


def test_duplicates_and_odd_lengths():
    episodes = clean()
    episodes[5] = episodes[1] | {"timestamp": episodes[1]["timestamp"] + 60}
    episodes[6] = {name: values[:3] for name, values in episodes[6].items()}
    copied, short = find_problems(Episodes(episodes))
    assert (copied, short.episode) == ((5, None, "a duplicate of episode 1"), 6)
    assert "length, 3," in short.problem


@needs("aloha")
def test_an_unreadable_episode_does_not_end_the_check(tmp_path):
    episodes = clean(3)
    episodes[2]["action"][0] = np.inf
    save(episodes, tmp_path / "set", "aloha")
    stored = load(tmp_path / "set")
    cut(tmp_path / "set/episode_1.hdf5")
    assert [(episode, text[:6]) for episode, _, text in find_problems(stored)] == [
        (1, "cannot"),
        (2, "NaN or"),
    ]
