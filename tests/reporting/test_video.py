import numpy as np
import pytest
from PIL import Image, ImageSequence

from parl_agents.envs.factory import EnvFactory
from parl_agents.reporting.video import recording


def record(path, fps, frames):
    with recording(path, fps, overwrite=False) as show:
        for frame in frames:
            show(frame)


def moving_dot(count):
    frames = np.full((count, 15, 21, 3), 255, np.uint8)
    frames[np.arange(count), 7, np.arange(count) % 21] = 255, 0, 0
    return frames


@pytest.mark.parametrize("fps", [0.5, 2.5, 15, 30, 60, 100, 240])
@pytest.mark.parametrize("suffix", ["gif", "mp4"])
def test_a_video_lasts_as_long_as_its_episode(tmp_path, fps, suffix):
    av = suffix == "mp4" and pytest.importorskip("av")
    path = tmp_path / f"clip.{suffix}"
    record(path, fps, moving_dot(int(4 * fps)))
    if av:
        with av.open(path) as video:
            assert video.duration / 1e6 == pytest.approx(4, abs=0.02)
        return
    with Image.open(path) as gif:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert (sum(delays), min(delays) >= 20) == (pytest.approx(4000, abs=20), True)


def test_a_gif_shows_each_frame_even_from_one_reused_buffer(tmp_path):
    frames, buffer = moving_dot(30)[[0, 1, 1, *range(2, 30)]], np.empty((15, 21, 3), np.uint8)
    record(tmp_path / "clip.gif", 25, (np.copyto(buffer, frame) or buffer for frame in frames))
    with Image.open(tmp_path / "clip.gif") as gif:
        assert gif.info["loop"] == 0
        np.testing.assert_array_equal(
            [np.array(f.convert("RGB")) for f in ImageSequence.Iterator(gif)], frames
        )


def test_a_failure_leaves_no_file(tmp_path):
    with pytest.raises(ZeroDivisionError):
        record(
            tmp_path / "clip.gif",
            25,
            (frame * (1 // n) for n, frame in zip([1, 0], moving_dot(2), strict=True)),
        )
    assert list(tmp_path.iterdir()) == []


def test_an_atari_game_has_its_consoles_speed():
    pytest.importorskip("ale_py")
    tasks = EnvFactory("ALE/Pong-v5"), EnvFactory("ALE/Pong-v5", ["atari"]), EnvFactory("PongNoFrameskip-v4")
    assert [task.frames_per_second for task in tasks] == [15, 60, 60]
