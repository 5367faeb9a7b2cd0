import pickle
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pytest

from parl_agents.data.episodes import Episodes
from parl_agents.data.windows import WindowDataset

PUBLIC = Path(__file__).parents[3] / "shared" / "data" / "public"


def counting(*lengths):
    """Step t of episode e holds 100 e + t."""
    steps = [100.0 * episode + np.arange(length) for episode, length in enumerate(lengths)]
    return Episodes([{"obs": np.stack([t, -t, 0 * t], 1), "action": t, "reward": t} for t in steps])


def filming(frames):
    return [{"obs/img": frames, "action": np.arange(len(frames))}]


def public(name):
    pytest.importorskip("zarr")
    if not (PUBLIC / name).exists():
        pytest.skip("the public Push-T data is not beside this checkout")
    from parl_agents.data.formats import load

    return load(PUBLIC / name)


def test_the_edges_are_repeated():
    windows = WindowDataset(counting(5), pred_horizon=4, obs_horizon=2, action_horizon=3)
    expected = [[0, 0, 1, 2], [0, 1, 2, 3], [1, 2, 3, 4], [2, 3, 4, 4], [3, 4, 4, 4]]
    assert [window["action"].tolist() for window in windows] == expected
    assert [window["obs"][:, 0].tolist() for window in windows] == [steps[:2] for steps in expected]
    assert list(windows[-1]) == ["obs", "action"]
    assert windows[-1]["action"].dtype == np.float32


def test_windows_are_slices_of_each_padded_episode():
    rng = np.random.default_rng(0)
    for _ in range(100):
        seen, acted, spare = rng.integers(1, 5, size=3).tolist()
        horizon = seen + acted + spare - 2
        episodes = counting(*rng.integers(1, 12, size=4), 12)
        expected, short = [], []
        for index, episode in enumerate(episodes):
            padded = np.pad(episode["action"], (seen - 1, acted - 1), mode="edge").tolist()
            expected += [padded[start : start + horizon] for start in range(len(padded) - horizon + 1)]
            short += [index] * (len(padded) < horizon)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            windows = WindowDataset(episodes, horizon, seen, acted)
        batch = windows.batch(np.arange(len(windows)))
        assert batch["action"].tolist() == expected == [window["action"].tolist() for window in windows]
        assert batch["obs"][..., 0].tolist() == [steps[:seen] for steps in expected]
        assert windows.too_short == short


def test_short_episodes_are_reported_and_left_out_of_the_statistics():
    with pytest.warns(
        UserWarning, match="2 of 3 episodes are too short to use, with fewer than 8 steps: 0, 2"
    ):
        windows = WindowDataset(counting(7, 8, 1))
    assert (len(windows), windows.too_short, windows.episode_indices) == (1, [0, 2], [1])
    assert (windows.normalizer.low["action"], windows.normalizer.high["action"]) == (100, 107)


def test_fields_columns_and_scaling():
    windows = WindowDataset(
        counting(5), 3, 1, 1, fields=["obs", "reward"], columns={"obs": [2, 1]}, normalize=True
    )
    assert {name: values.tolist() for name, values in windows[1].items()} == {
        "obs": [[0, 0.5]],
        "reward": [-0.5, 0, 0.5],
    }
    assert windows.fields["obs"].shape == (2,)
    assert windows.normalizer.unnormalize(windows[1])["obs"].tolist() == [[0, -1]]


def test_changing_a_window_leaves_the_dataset_alone():
    windows = WindowDataset(counting(20))
    windows[3]["action"][:] = -1
    assert windows[3]["action"][0] == 2


def test_a_split_is_by_episode_and_uses_the_training_statistics():
    windows = WindowDataset(counting(*range(10, 20)))
    held_out = set()
    for seed in range(20):
        training, validation = windows.split(0.2, seed)
        assert len(validation.episode_indices) == 2
        assert sorted(training.episode_indices + validation.episode_indices) == list(range(10))
        assert len(training) + len(validation) == len(windows)
        assert set(validation.batch(range(len(validation)))["action"].ravel() // 100) == {
            *validation.episode_indices
        }
        assert validation.normalizer.low["action"] == 100 * training.episode_indices[0]
        assert windows.split(0.2, seed)[1].episode_indices == validation.episode_indices
        held_out.add(tuple(validation.episode_indices))
    assert len(held_out) > 5
    assert [len(part.episode_indices) for part in windows.split(0.001)] == [9, 1]
    assert [len(part.episode_indices) for part in windows.split(0.999)] == [1, 9]


def test_sampling_reaches_every_window_and_follows_its_generator():
    windows = WindowDataset(counting(3, 4), 1, 1, 1)
    first, second = (windows.sample(200, np.random.default_rng(1))["action"] for _ in range(2))
    assert first.tolist() == second.tolist()
    assert set(first.ravel()) == {0, 1, 2, 100, 101, 102, 103}


