import numpy as np
import pytest

from parl_agents.data.episodes import Episodes
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError


@pytest.fixture
def episodes():
    steps = [
        {"obs/state": np.ones((2, 3), np.float32), "reward": [0, 1], "task": ["推", "推"]},
        {
            "obs/state": np.zeros((3, 3), np.float32),
            "reward": [0.5, 2, 3],
            "task": np.array(["push"] * 3, object),
        },
    ]
    return Episodes(steps, {"fps": 10}, [{"seed": 1}, {"seed": 2}])


def test_fields_and_lengths(episodes):
    assert (len(episodes), episodes.lengths.tolist(), episodes.metadata) == (2, [2, 3], {"fps": 10})
    assert episodes.fields["obs/state"] == ArraySpec((3,), "float32")
    assert episodes.fields["reward"].dtype == episodes[0]["reward"].dtype == np.float64
    assert episodes.fields["task"].dtype.kind == "U"
    assert [episode["task"][0] for episode in episodes] == ["推", "push"]


def test_read_takes_some_fields_and_steps(episodes):
    assert {name: rows.tolist() for name, rows in episodes.read(-1, ["reward"], slice(1, None)).items()} == {
        "reward": [2, 3]
    }
    assert episodes.read(0, "obs/state", slice(5, 9))["obs/state"].shape == (0, 3)
    with pytest.raises(InputError, match="no field 'action'; the fields are obs/state"):
        episodes.read(0, ["action"])
    with pytest.raises(InputError, match="consecutive"):
        episodes.read(0, steps=slice(None, None, 2))
    with pytest.raises(IndexError, match="no episode 2"):
        episodes[2]


def test_subsets_keep_their_metadata(episodes):
    subset = episodes.select([1, 0, 1])[1:]
    assert subset.lengths.tolist() == [2, 3]
    assert [subset.episode_metadata(index) for index in (0, 1)] == [{"seed": 1}, {"seed": 2}]
    assert subset.metadata == {"fps": 10}


@pytest.mark.parametrize(
    ("given", "phrase"),
    [
        ([{"obs": [1, 2, 3], "action": [1, 2]}], "next_obs"),
        ([{"obs": []}], "at least one"),
        ([{"obs": [1]}, {"action": [1]}], "episode 1 has fields"),
        ([{"obs": [[1]]}, {"obs": [[1, 2]]}], "must agree"),
        ([{"obs": [1]}, {"obs": ["a"]}], "must agree"),
        ([{"obs": [[1], [1, 2]]}], "differ in shape"),
        ([{"obs": {"state": [1]}}], "flat names"),
        ([{"obs": [None]}], "numbers or text"),
        ([{"obs": [1], "obs/state": [1]}], "both a field and the group"),
        ([{"../obs": [1]}], "cannot name a field"),
        ([{0: [1]}], "cannot name a field"),
        ({"obs": [1]}, "must be a dict"),
    ],
)
def test_malformed_episodes_are_refused(given, phrase):
    with pytest.raises(InputError, match=phrase):
        Episodes(given)


def test_episode_metadata_must_match_in_number():
    with pytest.raises(InputError, match="2 entries for 1 episodes"):
        Episodes([{"obs": [1]}], episode_metadata=[{}, {}])
