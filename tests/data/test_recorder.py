import errno
import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from parl_agents.data import Episodes, Recorder, episode_cache, load, save
from parl_agents.errors import InputError
from tests.data.formats.samples import TASKS, assert_frames_close, assert_same, flat_frames, joined, needs

pytestmark = pytest.mark.filterwarnings("ignore::parl_agents.data.formats.ConversionWarning")
recorded = pytest.mark.parametrize(
    "format", [pytest.param(name, marks=needs(name)) for name in ("zarr", "lerobot", "aloha")]
)


def take(number):
    length = 3 + number % 4
    frames = flat_frames(30 + 9 * number + np.arange(length + 1))
    episode = {"obs/top": frames[:-1], "obs/q": np.random.default_rng(number).normal(size=(length, 2))}
    episode |= {"action": np.full(length, number), "task": np.full(length, TASKS[number % 5])}
    return episode | {"next_obs/top": frames[1:]}


def takes(*numbers):
    return Episodes(map(take, numbers))


def record(recorder, number, end=True):
    episode = take(number)
    for step in range(len(episode["action"])):
        recorder.add({name: values[step] for name, values in episode.items()})
    if end:
        recorder.end_episode()


@recorded
def test_recording_discarding_and_appending(format, tmp_path, monkeypatch):
    monkeypatch.setattr(episode_cache, "BLOCK_BYTES", 10_000)
    with Recorder(tmp_path / "set", format, append=True, fps=15) as recorder:
        record(recorder, 0)
        record(recorder, 9, end=False)
        recorder.discard()
        record(recorder, 1)
        assert_same(load(tmp_path / "set"), takes(0, 1))
        with pytest.raises(InputError, match="another Recorder"):
            Recorder(tmp_path / "set", format, append=True)
    with pytest.raises(FileExistsError, match="append=True"):
        Recorder(tmp_path / "set", format)
    with pytest.raises(InputError, match="fps=15"):
        Recorder(tmp_path / "set", format, append=True, fps=30)
    with (
        pytest.warns(UserWarning, match="the last 6 steps"),
        Recorder(tmp_path / "set", format, True) as recorder,
    ):
        record(recorder, 2)
        record(recorder, 3, end=False)
        assert len(recorder) == 3
    assert_same(load(tmp_path / "set"), takes(0, 1, 2))
    assert load(tmp_path / "set").metadata == {"fps": 15}
    assert_same(load(tmp_path / "set-unfinished.npz"), takes(3))


CRASH = """
import numpy as np
from parl_agents.data import Recorder
recorder = Recorder("set", "zarr")
for step in range(5):
    recorder.add({"obs": np.full(2, step), "action": step})
raise RuntimeError("the cable came off")
"""


@needs("zarr")
def test_a_take_outlives_a_program_that_never_closes_its_recorder(tmp_path):
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", CRASH], cwd=tmp_path, capture_output=True, text=True)
        assert "unfinished" in done.stderr
    for name in ("set-unfinished.npz", "set-unfinished-2.npz"):
        assert load(tmp_path / name)[0]["action"].tolist() == [0, 1, 2, 3, 4]


@needs("zarr")
def test_ctrl_c_in_the_middle_of_a_step_keeps_the_steps_before(tmp_path, monkeypatch):
    as_bytes, calls = episode_cache._as_bytes, itertools.count()

    def interrupt_second_field(value):
        if next(calls) == 5:
            raise KeyboardInterrupt
        return as_bytes(value)

    monkeypatch.setattr(episode_cache, "_as_bytes", interrupt_second_field)
    with (
        pytest.warns(UserWarning, match="the last 2 steps"),
        pytest.raises(KeyboardInterrupt),
        Recorder(tmp_path / "set", "zarr") as recorder,
    ):
        for step in range(5):
            recorder.add({"obs": [step], "action": -step})
    rescued = load(tmp_path / "set-unfinished.npz")[0]
    assert (rescued["obs"].tolist(), rescued["action"].tolist()) == ([[0], [1]], [0, -1])


