import numpy as np
import pytest
from scipy.stats import chisquare

from parl_agents.data import ArraySpec, PrioritizedReplayBuffer, UniformReplayBuffer
from parl_agents.data.replay.prioritized import _SumTree

SPEC = {"value": ArraySpec((), "int64")}


def filled(count, max_length, **options):
    buffer = PrioritizedReplayBuffer(SPEC, max_length=max_length, seed=0, **options)
    buffer.extend({"value": np.arange(count)})
    return buffer


@pytest.mark.parametrize("count", [1, 5, 33, 1100])
def test_draws_follow_the_formula(count):
    buffer, priorities = filled(count, 2000, exponent=0.7), np.random.default_rng(1).uniform(0.2, 5, count)
    buffer.update_priorities(np.arange(count), priorities)
    batch = buffer.sample(100_000)
    assert np.array_equal(batch["value"], batch["index"])
    expected = 100_000 * priorities**0.7 / (priorities**0.7).sum()
    assert count == 1 or chisquare(np.bincount(batch["value"]), expected).pvalue > 0.001


def test_weights_by_hand_and_a_new_step_gets_the_largest_priority():
    buffer = filled(3, 3, exponent=0.5)
    buffer.update_priorities([0, 1, 2], [1, 4, 16])  # chances of 1, 2 and 4 in 7
    assert buffer.weights([0, 1, 2], 1.0) == pytest.approx([1, 1 / 2, 1 / 4], rel=1e-5)
    assert buffer.weights([1, 2], 0.5) == pytest.approx([1, 0.5**0.5], rel=1e-5)
    buffer.add({"value": 9})
    assert np.mean(buffer.sample(20_000)["value"] == 9) == pytest.approx(0.4, abs=0.015)


def test_several_environments_and_wrapping():
    buffer = PrioritizedReplayBuffer(SPEC, batch_size=2, max_length=3, seed=0, exponent=1)
    for step in range(5):
        buffer.add_batch({"value": [step, 10 + step]})
    batch = buffer.sample(500)
    assert set(batch["value"]) == {2, 3, 4, 12, 13, 14}
    buffer.update_priorities(batch["index"], 1e6 * (batch["value"] == 13))
    assert set(buffer.sample(500)["value"]) == {13}
    assert set(filled(10, 3).sample(500)["value"]) == {7, 8, 9}


def test_the_ends_of_the_range_find_steps_that_exist():
    tree = _SumTree(5000)
    tree.set(np.arange(40, 1500), np.random.default_rng(0).random(1460) * 1e3)
    assert tree.find(np.array([0, 1 - 2**-53])).tolist() == [40, 1499]


def test_a_saved_buffer_draws_as_the_original():
    buffer, other = filled(70, 50), filled(3, 50)
    buffer.update_priorities(np.arange(50), np.arange(50) * 0.37)
    other.load_state_dict(buffer.state_dict())
    for each in (buffer, other):
        each.add({"value": -1})
    assert np.array_equal(buffer.sample(1000)["value"], other.sample(1000)["value"])
    uniform = UniformReplayBuffer(SPEC, max_length=50)
    uniform.extend({"value": [7, 8]})
    other.load_state_dict(uniform.state_dict())
    assert set(other.sample(100)["value"]) == {7, 8}
    with pytest.raises(ValueError, match="damaged"):
        other.load_state_dict(buffer.state_dict() | {"chances": np.zeros(50)})


@pytest.mark.parametrize(
    ("index", "priorities"),
    [
        ([0], [-1]),
        ([0], [np.nan]),
        ([0], [np.inf]),
        ([3], [1]),
        ([-1], [1]),
        ([0.0], [1]),
        ([0, 1], [[1], [2]]),
    ],
)
def test_a_bad_update_changes_nothing(index, priorities):
    buffer = filled(3, 10)
    with pytest.raises(ValueError, match=r"index|priorities"):
        buffer.update_priorities(index, priorities)
    assert buffer.weights([0, 1, 2], 1.0).tolist() == [1, 1, 1]
