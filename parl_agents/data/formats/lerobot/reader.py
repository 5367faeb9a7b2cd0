"""Reading LeRobot v2.0, v2.1 and v3.0."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats import images
from parl_agents.data.formats.arrow import leaf_dtype
from parl_agents.data.formats.guards import (
    MAX_STEP_BYTES,
    Damaged,
    blame,
    first_bytes,
    inside,
    limit,
    read_json,
    stored_spec,
)
from parl_agents.data.formats.lerobot import meta, parquet, video
from parl_agents.data.formats.reading import NEXT, Reader, ReadOptions, read_manifest, renamed, text_array
from parl_agents.data.formats.url import Location
from parl_agents.data.source import TEXT, Clip, TextSpec
from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.errors import InputError

NAMES = {
    "observation": "obs",
    "next/observation": "next_obs",
    "next/reward": "reward",
    "next/done": "done",
    "next/terminated": "terminated",
    "next/truncated": "truncated",
    "next/success": "success",
}
DTYPES = {np.dtype(code).name: np.dtype(code) for code in "?bBhHiIqQefd"} | {"string": TEXT}
COUNTERS = ("frame_index", "episode_index", "index")
# LeRobot has no place for a final frame, and its policies would take a "next" camera for an input.
FINAL_FRAME = "final_frames/{key}/episode-{number:06d}.png"
MAX_FOOTER_BYTES = 4 << 20  # a longer one is not parsed on opening, as that takes far more memory


def field_name(key: str, keys: Collection[str]) -> str:
    """Dots become slashes, except after a part that is a feature itself, and so cannot be a group."""
    name, *parts = key.split(".")
    for part in parts:
        name += f".{part}" if name.replace("/", ".") in keys or not part else f"/{part}"
    return renamed(name, NAMES)


class LeRobotReader(Reader):
    def __init__(self, path: Location, options: ReadOptions) -> None:
        super().__init__("lerobot", path, options)
        self._table: parquet.ParquetTable | None = None
        self._moved: dict[int, Location] = {}  # episodes found in another file than meta/ says
        self._videos: dict[str, video.VideoReader] = {}
        with blame(path / "meta" / "info.json"):
            self._info = info = read_json(path / "meta" / "info.json")
            if (version := info["codebase_version"]) not in meta.VERSIONS:
                raise Damaged(f"LeRobot {version} cannot be read, only {', '.join(meta.VERSIONS)}")
            if (storage := info.get("storage_format") or "parquet") not in ("parquet", "lerobot"):
                raise Damaged(
                    f"its rows are in {storage} storage, and only Parquet is read; convert it with lerobot"
                )
            if not 0 < info["fps"] < float("inf"):
                raise Damaged(f"fps is {info['fps']}")
            self._features = {key: value for key, value in info["features"].items() if key not in COUNTERS}
            self.splits = list(info.get("splits") or {})
            self._name_fields(read_manifest(path / "meta"))

    def _name_fields(self, manifest: Any) -> None:
        features = self._features
        names = {key: field_name(key, features) for key in features}
        names |= {
            key: name for key, name in [("task_index", "task"), ("task", "task_column")] if key in names
        }
        for key in [key for key in features if manifest and key + NEXT in manifest["fields"]]:
            names[key + NEXT] = f"next_{names[key]}"
        wanted = {key.removesuffix(NEXT) for key in self.wanted(names, manifest)}
        cameras = [key for key in features if key in wanted and features[key]["dtype"] == "video"]
        self._listing = meta.Listing(self.path, self._info, cameras)
        self.notes += self._listing.notes
        self.set_lengths(self._listing.lengths.tolist())
        if isinstance(self.path, Path):
            self._check_files(cameras)
        self._tasks = (
            meta.read_tasks(self.path, self._info["codebase_version"]) if "task_index" in wanted else {}
        )

        specs = {key: self._spec(key, features[key]) for key in features if key in wanted}
        self._specs = stored = {key: spec for key, spec in specs.items() if spec}
        stored |= {key + NEXT: spec for key, spec in stored.items() if key + NEXT in names}
        for key in sorted(set(self._schema.names if self._schema else []) - {*features, *COUNTERS}):
            self.skip(key, "info.json does not list it")
        self.metadata = {key: self._info[key] for key in ("fps", "robot_type") if self._info.get(key)}
        labels = {
            key: features[key].get("names") for key in specs if key in stored and len(stored[key].shape) == 1
        }
        if labels := {names[key]: value for key, value in labels.items() if value}:
            self.metadata["names"] = labels
        self.declare(stored, {key: name for key, name in names.items() if specs.get(key, True)}, manifest)
        self.metadata.pop("videos", None)
        if videos := [name for name, keys in self.parts.items() if keys[0] in cameras]:
            self.metadata["videos"] = videos

    def _check_files(self, cameras: Sequence[str]) -> None:
        """On disk, a file that is missing or cut is found now, not hours into a conversion."""
        for index in self._listing.first_in_each_file():
            try:
                self._file(index)
            except InputError:
                if int(self._listing.numbers[index]) not in self._actual_files:
                    raise
        for key in cameras:
            for index in self._listing.first_in_each_file(key):
                self._video_file(index, key)

    def _file(self, index: int, camera: str | None = None) -> Location:
        with blame(self.path / "meta" / "info.json"):
            return inside(self.path, self._listing.relative_path(index, camera))

    def _video_file(self, index: int, key: str) -> Location:
        try:
            with blame(path := self._file(index, key)):
                video.check_whole(path)
        except InputError as error:
            raise InputError(f"{error}. To do without it, name the other fields with --fields") from error
        return path

    @cached_property
    def _actual_files(self) -> dict[int, Location]:
        """The file that really holds each episode. lerobot reads them all, so meta/ may be stale."""
        homes: dict[int, Location] = {}
        for path in meta.numbered_files(self.path, self._info["data_path"]):
            with blame(path), closing(parquet.ParquetTable(path)) as table:
                homes |= dict.fromkeys(table.episodes(), path)
        return homes

    @cached_property
    def _schema(self) -> Any:
        with blame(self.file(0)):
            is_long = self.file(0).exists() and parquet.footer_bytes(self.file(0)) > MAX_FOOTER_BYTES
            if is_long and first_bytes(self.file(0), 4) == b"PAR1":
                return None
            return self._rows(0)[0].schema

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
            if self._schema and key not in self._schema.names:
                raise Damaged(f"it lacks the column {key!r}")
            if feature["dtype"] == "image":
                table, first = self._rows(0)
                return images.probe(
                    next(self._frames(table.pieces(key, first, first + 1, MAX_STEP_BYTES), key))
                )
            dtype = leaf_dtype(self._schema.field(key).type) if self._schema else DTYPES.get(feature["dtype"])
        if dtype is None or 0 in shape or None in shape:
            self.skip(key, f"{feature['dtype']} of shape {shape} has no form as an array")
            return None
        return stored_spec(() if shape == (1,) else shape, dtype)

    def _video_info(self, key: str) -> dict[str, Any]:
        return (self._features[key].get("video_info") or {}) | (self._features[key].get("info") or {})

    def _rows(self, index: int) -> tuple[parquet.ParquetTable, int]:
        """The table that holds an episode, and its first row there, by the table's episode_index column."""
        number, length = int(self._listing.numbers[index]), self.lengths[index]
        if self._table is None or not self._table.rows_of(number):
            path = self.path / self._listing.relative_path(index)
            if not path.exists() or not self._open(self._file(index)).rows_of(number):
                path = self._moved[index] = self._actual_files.get(number, path)
            else:
                path = self._file(index)
            self._open(path)
        assert self._table is not None
        if len(rows := self._table.rows_of(number)) != length:
            raise Damaged(f"it has {len(rows)} rows of episode {number}, but meta/ says {length}")
        return self._table, rows.start

    def _open(self, path: Location) -> parquet.ParquetTable:
        if self._table is None or self._table.path != path:
            if self._table is not None:
                self._table.close()
            self._table = None
            with blame(path):
                self._table = parquet.ParquetTable(path)
        return self._table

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

    def clip(self, index: int, name: str) -> Clip | None:
        key, fps = self.parts[name][0], self._info["fps"]
        if self._features.get(key, {}).get("dtype") != "video":
            return None
        times = self._frame_times(index, key)
        is_even = np.allclose(np.diff(times), 1 / fps, rtol=0.01)
        return Clip(self._videos[key].path, times[0], fps) if is_even else None

    def _decode_video(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        times = self._frame_times(index, key)[start:stop]
        with blame(self._videos[key].path):
            values = self._videos[key].read(times, self._specs[key])
            return (
                values if values.dtype == np.uint8 else video.depth_in_metres(values, self._video_info(key))
            )

    def _frame_times(self, index: int, key: str) -> np.ndarray:
        """Open the episode's video, and return the time of each step's frame in it."""
        table, first = self._rows(index)
        stamps = table.column("timestamp", first, first + self.lengths[index], ArraySpec((), np.float32))
        path = self.path / self._listing.relative_path(index, key)
        if key in self._videos and self._videos[key].path != path:
            self._videos.pop(key).close()
        with blame(path):
            if key not in self._videos:
                self._videos[key] = video.VideoReader(self._video_file(index, key), self._info["fps"])
            begins, ends = self._listing.clip(index, key)
            times = begins + stamps.astype(np.float64)
            if times[-1] > min(ends, self._videos[key].ends) - 0.25 / self._info["fps"]:
                times -= stamps[0]  # the recorder's clock began before its first frame
            if not ((times >= begins) & (times < ends)).all():
                raise Damaged(
                    f"episode {index} has steps outside its part of the video, {begins} to {ends} s"
                )
        return times

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        spec = self._specs[key]
        if key.endswith(NEXT):
            return self._fetch_next(index, key.removesuffix(NEXT), start, stop)
        if self._features[key]["dtype"] == "video":
            return self._decode_video(index, key, start, stop)
        table, first = self._rows(index)
        start, stop = first + start, first + stop
        if key == "task_index":
            numbers = table.column(key, start, stop, ArraySpec((), np.int64)).tolist()
            if unknown := set(numbers) - self._tasks.keys():
                raise Damaged(f"it refers to task {min(unknown)}, which meta/ does not list")
            return text_array([self._tasks[number] for number in numbers])
        if self._features[key]["dtype"] == "image":
            frames = self._frames(table.pieces(key, start, stop, step_bytes(spec)), key)
            return images.decode_all(frames, stop - start, spec)
        return table.column(key, start, stop, spec)

    def _fetch_next(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        length = self.lengths[index]
        parts = [self.fetch(index, key, start + 1, min(stop + 1, length))] if start + 1 < length else []
        if stop == length:
            relative = FINAL_FRAME.format(key=key, number=self._listing.numbers[index])
            with blame(self.path / relative):
                parts.append(images.decode(self._image_file(relative), self._specs[key])[None])
        return np.concatenate(parts)

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        number = int(self._listing.numbers[index])
        splits = [split for split in self.splits if len(self.splits) > 1 and number in self._range(split)]
        return self._listing.metadata(index) | ({"splits": splits} if splits else {})

    def file(self, index: int) -> Location:
        return self._moved.get(index) or self.path / self._listing.relative_path(index)

    def members(self, split: str) -> Sequence[int]:
        numbers = self._range(split)
        return [index for index, number in enumerate(self._listing.numbers.tolist()) if number in numbers]

    def _range(self, split: str) -> range:
        start, stop = map(int, self._info["splits"][split].split(":"))
        return range(start, stop)

    def close(self) -> None:
        for opened in [self._table, *self._videos.values()]:
            if opened is not None:
                opened.close()
        self._table, self._videos = None, {}
