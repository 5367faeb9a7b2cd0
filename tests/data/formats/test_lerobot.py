"""LeRobot datasets built here from the format's description, and what the writer puts in meta/."""

import io
import json
import shutil
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from parl_agents.data import blocks
from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import load, save
from parl_agents.data.formats.lerobot import parquet, reader, stats, video, writer
from parl_agents.data.formats.lerobot.reader import field_name
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError
from tests.data.formats.samples import (
    TASKS,
    assert_frames_close,
    assert_refused,
    assert_same,
    cut,
    edit_json,
    flat_frames,
    joined,
    mutations,
    recording,
)

av, pa, pq = map(pytest.importorskip, ["av", "pyarrow", "pyarrow.parquet"])

LENGTHS, NUMBERS, FPS = [26, 1, 40], [0, 1, 5], 10
STARTS = np.cumsum([0, *LENGTHS])
FRAMES = flat_frames(30 + np.arange(sum(LENGTHS)) * 37 % 190)
# For v3.0: which episodes share a file, differently for the table and each camera.
FILES = {
    "data": [[0], [1, 2]],
    "observation.images.top": [[0, 1, 2]],
    "observation.images.side": [[0, 1], [2]],
}
CAMERAS = list(FILES)[1:]


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def steps_of(episodes):
    return np.concatenate([np.arange(STARTS[index], STARTS[index + 1]) for index in episodes])


def write_video(path, frames):
    """With B-frames and few keyframes, unlike our own writer."""
    with av.open(str(made(path)), "w") as container:
        stream = container.add_stream("libx264", FPS, options={"crf": "10", "g": "12", "bf": "3"})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:3]
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = number, Fraction(1, FPS)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def depth_png(step):
    buffer = io.BytesIO()
    Image.fromarray(np.full((8, 9), 1000 + step, np.uint16)).save(buffer, "PNG")
    return {"bytes": buffer.getvalue(), "path": None}


def write_rows(path, episodes):
    steps = steps_of(episodes)
    within = np.concatenate([np.arange(LENGTHS[index]) for index in episodes])
    columns = {
        "action": [[step, -step] for step in steps.astype(float)],
        "observation.pose": [[[step, 1], [2, 3]] for step in steps],
        "observation.depth": list(map(depth_png, steps)),
        "timestamp": (within / FPS).astype(np.float32),
        "episode_index": np.repeat(
            [NUMBERS[index] for index in episodes], [LENGTHS[index] for index in episodes]
        ),
        "task_index": steps % 2,
    }
    pq.write_table(pa.table(columns), made(path), row_group_size=16)


