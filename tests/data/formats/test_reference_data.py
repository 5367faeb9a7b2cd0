"""Datasets that each format's own tool wrote, against the values that tool read back."""

from pathlib import Path

import numpy as np
import pytest

from parl_agents.data.formats import load
from tests.data.formats.samples import assert_frames_close, joined, needs

DATA = Path(__file__).resolve().parents[4] / "shared" / "data"
pytestmark = pytest.mark.skipif(
    not DATA.exists(), reason="the reference datasets are not beside the checkout"
)

NAMES = {
    **dict.fromkeys(["actions", "data/action", "steps/action"], "action"),
    **dict.fromkeys(["rewards", "data/reward", "steps/reward", "next.reward"], "reward"),
    **dict.fromkeys(["dones", "data/done", "next.done"], "done"),
    **dict.fromkeys(["terminations", "steps/is_terminal"], "terminated"),
    "truncations": "truncated",
    "steps/language_instruction": "task",
    "observation.images.top": "obs/images/top",
    "observation.state": "obs/state",
}
PREFIXES = {"observations/": "obs/", "data/": "obs/", "steps/observation/": "obs/", "steps/": ""}
# These only restate where a step is, which `lengths` tells.
POSITIONS = {
    "episode_lengths",
    "meta/episode_ends",
    "steps/is_first",
    "frame_index",
    "episode_index",
    "index",
}


def name_of(key):
    prefix = next((prefix for prefix in PREFIXES if key.startswith(prefix)), "")
    return NAMES.get(key, PREFIXES.get(prefix, "") + key.removeprefix(prefix))


@pytest.mark.parametrize(
    ("format", "path", "split"),
    [
        pytest.param(format, path, split, marks=needs(format))
        for format, path, split in [
            ("robomimic", "episodes/robomimic.hdf5", None),
            ("aloha", "episodes/aloha", None),
            ("minari", "episodes/minari", None),
            ("zarr", "episodes/replay.zarr", None),
            ("zarr", "episodes/replay_zip.zarr.zip", None),
            ("lerobot", "episodes/lerobot_v21", None),
            ("lerobot", "episodes/lerobot_v30", None),
            ("rlds", "episodes/rlds/1.0.0", None),
            ("zarr", "public/pusht_lowdim.zarr.zip", None),
            ("zarr", "public/pusht_first2.zarr", None),
            ("rlds", "public/bridge_dataset", None),
            ("rlds", "public/bridge_dataset", "val"),
        ]
    ],
)
@pytest.mark.thorough
def test_reads_to_the_expected_values(format, path, split):
    stem = "/".join(path.split("/")[:2]).split(".")[0] + (f".{split}" if split else "")
    expected, episodes = np.load(DATA / f"{stem}.expected.npz"), load(DATA / path, split)
    assert episodes.format == format
    assert episodes.lengths.tolist() == expected["episode_lengths"].tolist()
    checked = set()
    for key in set(expected) - POSITIONS - {"task_index"}:
        name, rows = name_of(key.removeprefix("mean_rgb/")), expected[key]
        if key.startswith("episode_"):
            entry = "name" if key == "episode_names" else key.removeprefix("episode_metadata/")
            assert [
                episodes.episode_metadata(index)[entry] for index in range(len(episodes))
            ] == rows.tolist()
            continue
        if key == "steps/is_last":
            name, rows = "truncated", rows & ~expected["steps/is_terminal"]
        if format == "minari" and name.startswith("obs"):
            ends = np.cumsum(episodes.lengths + 1)
            later = np.delete(rows, [0, *ends[:-1]], axis=0)
            np.testing.assert_array_equal(joined(episodes, f"next_{name}"), later, strict=True)
            checked.add(f"next_{name}")
            rows = np.delete(rows, ends - 1, axis=0)
        found = joined(episodes, name)
        if key.startswith("mean_rgb/"):
            np.testing.assert_allclose(found.mean(axis=(1, 2)), rows, atol=1.5)
        elif format == "lerobot" and "images" in name:
            assert_frames_close(found, rows)
        else:
            np.testing.assert_array_equal(found, rows, key, strict=rows.dtype.kind != "U")
        checked.add(name)
    assert checked == set(episodes.fields)


@needs("rlds")
def test_the_filler_step_of_rlds_folds_into_a_final_observation():
    kept, folded = (load(DATA / "episodes/rlds", fold_last_step=fold) for fold in (False, True))
    assert "--fold-last-step" in kept.notes[0]
    assert folded.lengths.tolist() == [5, 6, 8, 10, 4]
    for index, episode in enumerate(folded):
        np.testing.assert_array_equal(episode["next_obs/image"], kept[index]["obs/image"][1:])
        truncated = folded.episode_metadata(index)["episode_id"] in (1, 4)
        assert (episode["terminated"][-1], episode["truncated"][-1]) == (not truncated, truncated)