@recorded
def test_a_saved_set_is_added_to(format, tmp_path):
    save(Episodes(list(takes(0, 1)), episode_metadata=[{"seed": 3}, {"seed": 4}]), tmp_path / "set", format)
    with Recorder(tmp_path / "set", format, append=True) as recorder:
        record(recorder, 2)
    episodes = load(tmp_path / "set")
    np.testing.assert_equal(list(episodes), list(takes(0, 1, 2)))
    assert [episodes.episode_metadata(index).get("seed") for index in range(3)] == [3, 4, None]


@recorded
def test_stopped_before_any_rename_the_finished_episodes_open_and_go_on(format, tmp_path, monkeypatch):
    stops, replace = [], Path.replace

    def copy_first(file, target):
        stops.append(shutil.copytree(tmp_path / "set", tmp_path / f"stop{len(stops)}"))
        return replace(file, target)

    with Recorder(tmp_path / "set", format) as recorder, monkeypatch.context() as patch:
        record(recorder, 0)
        patch.setattr(Path, "replace", copy_first)
        record(recorder, 1)
    assert stops
    for stop in stops:
        assert_same(load(stop), takes(0))
        with Recorder(stop, format, append=True) as recorder:
            record(recorder, 2)
        assert_same(load(stop), takes(0, 2))
        assert not list(stop.glob(".partial*"))


@recorded
def test_after_a_full_disk_the_episode_can_be_ended_again(format, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with Recorder(tmp_path / "set", format) as recorder:
        for number in (0, 1):
            with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
                patch.setattr("os.fsync", full)
                record(recorder, number)
            recorder.end_episode()
    assert_same(load(tmp_path / "set"), takes(0, 1))


@needs("lerobot")
def test_lerobots_videos_and_statistics_cover_every_day(tmp_path):
    for number in range(3):
        with Recorder(tmp_path / "set", "lerobot", append=True, video=True) as recorder:
            record(recorder, number)
    assert_frames_close(joined(load(tmp_path / "set"), "obs/top"), joined(takes(0, 1, 2), "obs/top"))
    written = json.loads((tmp_path / "set/meta/stats.json").read_text())["observation.q"]
    for name in ("min", "max", "mean", "std"):
        np.testing.assert_allclose(written[name], getattr(joined(takes(0, 1, 2), "obs/q"), name)(axis=0))


@needs("zarr")
@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"obs": {}}, "lacks 'obs/top'"),
        ({"speed": 1}, "has 'speed'"),
        ({"action": [1.0]}, r"'action' has shape \(1,\)"),
        ({"action": [np.nan, 0]}, "NaN or infinity in 'action'"),
        ({"reward": None}, "'reward' must be numbers"),
        ({"reward": "high"}, "text in some steps"),
        ({"obs": {"top": np.ones((8, 8, 3))}}, "'obs/top' is float64"),
    ],
)
def test_a_bad_step_is_refused_and_the_others_are_kept(change, phrase, tmp_path):
    frame = np.zeros((8, 8, 3), np.uint8)
    step = {"obs": {"top": frame}, "action": [0, 0], "reward": 0}
    with Recorder(tmp_path / "set", "zarr") as recorder:
        recorder.add(step)
        with pytest.raises(InputError, match=phrase):
            recorder.add(step | change)
        frame += 9  # a camera's driver fills the same buffer again
        recorder.add(step | {"action": [0.5, 1], "reward": 0.25})
        recorder.end_episode()
    (episode,) = load(tmp_path / "set")
    assert (episode["action"].tolist(), episode["reward"].tolist()) == ([[0, 0], [0.5, 1]], [0, 0.25])
    assert episode["obs/top"][:, 0, 0, 0].tolist() == [0, 9]


@needs("zarr")
def test_what_cannot_grow_is_refused_before_any_step(tmp_path):
    save(takes(0), tmp_path / "set", "zarr")
    (tmp_path / "set/.zattrs").unlink()
    for name, format, phrase in [
        ("set", "zarr", "data convert"),
        ("a.zip", "zarr", "zip"),
        ("b", "rlds", "aloha"),
    ]:
        with pytest.raises(InputError, match=phrase):
            Recorder(tmp_path / name, format, append=True)