def build(root, version):
    features = {key: {"dtype": "video", "shape": [32, 48, 3]} for key in CAMERAS}
    features[CAMERAS[1]]["shape"] = [3, 32, 48]
    features["observation.depth"] = {"dtype": "image", "shape": [8, 9, 1]}
    features["observation.pose"] = {"dtype": "int64", "shape": [2, 2]}
    features["action"] = {"dtype": "float64", "shape": [2], "names": ["x", "y"]}
    features |= {key: {"dtype": "int64", "shape": [1]} for key in ("episode_index", "task_index")}
    info = {"codebase_version": version, "fps": FPS, "chunks_size": 2, "features": features}
    info |= {"total_episodes": 3, "total_frames": sum(LENGTHS), "splits": {"train": "0:2", "test": "2:6"}}
    rows = [
        {"episode_index": number, "length": length} for number, length in zip(NUMBERS, LENGTHS, strict=True)
    ]
    if version == "v2.1":
        info["data_path"] = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
        info["video_path"] = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
        for index, number in enumerate(NUMBERS):
            place = {"episode_chunk": number // 2, "episode_index": number}
            write_rows(root / info["data_path"].format(**place), [index])
            for key in CAMERAS:
                write_video(
                    root / info["video_path"].format(video_key=key, **place), FRAMES[steps_of([index])]
                )
        tasks = [{"task_index": number, "task": TASKS[number]} for number in (1, 0)]
        for name, lines in {"episodes": rows, "tasks": tasks}.items():
            made(root / f"meta/{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    else:
        info |= {"data_path": writer.DATA_PATH, "video_path": writer.VIDEO_PATH}
        for key, number, episodes in [(name, *file) for name in FILES for file in enumerate(FILES[name])]:
            place = {"chunk_index": number, "file_index": 0}
            if key == "data":
                write_rows(root / info["data_path"].format(**place), episodes)
            else:
                write_video(
                    root / info["video_path"].format(video_key=key, **place), FRAMES[steps_of(episodes)]
                )
            for index in episodes:
                begins, ends = (STARTS[index : index + 2] - STARTS[episodes[0]]) / FPS
                entries = place if key == "data" else place | {"from_timestamp": begins, "to_timestamp": ends}
                prefix = key if key == "data" else f"videos/{key}"
                rows[index] |= {f"{prefix}/{name}": value for name, value in entries.items()}
                rows[index] |= {"dataset_from_index": STARTS[index], "dataset_to_index": STARTS[index + 1]}
        for number, part in enumerate([rows[:2], rows[2:]]):
            pq.write_table(
                pa.Table.from_pylist(part), made(root / f"meta/episodes/chunk-000/file-00{number}.parquet")
            )
        pq.write_table(
            pa.table({"task_index": [0, 1], "__index_level_0__": TASKS[:2]}), root / "meta/tasks.parquet"
        )
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


@pytest.fixture(params=["v2.1", "v3.0"])
def dataset(request, tmp_path):
    return build(tmp_path / "set", request.param)


def test_reads_gaps_chunks_depth_and_cameras_that_change_file(dataset):
    episodes, steps = load(dataset), np.arange(sum(LENGTHS))
    assert episodes.lengths.tolist() == LENGTHS
    for camera in ("top", "side"):
        assert_frames_close(joined(episodes, f"obs/images/{camera}"), FRAMES)
    np.testing.assert_array_equal(joined(episodes, "action"), np.c_[steps, -steps].astype(float), strict=True)
    assert joined(episodes, "obs/pose")[:, 0, 0].tolist() == steps.tolist()
    assert episodes.fields["obs/depth"] == ArraySpec((8, 9, 1), np.uint16)
    assert joined(episodes, "obs/depth")[:, 0, 0, 0].tolist() == (1000 + steps).tolist()
    assert joined(episodes, "task").tolist() == [TASKS[step % 2] for step in steps]
    assert episodes.metadata["names"] == {"action": ["x", "y"]}
    assert load(dataset, "test").lengths.tolist() == [40]
    assert episodes.episode_metadata(2) == {"splits": ["test"]}
    for step in np.random.default_rng(0).permutation(40):
        found = episodes.read(2, ["obs/images/top"], slice(step, step + 1))
        assert_frames_close(found["obs/images/top"], FRAMES[[27 + step]])


@pytest.mark.parametrize(
    "damage", [cut, lambda path: path.unlink(), lambda path: write_video(path, FRAMES[:20])]
)
def test_a_cut_missing_or_short_video_is_refused_by_name(dataset, damage):
    file = sorted(dataset.rglob("*.mp4"))[-1]
    damage(file)
    assert_refused(dataset, str(file))


def test_a_table_with_other_rows_than_meta_says_is_refused(dataset):
    file = sorted(dataset.glob("data/*/*"))[-1]
    pq.write_table(pq.read_table(file)[:-1], file)
    assert_refused(dataset, str(file), "39 rows of episode 5")


@pytest.mark.parametrize(
    ("column", "phrase"),
    [([[1.0, 2.0]] * 25 + [None], "missing values"), ([[1.0], [1.0, 2.0, 3.0]] * 13, "differ in length")],
)
def test_holes_and_ragged_rows_are_refused(dataset, column, phrase):
    file = sorted(dataset.glob("data/*/*"))[0]
    pq.write_table(pq.read_table(file).set_column(0, "action", [column]), file)
    assert_refused(dataset, str(file), phrase)


@pytest.mark.parametrize("entry", ["data_path", "video_path"])
def test_paths_cannot_lead_outside(entry, tmp_path):
    root, other = build(tmp_path / "set", "v3.0"), build(tmp_path / "other", "v3.0")
    template = json.loads((root / "meta/info.json").read_text())[entry]
    (root / "link").symlink_to(other)
    for prefix in ["../other", str(other), "link"]:
        edit_json(
            root / "meta/info.json", lambda info, prefix=prefix: info.update({entry: f"{prefix}/{template}"})
        )
        assert_refused(root, "info.json", "outside")


def test_a_hugging_face_cache_of_links_is_read(tmp_path):
    root = build(tmp_path / "snapshots" / "abc", "v3.0")
    for number, file in enumerate([file for file in root.rglob("*") if file.is_file()]):
        file.symlink_to(file.rename(made(tmp_path / "blobs" / str(number))))
    assert_frames_close(load(root)[1]["obs/images/top"], FRAMES[26:27])


def test_states_open_without_the_videos(dataset):
    expected = load(dataset).read(2, ["action", "obs/pose"])
    shutil.rmtree(dataset / "videos")
    assert_refused(dataset, ".mp4 is missing", "--fields")
    episodes = load(dataset, fields=["action", "obs/pose"])
    np.testing.assert_equal(episodes[2], expected)
    assert episodes.metadata == {"fps": FPS, "names": {"action": ["x", "y"]}}


@pytest.mark.parametrize("pattern", ["*.mp4", "data/*/*", "info.json"])
def test_a_git_lfs_pointer_is_named(dataset, pattern):
    file = sorted(dataset.rglob(pattern))[-1]
    file.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 512\n")
    assert_refused(dataset, f"{file} is a Git LFS pointer")


def test_rows_are_found_in_another_file_than_meta_says(dataset):
    expected = joined(load(dataset), "action")
    first, *_, last = sorted(dataset.glob("data/*/*"))
    if "v3.0" in (dataset / "meta/info.json").read_text():
        rows = pq.read_table(last)
        pq.write_table(rows[:1], last)
        pq.write_table(rows[1:], last.with_name("file-001.parquet"))
    first.rename(made(dataset / "data/chunk-007" / first.name))
    np.testing.assert_array_equal(joined(load(dataset), "action"), expected)


def test_a_clock_that_starts_a_step_late_still_gives_each_step_its_frame(dataset):
    for file in dataset.glob("data/*/*"):
        rows = pq.read_table(file)
        pq.write_table(rows.set_column(3, "timestamp", [rows["timestamp"].to_numpy() + 1 / FPS]), file)
    assert_frames_close(joined(load(dataset), "obs/images/top"), FRAMES)


def test_totals_that_lerobot_does_not_mind_are_noted(dataset):
    edit_json(dataset / "meta/info.json", lambda info: info.update(total_episodes=2))
    episodes = load(dataset)
    assert episodes.lengths.tolist() == LENGTHS[:2]
    assert ["3 episodes" in episodes.notes[0], "67 frames" in episodes.notes[1]] == [True, True]


def test_a_long_footer_is_not_parsed_to_open_the_set(tmp_path, monkeypatch):
    save(recording(), tmp_path / "set", "lerobot", warn=False)
    monkeypatch.setattr(reader, "MAX_FOOTER_BYTES", 10)
    with monkeypatch.context() as patch:
        patch.delattr(parquet, "ParquetTable")
        episodes = load(tmp_path / "set")
    assert_same(episodes, recording())


def test_mutated_videos_are_refused_or_decode_to_every_frame(tmp_path):
    root = build(tmp_path / "set", "v2.1")
    file, refused = root / "videos/chunk-000/observation.images.top/episode_000001.mp4", 0
    for data in mutations(file.read_bytes(), seed=2, count=40):
        file.write_bytes(data)
        try:
            assert load(root).read(1, ["obs/images/top"])["obs/images/top"].shape == (1, 32, 48, 3)
        except InputError as error:
            assert file.name in str(error)
            refused += 1
    assert refused > 15


def test_a_feature_that_prefixes_another_stays_a_field():
    keys = ["action", "action.joint", "observation.state", "observation.state.gripper.left", "next.reward"]
    names = ["action", "action.joint", "obs/state", "obs/state.gripper/left", "reward"]
    assert [field_name(key, keys) for key in keys] == names


def test_depth_codes_span_the_range():
    info = {"video.depth_min": 1.0, "video.depth_max": 15.0, "video.shift": 1.0, "video.use_log": True}
    np.testing.assert_allclose(video.depth_in_metres(np.array([0, 1365, 4095]), info), [1, 3, 15], 1e-6)


@pytest.mark.parametrize("size", [(32, 48), (31, 147), (32, 148)])
def test_video_is_written_on_request_and_reported(size, tmp_path, monkeypatch):
    for name, value in {"VIDEO_MB": 0, "DATA_MB": 0, "CHUNK_FILES": 2, "EPISODES_PER_FILE": 2}.items():
        monkeypatch.setattr(writer, name, value if size == (32, 48) else getattr(writer, name))
    frames = flat_frames([30, 90, 150, 210, 60, 120], size)
    episodes = [{"obs": part, "action": np.ones(len(part))} for part in np.split(frames, [3, 4])]
    notes = save(episodes, tmp_path / "a", "lerobot", fps=29.97, video=True, warn=False)
    assert "'obs' is encoded as H.264" in notes[-1]
    assert len(list(tmp_path.glob("a/videos/*/*/*.mp4"))) == (3 if size == (32, 48) else 1)
    assert_frames_close(joined(load(tmp_path / "a"), "obs"), frames)
    for name, choice in {"b": None, "c": False}.items():
        save(load(tmp_path / "a"), tmp_path / name, "lerobot", video=choice, warn=False)
        assert (tmp_path / name / "videos").exists() == (choice is None)
    assert_same(load(tmp_path / "c"), load(tmp_path / "a"))


def test_float_frames_become_a_camera_only_if_nothing_is_lost(tmp_path):
    whole = FRAMES[:2].astype(np.float32)
    episodes = Episodes([{"obs/whole": whole, "obs/scaled": whole / 255}])
    save(episodes, tmp_path / "set", "lerobot", warn=False)
    features = json.loads((tmp_path / "set/meta/info.json").read_text())["features"]
    assert features["observation.images.whole"]["dtype"] == "image"
    assert features["observation.scaled"]["dtype"] == "float32"
    assert_same(load(tmp_path / "set"), episodes)


def test_what_lerobot_cannot_load_is_reported(tmp_path):
    episode = {"hash": np.array([2**63], np.uint64), "words": [["a", "b"]], "task": ["t"]}
    notes = save([episode], tmp_path / "set", "lerobot", fps=10, warn=False)
    assert "'hash' has larger ones" in notes[0]
    assert "'words' is dropped" in notes[1]
    assert list(load(tmp_path / "set").fields) == ["hash", "task"]


def test_statistics_match_numpy(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 10_000)
    episodes = recording(camera=True)
    save(episodes, tmp_path / "set", "lerobot", warn=False)
    written = json.loads((tmp_path / "set/meta/stats.json").read_text())
    last = pq.read_table(tmp_path / "set/meta/episodes/chunk-000/file-000.parquet").to_pylist()[-1]
    state, pixels = (
        joined(episodes, "obs/state").astype(float),
        joined(episodes, "obs/top").reshape(-1, 3) / 255,
    )
    figures = {"min": np.min, "max": np.max, "mean": np.mean, "std": np.std, "q50": np.median}
    for name, figure in figures.items():
        np.testing.assert_allclose(written["observation.state"][name], figure(state, axis=0))
        np.testing.assert_allclose(last[f"stats/observation.state/{name}"], figure(state[-3:], axis=0))
        expected = figure(pixels, axis=0).reshape(3, 1, 1)
        np.testing.assert_allclose(written["observation.images.top"][name], expected, atol=1e-9, strict=True)
    assert written["action"]["count"] == [9]


def test_quantiles_of_a_long_stream_come_from_a_bounded_sample(monkeypatch):
    monkeypatch.setattr(stats, "SAMPLE_ITEMS", 4000)
    gathered = stats.NumberStats(ArraySpec((), np.float64))
    for block in np.split(np.linspace(0, 1, 100_000), 50):
        gathered.add(block)
    result = gathered.result()
    assert result["mean"] == pytest.approx([0.5])
    for name, share in stats.QUANTILES.items():
        assert result[name] == pytest.approx([share], abs=0.04)  # 3.5 standard errors at 2,000 samples


def test_short_episodes_share_a_row_group_in_their_order(tmp_path):
    count = 3 * writer.MAX_WAITING + 5
    actions = np.arange(2 * count, dtype=np.float32).reshape(count, 2)
    save([{"obs": -pair, "action": pair} for pair in actions], tmp_path / "set", "lerobot", warn=False)
    file = pq.ParquetFile(tmp_path / "set/data/chunk-000/file-000.parquet")
    assert file.num_row_groups == 1
    assert file.read()["action"].to_pylist() == list(range(2 * count))
