"""Reading LeRobot v2.0, v2.1 and v3.0."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats import images
from parl_agents.data.formats.lerobot import meta, parquet, video
from parl_agents.data.formats.reading import (
    MAX_STEP_BYTES,
    NEXT,
    Damaged,
    Reader,
    blame,
    inside,
    limit,
    read_json,
    read_manifest,
    renamed,
    stored_spec,
    text_array,
)
from parl_agents.data.source import TextSpec
from parl_agents.data.specs import ArraySpec, step_bytes

NAMES = {
    "observation": "obs",
    "next/observation": "next_obs",
    "next/reward": "reward",
    "next/done": "done",
    "next/terminated": "terminated",
    "next/truncated": "truncated",
    "next/success": "success",
}
COUNTERS = ("frame_index", "episode_index", "index")
# LeRobot has no place for a final frame, and its policies would take a "next" camera for an input.
FINAL_FRAME = "final_frames/{key}/episode-{number:06d}.png"


def field_name(key: str, keys: Collection[str]) -> str:
    """Dots become slashes, except after a part that is a feature itself, and so cannot be a group."""
    name, *parts = key.split(".")
    for part in parts:
        name += f".{part}" if name.replace("/", ".") in keys or not part else f"/{part}"
    return renamed(name, NAMES)


class LeRobotReader(Reader):
    def __init__(self, path: Path) -> None:
        super().__init__("lerobot", path)
        self._table: parquet.Table | None = None
        self._videos: dict[str, video.VideoReader] = {}
        with blame(path / "meta" / "info.json"):
            self._info = info = read_json(path / "meta" / "info.json")
            if (version := info["codebase_version"]) not in meta.VERSIONS:
                raise Damaged(f"LeRobot {version} cannot be read, only {', '.join(meta.VERSIONS)}")
            if not 0 < info["fps"] < float("inf"):
                raise Damaged(f"fps is {info['fps']}")
            self._features = {key: value for key, value in info["features"].items() if key not in COUNTERS}
            cameras = [key for key, feature in self._features.items() if feature["dtype"] == "video"]
            self._episodes = meta.read_episodes(path, info, cameras)
            self._tasks = meta.read_tasks(path, version)
            self.set_lengths([episode.length for episode in self._episodes])
            self.splits = list(info.get("splits") or {})
            specs = {key: self._spec(key, feature) for key, feature in self._features.items()}
            self._specs = stored = {key: spec for key, spec in specs.items() if spec}
            with blame(self.file(0)):
                for key in sorted(set(self._rows(0)[0].schema.names) - {*self._features, *COUNTERS}):
                    self.skip(key, "info.json does not list it")

            names = {key: field_name(key, stored) for key in stored} | {"task_index": "task"}
            if "task" in stored:
                names["task"] = "task_column"
            self.metadata = {key: info[key] for key in ("fps", "robot_type") if info.get(key)}
            labels = {key: self._features[key].get("names") for key in stored if len(stored[key].shape) == 1}
            if labels := {names[key]: value for key, value in labels.items() if value}:
                self.metadata["names"] = labels
            manifest = read_manifest(path / "meta")
            for key in [key for key in stored if manifest and key + NEXT in manifest["fields"]]:
                stored[key + NEXT], names[key + NEXT] = stored[key], f"next_{names[key]}"
            self.declare(stored, names, manifest)
            self.metadata.pop("videos", None)
            if videos := [name for name, key in self._keys.items() if key in cameras]:
                self.metadata["videos"] = videos

    def _spec(self, key: str, feature: Mapping[str, Any]) -> ArraySpec | None:
        if key == "task_index":
            return TextSpec()
        shape = tuple(feature["shape"])
        if feature["dtype"] == "video":
            details = self._video_info(key)
            if len(shape) == 3 and shape[0] in (1, 3) and shape[2] not in (1, 3):
                shape = (*shape[1:], shape[0])  # listed channels first
            if "video.depth_min" in details:
                return stored_spec((*shape[:2], 1), np.float32)
            if details.get("video.pix_fmt", "").endswith(("10le", "12le", "16le")) and (*shape, 1)[2] == 1:
                self.skip(key, "it is a depth video that does not say how its depths are coded")
                return None
            return stored_spec((*shape, 1)[:3], np.uint8)
        with blame(self.file(0)):
            table, first = self._rows(0)
            if key not in table.schema.names:
                raise Damaged(f"it lacks the column {key!r}")
            if feature["dtype"] == "image":
                return images.probe(
                    next(self._frames(table.pieces(key, first, first + 1, MAX_STEP_BYTES), key))
                )
            dtype = parquet.leaf_dtype(table.schema.field(key).type)
        if dtype is None or 0 in shape or None in shape:
            self.skip(key, f"{feature['dtype']} of shape {shape} has no form as an array")
            return None
        return stored_spec(() if shape == (1,) else shape, dtype)

    def _video_info(self, key: str) -> dict[str, Any]:
        return (self._features[key].get("video_info") or {}) | (self._features[key].get("info") or {})

    def _rows(self, index: int) -> tuple[parquet.Table, int]:
        """The table of an episode and its first row there, by the table's own account."""
        episode = self._episodes[index]
        if self._table is None or self._table.path != episode.table:
            if self._table is not None:
                self._table.close()
            self._table, table = None, parquet.Table(episode.table)
            numbers = self._column(table, "episode_index", 0, len(table), ArraySpec((), np.int64))
            starts = np.flatnonzero(np.diff(numbers, prepend=numbers[0] - 1)).tolist()
            runs = zip(starts, [*starts[1:], len(numbers)], strict=True)
            self._runs = {int(numbers[start]): (start, stop) for start, stop in runs}
            if len(self._runs) < len(starts):
                raise Damaged("the rows of an episode are not together")
            self._table = table
        start, stop = self._runs.get(episode.number, (0, 0))
        if stop - start != episode.length:
            raise Damaged(
                f"it has {stop - start} rows of episode {episode.number}, but meta/ says {episode.length}"
            )
        return self._table, start

    @staticmethod
    def _column(table: parquet.Table, key: str, start: int, stop: int, spec: ArraySpec) -> np.ndarray:
        if not len(table):
            raise Damaged("it has no rows")
        pieces = table.pieces(key, start, stop, step_bytes(spec))
        return np.concatenate([parquet.to_numpy(piece, key, spec.shape) for piece in pieces])

    def _frames(self, pieces: Iterator[Any], key: str) -> Iterator[bytes]:
        for image in (image for piece in pieces for image in piece):
            image = image.as_py()
            if not image or not (image.get("bytes") or image.get("path")):
                raise Damaged(f"a frame of {key!r} is missing")
            yield image.get("bytes") or self._image_file(image["path"])

    def _image_file(self, relative: str) -> bytes:
        path = inside(self.path, relative)
        limit(path.stat().st_size, MAX_STEP_BYTES, f"the size in bytes of {relative}")
        return path.read_bytes()

    def _decode_video(self, index: int, key: str, stamps: np.ndarray) -> np.ndarray:
        path, begins, ends = self._episodes[index].clips[key]
        with blame(path):
            times = begins + stamps.astype(np.float64)
            if not ((times >= begins) & (times < ends)).all():
                raise Damaged(
                    f"episode {index} has steps outside its part of the video, {begins} to {ends} s"
                )
            if key in self._videos and self._videos[key].path != path:
                self._videos.pop(key).close()
            if key not in self._videos:
                self._videos[key] = video.VideoReader(path, self._info["fps"])
            values = self._videos[key].read(times, self._specs[key])
            return (
                values if values.dtype == np.uint8 else video.depth_in_metres(values, self._video_info(key))
            )

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        spec = self._specs[key]
        if key.endswith(NEXT):
            return self._fetch_next(index, key.removesuffix(NEXT), start, stop)
        table, first = self._rows(index)
        start, stop = first + start, first + stop
        if key == "task_index":
            numbers = self._column(table, key, start, stop, ArraySpec((), np.int64)).tolist()
            if unknown := set(numbers) - self._tasks.keys():
                raise Damaged(f"it refers to task {min(unknown)}, which meta/ does not list")
            return text_array([self._tasks[number] for number in numbers])
        if self._features[key]["dtype"] == "video":
            stamps = self._column(table, "timestamp", start, stop, ArraySpec((), np.float32))
            return self._decode_video(index, key, stamps)
        if self._features[key]["dtype"] == "image":
            frames = self._frames(table.pieces(key, start, stop, step_bytes(spec)), key)
            return images.decode_all(frames, stop - start, spec)
        return self._column(table, key, start, stop, spec)

    def _fetch_next(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        length = self.lengths[index]
        parts = [self.fetch(index, key, start + 1, min(stop + 1, length))] if start + 1 < length else []
        if stop == length:
            relative = FINAL_FRAME.format(key=key, number=self._episodes[index].number)
            with blame(self.path / relative):
                parts.append(images.decode(self._image_file(relative), self._specs[key])[None])
        return np.concatenate(parts)

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        episode = self._episodes[index]
        splits = [
            split for split in self.splits if len(self.splits) > 1 and episode.number in self._range(split)
        ]
        return episode.metadata | ({"splits": splits} if splits else {})

    def file(self, index: int) -> Path:
        return self._episodes[index].table

    def members(self, split: str) -> Sequence[int]:
        numbers = self._range(split)
        return [index for index, episode in enumerate(self._episodes) if episode.number in numbers]

    def _range(self, split: str) -> range:
        start, stop = map(int, self._info["splits"][split].split(":"))
        return range(start, stop)

    def close(self) -> None:
        for opened in [self._table, *self._videos.values()]:
            if opened is not None:
                opened.close()
        self._table, self._videos = None, {}
