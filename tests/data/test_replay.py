import json
from collections import Counter

import numpy as np
import pytest

from parl_agents.data import UniformReplayBuffer
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError

SPEC = {"id": ArraySpec((), "int64"), "obs": ArraySpec((2,), "float32")}


def steps(ids):
    ids = np.asarray(ids, np.int64)
    return {"id": ids, "obs": np.stack([ids, -ids], axis=-1).astype(np.float32)}


def filled(adds, num_envs=1, max_length=10, seed=0):
    buffer = UniformReplayBuffer(SPEC, num_envs, max_length, seed)
    for time in range(adds):
        buffer.add_batch(steps(time + 1000 * np.arange(num_envs)))
    return buffer


def test_fifteen_adds_into_ten_leave_five_to_fourteen():
    assert filled(15).gather_all()["id"].tolist() == [list(range(5, 15))]


@pytest.mark.parametrize("seed", range(30))
def test_any_sequence_of_calls_agrees_with_plain_lists(seed):
    rng = np.random.default_rng(seed)
    num_envs, max_length = int(rng.choice([1, 1, 2, 3])), int(rng.integers(1, 8))
    buffer, model = UniformReplayBuffer(SPEC, num_envs, max_length, seed), [[] for _ in range(num_envs)]
    calls = ["add_batch"] * 8 + ["clear", "reload"] + ["add", "extend"] * 3 * (num_envs == 1)
    for turn in range(40):
        call, ids = rng.choice(calls), 100 * turn + np.arange(20)
        if call == "add_batch":
            buffer.add_batch(steps(ids[:num_envs]))
            model = [[*ring, new] for ring, new in zip(model, ids, strict=False)]
        elif call == "add":
            buffer.add(steps(ids[0]))
            model[0].append(ids[0])
        elif call == "extend":
            ids = ids[: rng.integers(20)]
            buffer.extend(steps(ids))
            model[0].extend(ids)
        elif call == "clear":
            buffer.clear()
            model = [[] for _ in range(num_envs)]
        else:
            state, buffer = buffer.state_dict(), filled(3, num_envs, max_length, seed)
            buffer.load_state_dict(state)
        model = [ring[-max_length:] for ring in model]

        np.testing.assert_equal(buffer.gather_all(), steps(model))
        assert len(buffer) == sum(map(len, model))
        size = int(rng.integers(1, max_length + 1))
        windows = {tuple(ring[at : at + size]) for ring in model for at in range(len(ring) - size + 1)}
        if windows:
            batch = buffer.sample(500, size)
            assert set(map(tuple, batch["id"].tolist())) == windows
            np.testing.assert_equal(batch, steps(batch["id"]))
        else:
            with pytest.raises(InputError, match=f"holds {len(model[0])}"):
                buffer.sample(1, size)


@pytest.mark.parametrize(("num_steps", "starts"), [(None, 30), (4, 21)])
def test_sampling_is_uniform_over_environments_and_starts(num_steps, starts):
    ids = filled(14, num_envs=3).sample(starts * 2000, num_steps)["id"]
    counts = Counter((ids if num_steps is None else ids[:, 0]).tolist())
    assert len(counts) == starts
    assert max(abs(count - 2000) for count in counts.values()) < 5 * np.sqrt(2000)


def test_shapes_and_dtypes_of_a_sample():
    buffer = filled(3, num_envs=2)
    assert [buffer.sample(5, size)["obs"].shape for size in (None, 1, 3)] == [(5, 2), (5, 1, 2), (5, 3, 2)]
    assert {name: values.dtype for name, values in buffer.sample(1).items()} == {"id": "i8", "obs": "f4"}


def test_the_dataset_is_live_and_survives_an_early_draw():
    buffer = filled(0, max_length=1)
    stream = buffer.as_dataset(2)
    with pytest.raises(InputError, match="Add more"):
        next(stream)
    for value in range(3):
        buffer.add(steps(value))
        assert next(stream)["id"].tolist() == [value, value]


def test_nothing_given_or_returned_shares_memory_with_the_buffer():
    buffer, step = filled(0, max_length=1), steps(1)
    buffer.add(step)
    for batch in (step, buffer.sample(1), buffer.gather_all(), buffer.state_dict()["steps"]):
        batch["obs"][...] = 9
    assert buffer.sample(1)["obs"].tolist() == [[1, -1]]


def test_the_missing_batch_axis_reads_like_help():
    buffer = UniformReplayBuffer({"obs": ArraySpec((84, 84, 4), "float32")}, batch_size=1, max_length=3)
    item = {"obs": np.ones((84, 84, 4), np.float32)}
    with pytest.raises(InputError) as refusal:
        buffer.add_batch(item)
    assert str(refusal.value) == (
        "add_batch: field 'obs' has shape (84, 84, 4), expected (1, 84, 84, 4). "
        "The batch axis is missing: use add(step) for a single step, or pass step['obs'][None]."
    )
    buffer.add(item)
    assert len(buffer) == 1