@pytest.mark.parametrize(
    "store",
    [
        lambda frames: frames,
        lambda frames: frames.astype(np.float32),
        lambda frames: frames / 255,
        lambda frames: frames.transpose(0, 3, 1, 2),
    ],
    ids=["bytes", "floats to 255", "floats to 1", "already channel-first"],
)
def test_images_are_channel_first_from_zero_to_one(store):
    frames = np.random.default_rng(0).integers(256, size=(4, 10, 12, 3), dtype=np.uint8)
    frames[0] = frames[0] > 128  # one dark frame must not be taken for another range
    windows = WindowDataset(filming(store(frames)), 2, 2, 1, normalize=True)
    np.testing.assert_array_equal(windows[1]["obs/img"], frames[:2].transpose(0, 3, 1, 2) / np.float32(255))
    assert windows.fields["obs/img"].shape == (3, 10, 12)


def test_depth_keeps_its_precision():
    depth = np.random.default_rng(0).uniform(500, 4000, size=(3, 8, 8, 1))
    windows = WindowDataset(filming(depth), 1, 1, 1)
    low, high = windows.image_ranges["obs/img"]
    np.testing.assert_allclose(windows[2]["obs/img"][0, 0] * (high - low) + low, depth[2, ..., 0], atol=0.03)


@pytest.mark.parametrize(
    ("shape", "dtype", "images", "expected"),
    [
        ((9, 2), "float32", None, (9, 2)),
        ((10, 10), "float32", None, (10, 10)),
        ((10, 10), "float32", ["obs/img"], (1, 10, 10)),
        ((10, 10), "uint8", None, (1, 10, 10)),
        ((10, 10, 3), "uint8", [], (10, 10, 3)),
        ((4, 10, 12, 3), "uint8", None, (12, 10, 12)),
    ],
)
def test_what_counts_as_an_image(shape, dtype, images, expected):
    windows = WindowDataset(filming(np.zeros((2, *shape), dtype)), 1, 1, 1, images=images)
    assert windows[0]["obs/img"].shape == (1, *expected)


def test_images_are_not_held_in_memory():
    frames = np.full((50, 32, 32, 3), 200, np.float32)
    episodes = Episodes(filming(frames) * 40)
    tracemalloc.start()
    windows = WindowDataset(episodes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * frames.nbytes / 8
    assert pickle.loads(pickle.dumps(windows))[-1]["obs/img"].max() == np.float32(200 / 255)


@pytest.mark.parametrize("workers", [0, 2])
def test_paddles_loader_gives_the_same_batches(workers):
    from parl_agents.compat import paddle

    frames = np.random.default_rng(0).integers(256, size=(20, 8, 8, 3), dtype=np.uint8)
    windows = WindowDataset(filming(frames) * 2)
    batches = list(paddle.io.DataLoader(windows, batch_size=8, num_workers=workers, use_shared_memory=False))
    for name, expected in windows.batch(np.arange(len(windows))).items():
        np.testing.assert_array_equal(np.concatenate([batch[name].numpy() for batch in batches]), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"obs_horizon": 0}, "obs_horizon must be a whole number"),
        ({"pred_horizon": 16.0}, "pred_horizon must be a whole number"),
        ({"pred_horizon": 8}, "at least obs_horizon - 1 . action_horizon = 9"),
        ({"pred_horizon": 40}, "needs 32 steps and the longest has 20"),
        ({"fields": ["obs/img"]}, "no numeric field 'obs/img'; choose from obs, action, reward"),
        ({"fields": []}, "no observation or action"),
        ({"columns": {"reward": [0]}}, "columns names 'reward'"),
        ({"columns": {"obs": [3]}}, "'obs' has shape .3,., so it has no columns"),
        ({"columns": {"obs": slice(0, 4)}}, "no columns"),
        ({"columns": {"obs": 1}}, "no columns"),
        ({"columns": {"action": [0]}}, "no columns"),
        ({"images": ["obs"]}, "height and width"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        WindowDataset(counting(20), **arguments)


@pytest.mark.parametrize("shape", [(), (3,), (8, 8, 3)])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_nan_is_refused_with_its_place(shape, value):
    good, bad = np.zeros((2, 20, *shape))
    bad[7] = value
    with pytest.raises(ValueError, match="'obs/img' holds NaN or infinity at step 7 of episode 1"):
        WindowDataset(filming(good) + filming(bad))


def test_what_cannot_be_split_is_refused():
    with pytest.raises(ValueError, match="no episodes"):
        WindowDataset([])
    with pytest.raises(ValueError, match="two usable episodes"):
        WindowDataset(counting(20)).split()
    with pytest.raises(ValueError, match="above 0 and below 1"):
        WindowDataset(counting(20, 20)).split(10)


def test_pusht_has_the_published_number_of_windows():
    assert len(WindowDataset(public("pusht_lowdim.zarr.zip"), 16, 2, 8)) == 24_208


def test_pusht_batches_have_the_published_shapes():
    windows = WindowDataset(
        public("pusht_first2.zarr"), fields=["obs/img", "obs/state", "action"], columns={"obs/state": [0, 1]}
    )
    batch = windows.batch(np.arange(64))
    assert [values.shape for values in batch.values()] == [(64, 2, 3, 96, 96), (64, 2, 2), (64, 16, 2)]
    expected = np.load(PUBLIC / "pusht_first2.expected.npz")["data/img"][9:11]
    np.testing.assert_array_equal(batch["obs/img"][10], expected.transpose(0, 3, 1, 2) / 255)
