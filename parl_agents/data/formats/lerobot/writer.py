"""Writing LeRobot v3.0."""

import itertools
import json
import re
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats import images
from parl_agents.data.formats.lerobot import meta, parquet, video
from parl_agents.data.formats.lerobot.reader import COUNTERS, FINAL_FRAME, NAMES
from parl_agents.data.formats.lerobot.stats import NumberStats, PixelStats
from parl_agents.data.formats.reading import NEXT, renamed
from parl_agents.data.formats.writing import Column, Plan, Tail, spans, write_json
from parl_agents.data.source import TEXT, TextSpec
from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.extras import require

DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
CHUNK_FILES, DATA_MB, VIDEO_MB, EPISODES_PER_FILE = 1000, 100, 200, 1000
ROW_GROUP_BYTES = 512 << 10  # short episodes share a group, since each costs a reader kilobytes of memory
DEFAULT_FPS = 30
RESERVED = (*COUNTERS, "task_index", "timestamp", "task", "language_persistent", "language_events")
UNSAFE = re.compile(r"[{}*?\[\]/]")  # keys become folder names, which LeRobot formats and globs
INDEX = ArraySpec((), np.int64)


@dataclass
class Position:
    """What a dataset holds so far. `files` has the next number for "data", "meta/episodes" and each video."""

    episodes: int = 0
    frames: int = 0
    files: dict[str, int] = field(default_factory=dict)
    tasks: dict[str, int] = field(default_factory=dict)


def write(plan: Plan, path: Path) -> None:
    LeRobotWriter(plan, path, Position()).write()


def plan_columns(plan: Plan) -> None:
    LeRobotWriter(plan, Path(), Position())


