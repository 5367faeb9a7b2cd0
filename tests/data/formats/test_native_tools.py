"""minari, lerobot, TFDS and zarr 2 read what we write, and we read what they write.

Each tool lives in an environment of its own, whose interpreter is named by MINARI_PYTHON, LEROBOT_PYTHON,
TFDS_PYTHON or ZARR_PYTHON. docs/datasets.md says how to make them.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import load, save
from tests.data.formats.samples import TASKS, assert_frames_close, joined, random_episodes, recording

pytestmark = pytest.mark.slow

# TFDS and lerobot call remote hosts on their own, so the tools run without a network.
OFFLINE = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "offline"]


def runner(tool, tmp_path):
    python = os.environ.get(f"{tool.upper()}_PYTHON")
    if not python or not shutil.which("unshare"):
        pytest.skip(f"needs unshare, and an interpreter with {tool} in {tool.upper()}_PYTHON")
    (folder := tmp_path / "sets").mkdir()

    def run(step):
        command = [*OFFLINE, python, Path(__file__).with_name("native_tools.py"), tool, step, folder]
        subprocess.run(
            command, check=True, env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
        )
        return {path.stem: dict(np.load(path)) for path in folder.glob("*.npz")}

    return folder, run


def samples():
    camera = [
        episode | {"task": [TASKS[index]] * len(episode["action"])}
        for index, episode in enumerate(recording(camera=True))
    ]
    return {"cartpole": recording(), "camera": Episodes(camera)} | {
        f"random{seed}": random_episodes(seed) for seed in range(14)
    }


def signed(episodes):
    """lerobot cannot load an integer of 2**63 or more, as `save` reports."""
    halved = [
        {name: rows // 2 if rows.dtype == np.uint64 else rows for name, rows in episode.items()}
        for episode in episodes
    ]
    return Episodes(halved, episodes.metadata, list(map(episodes.episode_metadata, range(len(episodes)))))


def read_back(tool, format, tmp_path, suffix="", **options):
    """For each sample: its name, its episodes, and what the tool read after we saved them."""
    folder, run = runner(tool, tmp_path)
    written = {name: signed(sample) if tool == "lerobot" else sample for name, sample in samples().items()}
    for name, episodes in written.items():
        save(episodes, folder / (name + suffix), format, warn=False, **options)
    found = run("read")
    return [(name, episodes, found[name + suffix]) for name, episodes in written.items()]


def actions(episodes):
    return sorted(name for name in episodes.fields if name.split("/")[0] == "action")


def action_matrix(episodes):
    return np.hstack(
        [joined(episodes, name).reshape(episodes.lengths.sum(), -1) for name in actions(episodes)]
    )


def with_final(episodes, name):
    return np.concatenate([[*episode[name], episode[f"next_{name}"][-1]] for episode in episodes])


def test_minari_reads_ours(tmp_path):
    for _, episodes, found in read_back("minari", "minari", tmp_path):
        keys = {name: name.replace("action", "actions", 1) for name in actions(episodes)}
        keys |= {"reward": "rewards", "terminated": "terminations", "truncated": "truncations"}
        for name in episodes.fields:
            if name in keys:
                np.testing.assert_array_equal(found[keys[name]], joined(episodes, name))
            elif name.startswith("next_obs"):
                key = name.replace("next_obs", "observations")
                np.testing.assert_array_equal(found[key], with_final(episodes, name[5:]))


@pytest.mark.parametrize("suffix", ["", ".zip"])
def test_zarr_2_reads_ours(suffix, tmp_path):
    for _, episodes, found in read_back("zarr", "zarr", tmp_path, suffix):
        assert found["meta/episode_ends"].tolist() == episodes.lengths.cumsum().tolist()
        np.testing.assert_array_equal(
            found["data/action"].reshape(len(found["data/action"]), -1), action_matrix(episodes)
        )
        for name in {"task", "reward"} & set(episodes.fields):
            np.testing.assert_array_equal(found[f"data/{name}"], joined(episodes, name))


@pytest.mark.parametrize("video", [False, True])
def test_lerobot_reads_ours(video, tmp_path):
    for name, episodes, found in read_back("lerobot", "lerobot", tmp_path, video=video):
        expected = action_matrix(episodes).astype(float)
        # lerobot hands out float32, whatever is stored.
        np.testing.assert_allclose(found["action"].reshape(expected.shape), expected, 1e-6)
        assert np.bincount(found["episode_index"]).tolist() == episodes.lengths.tolist()
        for key, figure in {"mean": np.mean, "std": np.std, "min": np.min, "max": np.max}.items():
            np.testing.assert_allclose(found[f"stats/action/{key}"].ravel(), figure(expected, axis=0), 1e-6)
        if "task" in episodes.fields:
            assert found["task"].tolist() == joined(episodes, "task").tolist()
        if name == "camera":
            frames = found["observation.images.top"]
            assert_frames_close((frames.transpose(0, 2, 3, 1) * 255).round(), joined(episodes, "obs/top"))
            mean = frames.mean(axis=(0, 2, 3)).reshape(3, 1, 1)
            np.testing.assert_allclose(found["stats/observation.images.top/mean"], mean, atol=3 / 255)


def test_tfds_reads_ours(tmp_path):
    for _, episodes, found in read_back("tfds", "rlds", tmp_path):
        final = any(name.startswith("next_obs") for name in episodes.fields)
        assert np.flatnonzero(found["is_last"]).tolist() == ((episodes.lengths + final).cumsum() - 1).tolist()
        real = ~found["is_last"] if final else slice(None)
        keys = {name: name for name in [*actions(episodes), "reward"]} | {"task": "language_instruction"}
        for name in episodes.fields:
            if name in keys:
                np.testing.assert_array_equal(found[keys[name]][real], joined(episodes, name))
            elif name.split("/")[0] == "obs":
                expected = with_final(episodes, name) if final else joined(episodes, name)
                np.testing.assert_array_equal(found[name.replace("obs", "observation", 1)], expected)
        if episodes.episode_metadata(0):
            assert found["meta/seed"].tolist() == [2**63 + index for index in range(len(episodes))]


@pytest.mark.parametrize("name", ["made", "arrow", "parquet"])
def test_we_read_minari(name, tmp_path):
    folder, run = runner("minari", tmp_path)
    expected, episodes = run("write")[name], load(folder / name)
    assert with_final(episodes, "info/pose").tolist() == np.arange(24).reshape(4, 2, 3).tolist()
    assert with_final(episodes, "info/arm/load").tolist() == [1, 2, 3, 4]
    for camera in ("colour", "grey"):
        assert_frames_close(with_final(episodes, f"obs/{camera}"), expected[f"observations/{camera}"])
    assert action_matrix(episodes).tolist() == [[0, 4], [1, 5], [2, 6]]


RECORD = """
import sys, warnings
import numpy as np
from parl_agents.data import Recorder
warnings.simplefilter("ignore")
with Recorder(sys.argv[1], sys.argv[2], append=True, video=True) as recorder:
    while True:
        number = len(recorder)
        for step in range(3 + number % 3):
            frame = np.full((32, 32, 3), 40 * step, np.uint8)
            recorder.add({"obs/top": frame, "action": [number, step], "task": f"task {number}"})
        recorder.end_episode()
        print(len(recorder), flush=True)
