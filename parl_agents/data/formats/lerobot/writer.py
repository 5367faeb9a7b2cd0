"""Writing LeRobot v3.0."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.blocks import spans
from parl_agents.data.formats import images
from parl_agents.data.formats.lerobot import meta, parquet, video
from parl_agents.data.formats.lerobot.columns import Features, Position
from parl_agents.data.formats.lerobot.reader import COUNTERS, FINAL_FRAME
from parl_agents.data.formats.lerobot.stats import NumberStats, PixelStats
from parl_agents.data.formats.writing import Plan, write_json
from parl_agents.data.source import TEXT
from parl_agents.data.specs import step_bytes
from parl_agents.extras import require

DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
CHUNK_FILES, DATA_MB, VIDEO_MB, EPISODES_PER_FILE = 1000, 100, 200, 1000
ROW_GROUP_BYTES = 512 << 10  # short episodes share a group, since each costs a reader kilobytes of memory
MAX_WAITING = 16  # small tables left among freed video frames keep the allocator from reusing that memory


def write(plan: Plan, path: Path) -> None:
    LeRobotWriter(plan, path, Position()).write()


def _place(number: int, prefix: str = "") -> dict[str, int]:
    return {f"{prefix}chunk_index": number // CHUNK_FILES, f"{prefix}file_index": number % CHUNK_FILES}


class LeRobotWriter:
    def __init__(self, plan: Plan, path: Path, before: Position) -> None:
        self.plan, self.root, self.first = plan, path, before.episodes
        self.arrow, self.parquet = require("pyarrow", "lerobot"), require("pyarrow.parquet", "lerobot")
        self.features = Features(plan, before)
        self.totals = self._new_stats()
        self.videos = {key: f"videos/{key}" for key, kind in self.features.cameras.items() if kind == "video"}
        self.numbers = dict.fromkeys(["data", "meta/episodes", *self.videos.values()], 0) | before.files
        self.files: dict[str, Any] = {}  # those being written, by the keys of `numbers`
        self.waiting: list[Any] = []  # tables for the next row group
        self.waiting_bytes = 0

    @property
    def position(self) -> Position:
        return Position(
            self.first + len(self.plan.lengths), self.features.starts[-1], self.numbers, self.features.tasks
        )

    def _new_stats(self) -> dict[str, NumberStats | PixelStats]:
        specs = {key: column.spec for key, column in self.plan.columns.items() if column.spec.dtype != TEXT}
        return {
            key: (PixelStats if key in self.features.cameras else NumberStats)(spec)
            for key, spec in specs.items()
        }

    def write(self) -> None:
        self.write_episodes()
        write_json(self.root / "meta/stats.json", {key: stats.result() for key, stats in self.totals.items()})
        self.plan.write_manifest(self.root / "meta")
        write_json(self.root / "meta/info.json", self._info())

    def write_episodes(self, schema: Any = None) -> dict[str, Any]:
        """Write the steps, the tasks, and the episode table (in `schema`, if given). Returns its last row."""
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
        row |= {
            "dataset_from_index": self.features.starts[index],
            "dataset_to_index": self.features.starts[index + 1],
        }
        encoded = {
            key: stream for key, stream in self.videos.items() if index not in self.features.clips[key]
        }
        for key, stream in self.videos.items():
            if key not in encoded:
                self._finish(stream)
            path = self.root / VIDEO_PATH.format(video_key=key, **_place(self.numbers[stream]))
            row |= _place(self.numbers[stream], f"{stream}/")
            if key in encoded:
                if stream not in self.files:
                    self.files[stream] = video.VideoWriter(path, columns[key].spec, self.features.fps)
                begins = self.files[stream].time
            else:
                begins, self.features.codecs[key] = video.copy_clip(
                    self.features.clips[key][index], row["length"], path
                )
                self.numbers[stream] += 1
            row[f"{stream}/from_timestamp"] = begins
            row[f"{stream}/to_timestamp"] = begins + row["length"] / self.features.fps

        self.features.episode_tasks.clear()
        for start, stop in spans(row["length"], sum(step_bytes(column.spec) for column in columns.values())):
            block = {key: column.rows(index, start, stop) for key, column in columns.items()}
            for key in stats:
                stats[key].add(block[key])
                self.totals[key].add(block[key])
            for key, stream in encoded.items():
                self.files[stream].append(block[key])
            self._write_rows({key: values for key, values in block.items() if key not in self.videos})
        row["tasks"] = list(self.features.episode_tasks)

        for stream in encoded.values():
            if self.files[stream].size >= VIDEO_MB << 20:
                self._finish(stream)
        if self._data_path().stat().st_size >= DATA_MB << 20:
            self._write_group()
            self._finish("data")
        for key, final in self.features.final_frames.items():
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
                if key in self.features.cameras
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
        elif len(self.waiting) >= MAX_WAITING:
            self.waiting = [arrow.concat_tables(self.waiting).combine_chunks()]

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
        content = {"task_index": list(self.features.tasks.values()), "task": list(self.features.tasks)}
        self._write_table(
            self.arrow.table(content, metadata={"pandas": json.dumps(pandas)}), "meta/tasks.parquet"
        )

    def _info(self) -> dict[str, Any]:
        fps = self.features.fps
        return {
            "codebase_version": "v3.0",
            "robot_type": self.plan.metadata.get("robot_type"),
            "total_episodes": len(self.plan.lengths),
            "total_frames": self.features.starts[-1],
            "total_tasks": len(self.features.tasks),
            "chunks_size": CHUNK_FILES,
            "data_files_size_in_mb": DATA_MB,
            "video_files_size_in_mb": VIDEO_MB,
            "fps": int(fps) if fps == int(fps) else fps,
            "splits": {"train": f"0:{len(self.plan.lengths)}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if "video" in self.features.cameras.values() else None,
            "features": {
                key: self.features.describe(key, column.spec) for key, column in self.plan.columns.items()
            },
        }