def _place(number: int, prefix: str = "") -> dict[str, int]:
    return {f"{prefix}chunk_index": number // CHUNK_FILES, f"{prefix}file_index": number % CHUNK_FILES}


def _key(name: str, camera: bool) -> str:
    group, _, member = name.partition("/")
    if group in ("obs", "next_obs") and not (member.startswith("images/") or (member and not camera)):
        name = f"{group}/images/{member}" if member else f"{group}/{'image' if camera else 'state'}"
    key = renamed(name, {name: key for key, name in NAMES.items()}).replace("/", ".")
    key = UNSAFE.sub("_", key)
    return f"source_{key}" if key in RESERVED else key


class LeRobotWriter:
    def __init__(self, plan: Plan, path: Path, before: Position) -> None:
        self.plan, self.root, self.first = plan, path, before.episodes
        self.arrow, self.parquet = require("pyarrow", "lerobot"), require("pyarrow.parquet", "lerobot")
        self.fps = plan.metadata.get("fps", DEFAULT_FPS)
        if "fps" not in plan.metadata:
            plan.note(
                f"LeRobot needs a frame rate and there is none, so it is stored as {DEFAULT_FPS}; set --fps."
            )
        self.starts = list(itertools.accumulate(plan.lengths, initial=before.frames))
        self.tasks = dict(before.tasks)
        self.episode_tasks: dict[str, None] = {}
        self.names: dict[str, str] = {}
        self.cameras: dict[str, str] = {}  # "image" or "video"
        self.final_frames: dict[str, Tail] = {}
        self._plan_columns()
        self.totals = self._new_stats()
        self.videos = {key: f"videos/{key}" for key, kind in self.cameras.items() if kind == "video"}
        self.numbers = dict.fromkeys(["data", "meta/episodes", *self.videos.values()], 0) | before.files
        self.files: dict[str, Any] = {}  # those being written, by the keys of `numbers`
        self.waiting: list[Any] = []  # tables for the next row group
        self.waiting_bytes = 0

    @property
    def position(self) -> Position:
        return Position(self.first + len(self.plan.lengths), self.starts[-1], self.numbers, self.tasks)

    def _plan_columns(self) -> None:
        plan = self.plan
        plan.fill_joined_action("action")
        remaining = dict(plan.fields)
        self._plan_counters(remaining)
        for name in sorted(remaining, key=lambda name: name.startswith("next_")):
            if name not in remaining:
                continue
            spec = remaining[name]
            if spec.dtype == TEXT and spec.shape:
                plan.note(f"{name!r} is dropped: LeRobot cannot hold several texts a step.")
            elif spec.shape[-1:] == (3,) and (pixels := plan.as_pixels(name)):
                key = self._plan_camera(name, pixels)
                if name.startswith("obs") and plan.follows(name):
                    self.final_frames[key] = plan.keep_final(key, name)
                    del remaining[f"next_{name}"]
            else:
                if spec.dtype == np.uint64 and any(block.max() >= 2**63 for block in plan.scan(name)):
                    plan.note(
                        f"lerobot's own loader needs integers below 2**63, and {name!r} has larger ones."
                    )
                # Shape [1] means a scalar here, and Hugging Face arrays have five axes at most.
                shape = () if spec.shape == (1,) else spec.shape
                shape = (int(np.prod(shape)),) if len(shape) > 5 else shape
                stored = spec if spec.dtype == TEXT else ArraySpec(shape, spec.dtype)
                self.names[plan.keep(self._key(name, camera=False), name, stored)] = name
        if "next.done" not in plan.columns and {"terminated", "truncated"} & plan.fields.keys():
            plan.fill_flag("next.done", ["terminated", "truncated"])

    def _key(self, name: str, camera: bool) -> str:
        own = self.plan.native.keys.get(name, NEXT)
        return _key(name, camera) if own in RESERVED or UNSAFE.search(own) or own.endswith(NEXT) else own

    def _plan_camera(self, name: str, pixels: ArraySpec) -> str:
        plan = self.plan
        as_video = name in plan.metadata.get("videos", []) if plan.video is None else plan.video
        key = plan.keep(self._key(name, camera=True), name, pixels)
        self.cameras[key] = "video" if as_video else "image"
        if as_video:
            plan.note(f"{name!r} is encoded as H.264 video, which is lossy; --no-video keeps it exact.")
        return key

    def _plan_counters(self, remaining: dict[str, ArraySpec]) -> None:
        plan = self.plan

        def stamps(_: int, start: int, stop: int) -> np.ndarray:
            return (np.arange(start, stop) / self.fps).astype(np.float32)

        if (
            not plan.grows
            and remaining.get("timestamp") == ArraySpec((), np.float32)
            and all(
                np.allclose(plan.field("timestamp")(index, 0, length), stamps(index, 0, length), 0, 2e-5)
                for index, length in enumerate(plan.lengths)
            )
        ):
            plan.keep("timestamp", "timestamp")
            del remaining["timestamp"]
        else:
            plan.fill("timestamp", ArraySpec((), np.float32), stamps)
        plan.fill("frame_index", INDEX, lambda _, start, stop: np.arange(start, stop))
        plan.fill(
            "episode_index", INDEX, lambda index, start, stop: np.full(stop - start, self.first + index)
        )
        plan.fill("index", INDEX, lambda index, start, stop: self.starts[index] + np.arange(start, stop))

        if remaining.get("task") == TextSpec():
            plan.keep("task_index", "task")
            del remaining["task"]
        else:
            task = str(plan.metadata.get("env_id", ""))
            plan.fill("task_index", TextSpec(), lambda _, start, stop: np.full(stop - start, task))
            plan.note(f"LeRobot needs a task and there is none, so it is stored as {task!r}.")
        texts = plan.columns["task_index"].rows
        plan.columns["task_index"] = Column(INDEX, lambda *where: self._number_tasks(texts(*where).tolist()))

    def _number_tasks(self, texts: list[str]) -> np.ndarray:
        self.episode_tasks |= dict.fromkeys(texts)
        return np.array([self.tasks.setdefault(text, len(self.tasks)) for text in texts], np.int64)

    def _new_stats(self) -> dict[str, NumberStats | PixelStats]:
        specs = {key: column.spec for key, column in self.plan.columns.items() if column.spec.dtype != TEXT}
        return {
            key: (PixelStats if key in self.cameras else NumberStats)(spec) for key, spec in specs.items()
        }

    def write(self) -> None:
        self.write_episodes()
        write_json(self.root / "meta/stats.json", {key: stats.result() for key, stats in self.totals.items()})
        self.plan.write_manifest(self.root / "meta")
        write_json(self.root / "meta/info.json", self._info())

    def write_episodes(self, schema: Any = None) -> dict[str, Any]:
        """The steps, the tasks, and the episodes' rows, in `schema` if given. Returns the last row."""
        metadata, rows = self.plan.episode_columns(meta.BOOKKEEPING), []
        # Each row holds nine figures for every element of a step, and waits here until its file is full.
        per_file = max(
            1, min(EPISODES_PER_FILE, 100_000 // sum(stats.width for stats in self.totals.values()))
        )
        with ExitStack() as cleanup:
            for key in self.numbers:
                cleanup.callback(self._finish, key)
            for index in self.plan.indices():
                row = self._write_episode(index) | _place(self.numbers["meta/episodes"], "meta/episodes/")
                rows.append(row)
                if len(rows) == per_file or index + 1 == len(self.plan.lengths):
                    table = self.arrow.Table.from_pylist(rows, schema)
                    for key, values in metadata.items():
                        table = table.append_column(
                            key, parquet.to_arrow(values[index + 1 - len(rows) : index + 1])
                        )
                    self._write_table(
                        table, meta.EPISODES_PATH.format(**_place(self.numbers["meta/episodes"]))
                    )
                    self.numbers["meta/episodes"] += 1
                    rows = []
            self._write_group()
        self._write_tasks()
        return row

    def _write_episode(self, index: int) -> dict[str, Any]:
        columns, stats = self.plan.columns, self._new_stats()
        row: dict[str, Any] = {
            "episode_index": self.first + index,
            "tasks": [],
            "length": self.plan.lengths[index],
        }
        row |= _place(self.numbers["data"], "data/")
        row |= {"dataset_from_index": self.starts[index], "dataset_to_index": self.starts[index + 1]}
        for key, stream in self.videos.items():
            if stream not in self.files:
                path = self.root / VIDEO_PATH.format(video_key=key, **_place(self.numbers[stream]))
                self.files[stream] = video.VideoWriter(path, columns[key].spec, self.fps)
            row |= _place(self.numbers[stream], f"{stream}/")
            row[f"{stream}/from_timestamp"] = self.files[stream].time

        self.episode_tasks.clear()
        for start, stop in spans(row["length"], sum(step_bytes(column.spec) for column in columns.values())):
            block = {key: column.rows(index, start, stop) for key, column in columns.items()}
            for key in stats:
                stats[key].add(block[key])
                self.totals[key].add(block[key])
            for key, stream in self.videos.items():
                self.files[stream].append(block.pop(key))
            self._write_rows(block)
        row["tasks"] = list(self.episode_tasks)

        for stream in self.videos.values():
            row[f"{stream}/to_timestamp"] = self.files[stream].time
            if self.files[stream].size >= VIDEO_MB << 20:
                self._finish(stream)
        if self._data_path().stat().st_size >= DATA_MB << 20:
            self._write_group()
            self._finish("data")
        for key, final in self.final_frames.items():
            path = self.root / FINAL_FRAME.format(key=key, number=self.first + index)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(images.encode_png(final(index)[0]))
        return row | {
            f"stats/{key}/{name}": value for key in stats for name, value in stats[key].result().items()
        }

    def _data_path(self) -> Path:
        return self.root / DATA_PATH.format(**_place(self.numbers["data"]))

    def _write_rows(self, block: dict[str, np.ndarray]) -> None:
        arrow = self.arrow
        picture = arrow.struct([("bytes", arrow.binary()), ("path", arrow.string())])
        table = arrow.table(
            {
                key: arrow.array([{"bytes": images.encode_png(frame)} for frame in values], picture)
                if key in self.cameras
                else parquet.to_arrow(values)
                for key, values in block.items()
            }
        )
        if "data" not in self.files:
            self._data_path().parent.mkdir(parents=True, exist_ok=True)
            self.files["data"] = self.parquet.ParquetWriter(
                self._data_path(), table.schema, write_page_checksum=True, write_statistics=list(COUNTERS)
            )
        self.waiting.append(table)
        self.waiting_bytes += table.nbytes
        if self.waiting_bytes >= ROW_GROUP_BYTES:
            self._write_group()

    def _write_group(self) -> None:
        if self.waiting:
            self.files["data"].write_table(self.arrow.concat_tables(self.waiting).combine_chunks())
        self.waiting, self.waiting_bytes = [], 0

    def _finish(self, key: str) -> None:
        if key in self.files:
            self.files.pop(key).close()
            self.numbers[key] += 1

    def _write_table(self, table: Any, relative: str) -> None:
        (self.root / relative).parent.mkdir(parents=True, exist_ok=True)
        self.parquet.write_table(table, self.root / relative, write_page_checksum=True)

    def _write_tasks(self) -> None:
        # LeRobot looks a task up as the index of a pandas frame. Without this it gets the row number.
        columns = [
            {"name": name, "field_name": name, "pandas_type": kind, "numpy_type": dtype, "metadata": None}
            for name, kind, dtype in [("task_index", "int64", "int64"), ("task", "unicode", "object")]
        ]
        pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
        content = {"task_index": list(self.tasks.values()), "task": list(self.tasks)}
        self._write_table(
            self.arrow.table(content, metadata={"pandas": json.dumps(pandas)}), "meta/tasks.parquet"
        )

    def _feature(self, key: str, spec: ArraySpec) -> dict[str, Any]:
        if key not in self.cameras:
            labels = self.plan.metadata.get("names")
            return {
                "dtype": "string" if spec.dtype == TEXT else spec.dtype.name,
                "shape": spec.shape or (1,),
                "names": labels.get(self.names.get(key)) if isinstance(labels, dict) else None,
            }
        feature = {"dtype": self.cameras[key], "shape": spec.shape, "names": ["height", "width", "channels"]}
        details = {"height": spec.shape[0], "width": spec.shape[1], "channels": 3, "fps": self.fps}
        details |= {"codec": "h264", "pix_fmt": video.pixel_format(spec), "is_depth_map": False}
        info = {f"video.{name}": value for name, value in details.items()} | {"has_audio": False}
        return feature | {"info": info} if self.cameras[key] == "video" else feature

    def _info(self) -> dict[str, Any]:
        return {
            "codebase_version": "v3.0",
            "robot_type": self.plan.metadata.get("robot_type"),
            "total_episodes": len(self.plan.lengths),
            "total_frames": self.starts[-1],
            "total_tasks": len(self.tasks),
            "chunks_size": CHUNK_FILES,
            "data_files_size_in_mb": DATA_MB,
            "video_files_size_in_mb": VIDEO_MB,
            "fps": int(self.fps) if self.fps == int(self.fps) else self.fps,
            "splits": {"train": f"0:{len(self.plan.lengths)}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if "video" in self.cameras.values() else None,
            "features": {key: self._feature(key, column.spec) for key, column in self.plan.columns.items()},
        }