"""


@pytest.mark.parametrize("format", ["zarr", "lerobot", "aloha"])
def test_finished_episodes_outlive_a_hundred_kills(format, tmp_path):
    """Each copy is what a kill left. The next recorder goes on from there, and every tenth starts anew."""
    folder, run = runner("lerobot" if format == "lerobot" else "zarr", tmp_path)
    rng, actions = np.random.default_rng(0), {}
    for kill in range(100):
        path = tmp_path / f"set{kill // 10}"
        with subprocess.Popen(
            [sys.executable, "-c", RECORD, path, format], stdout=subprocess.PIPE
        ) as process:
            printed = process.stdout.readline()
            time.sleep(rng.uniform(0, 0.05))
            process.kill()
            finished = int((printed + process.stdout.read()).split()[-1])
        episodes = load(shutil.copytree(path, folder / str(kill)))
        assert len(episodes) - finished in (0, 1)
        actions[str(kill)] = [
            [number, step] for number in range(len(episodes)) for step in range(3 + number % 3)
        ]
        assert joined(episodes, "action").tolist() == actions[str(kill)]
        assert len(joined(episodes, "obs/top")) == len(actions[str(kill)])
    for name, found in run("read").items() if format != "aloha" else ():  # ACT reads with h5py, as load does
        steps = found["meta/episode_ends"][-1] if format == "zarr" else None
        assert found["data/action" if format == "zarr" else "action"][:steps].tolist() == actions[name]


def test_we_read_lerobot(tmp_path):
    folder, run = runner("lerobot", tmp_path)
    expected, episodes = run("write")["made"], load(folder / "made")
    assert (episodes.lengths.tolist(), episodes.notes) == ([5, 4, 3], [])
    for name in ("action", "task"):
        np.testing.assert_array_equal(joined(episodes, name), expected[name])
    for name, scale in {"video": 255, "image": 255, "depth_image": 1}.items():
        frames = (expected[f"observation.{name}"].transpose(0, 2, 3, 1) * scale).round()
        assert_frames_close(joined(episodes, f"obs/{name}"), frames)
    millimetres = expected["observation.depth_video"].transpose(0, 2, 3, 1)
    np.testing.assert_allclose(joined(episodes, "obs/depth_video") * 1000, millimetres, atol=0.51)


def test_we_read_tfds(tmp_path):
    folder, run = runner("tfds", tmp_path)
    expected, episodes = run("write")["made"], load(folder / "made")
    assert (episodes.lengths.tolist(), episodes.notes) == ([4, 1, 2], [])
    assert_frames_close(joined(episodes, "obs/jpeg"), expected.pop("observation/jpeg"))
    for key, rows in expected.items():
        found = joined(episodes, key.replace("observation", "obs"))
        np.testing.assert_array_equal(found, rows, key, strict=rows.dtype.kind != "U")