@pytest.mark.parametrize(
    ("method", "values", "reason"),
    [
        ("add", steps([7]), "use add_batch"),
        ("add", {"id": 7, "obs": 0.0}, r"'obs' has shape \(\), expected \(2,\)"),
        ("add", {"id": 7, "ob": [0, 0]}, r"missing \['obs'\], unknown \['ob'\]"),
        ("add", (7, [0, 0]), "takes a dict"),
        ("add", {"id": 7, "obs": [[0], 0]}, "rectangular"),
        ("add", {"id": 7, "obs": ["1", "2"]}, "must hold float32 numbers"),
        ("add", {"id": None, "obs": [0, 0]}, "must hold int64 numbers"),
        ("add", {"id": 7, "obs": np.array([0, 0.1])}, "float64 and the spec says float32.*astype"),
        ("add_batch", steps([7, 8]), "use extend"),
        ("add_batch", {**steps([7]), "reward": np.zeros(1)}, "unknown"),
        ("add_batch", {**steps([7]), "obs": np.array([[0, 0.1]])}, "float64"),
        ("extend", steps(7), "use add"),
        ("extend", {**steps([7, 8]), "obs": np.zeros((3, 2), np.float32)}, "same number of rows"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(method, values, reason):
    buffer = filled(10)
    with pytest.raises(InputError, match=reason):
        getattr(buffer, method)(values)
    np.testing.assert_equal(buffer.state_dict(), filled(10).state_dict())


def stored(value, dtype):
    buffer = UniformReplayBuffer({"x": ArraySpec(np.shape(value), dtype)}, max_length=1)
    buffer.add({"x": value})
    return buffer.gather_all()["x"][0, 0]


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (0.5, "int64"),
        (256, "uint8"),
        (np.int8(-1), "uint8"),
        (np.uint64(2**63), "int64"),
        (2, "bool"),
        (2**24 + 1, "float32"),
        (2**53 + 1, "float64"),
        (2**70, "int64"),
        (np.nan, "int32"),
        (1e300, "float32"),
        (7e4, "float16"),
        (np.float64(0.1), "float32"),
        (1j, "float32"),
    ],
)
def test_a_cast_that_loses_a_value_is_refused(value, dtype):
    with pytest.raises(InputError, match="field 'x'"):
        stored(value, dtype)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (255, "uint8"),
        (-3.0, "int8"),
        (1, "bool"),
        (True, "float32"),
        (0.1, "float32"),
        ([0.1, 1e30], "float32"),
        (np.array([0.5, np.nan, -np.inf]), "float32"),
    ],
)
def test_exact_casts_and_python_floats_are_taken(value, dtype):
    np.testing.assert_array_equal(stored(value, dtype), np.array(value, dtype), strict=True)


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: UniformReplayBuffer({}), "ArraySpec"),
        (lambda: UniformReplayBuffer({"obs": (4,)}), "ArraySpec"),
        (lambda: UniformReplayBuffer(SPEC, 0), "batch_size"),
        (lambda: UniformReplayBuffer(SPEC, max_length=1e6), "max_length"),
        (lambda: UniformReplayBuffer(SPEC, 1000, 10**12), r"needs 16,000,000.0 GB"),
        (lambda: filled(1, num_envs=2).add(steps(1)), "Use add_batch"),
        (lambda: filled(1, num_envs=2).extend(steps([1, 2])), "Use add_batch"),
        (lambda: filled(1, num_envs=2).add_batch(steps([1])), "batch_size=2 environments"),
        (lambda: filled(1).sample(0), "sample size"),
        (lambda: filled(1).sample(1, 0), "num_steps"),
        (lambda: filled(1).as_dataset(1, 11), "never fit"),
    ],
)
def test_bad_arguments_are_refused(call, reason):
    with pytest.raises(InputError, match=reason):
        call()


def test_sampling_follows_its_own_seed():
    first, same, other = (filled(10, seed=seed).sample(30)["id"].tolist() for seed in (1, 1, 2))
    assert first == same != other


@pytest.mark.parametrize("adds", [0, 4, 10, 13])
def test_a_state_holds_the_filled_part_and_continues_exactly(adds):
    buffer, restored = filled(adds, num_envs=2), filled(7, num_envs=2, seed=99)
    if adds:
        buffer.sample(3)  # an odd number of draws leaves half a word in the generator
    state = buffer.state_dict(copy=False)
    arrays = state.pop("steps")
    assert arrays["obs"].shape == (min(adds, 10), 2, 2)
    restored.load_state_dict({**json.loads(json.dumps(state)), "steps": arrays})
    for time in range(12):
        for each in (buffer, restored):
            each.add_batch(steps([time, -time]))
        np.testing.assert_equal(restored.sample(5), buffer.sample(5))


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ({}, "not a replay buffer's"),
        ({"version": 2}, "upgrade"),
        (filled(3, max_length=5).state_dict(), "max_length=5"),
        (filled(3, num_envs=2).state_dict(), "batch_size"),
        ({**filled(3).state_dict(), "cursor": 2}, "damaged"),
        ({**filled(3).state_dict(), "random": {}}, "damaged"),
        ({**filled(3).state_dict(), "steps": {"id": np.zeros((3, 1), int)}}, "missing"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(state, reason):
    buffer = filled(12, seed=5)
    with pytest.raises(InputError, match=reason):
        buffer.load_state_dict(state)
    np.testing.assert_equal(buffer.state_dict(), filled(12, seed=5).state_dict())
