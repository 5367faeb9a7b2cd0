import numpy as np

from parl_agents.data.replay.frames import FrameStore


def test_stacked_frames_are_stored_once_as_bytes_and_dropped_when_old():
    frames = np.random.default_rng(0).integers(256, size=(13, 8, 8)).astype("float32") / np.float32(255)
    store = FrameStore((8, 8))
    numbers = [store.add(frames[t : t + 4], stamp=t) for t in range(10)]
    assert store.state_dict()["bytes"].size == 13 * 64
    np.testing.assert_array_equal(store.get(numbers[2]), frames[2:6])
    store.drop_before(9)
    assert store.state_dict()["bytes"].size == 4 * 64
    np.testing.assert_array_equal(store.get(numbers[9]), frames[9:])


def test_other_values_are_kept_exactly_through_a_save():
    planes = np.random.default_rng(0).normal(size=(2, 3, 8, 8)).astype("float32")
    store, restored = FrameStore((8, 8)), FrameStore((8, 8))
    numbers = store.add(planes, stamp=0)
    restored.load_state_dict(store.state_dict())
    np.testing.assert_array_equal(restored.get(numbers), planes)
