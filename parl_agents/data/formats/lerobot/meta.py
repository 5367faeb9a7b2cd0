"""A LeRobot dataset's meta/ folder: its episodes, where their rows and frames lie, and its tasks."""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from parl_agents.data.formats.guards import Damaged, blame, check_relative, inside, read_text
from parl_agents.data.formats.lerobot import parquet
from parl_agents.data.formats.url import Location, Url

VERSIONS = ("v2.0", "v2.1", "v3.0")
# The columns of the episode table that are not a user's own.
BOOKKEEPING = ("episode_index", "tasks", "length", "dataset_from_index", "dataset_to_index")
BOOKKEEPING_GROUPS = ("data/", "videos/", "meta/", "stats/")


EPISODES_PATH = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
PLACE = ("chunk_index", "file_index")


def fill_template(template: str, **values: Any) -> str:
    """Like `str.format`, without its power to reach attributes or to ask for a gigabyte of padding."""
    return re.sub(r"\{(\w+)(?::(0?\d?d))?\}", lambda part: format(values[part[1]], part[2] or ""), template)


def _json_lines(path: Location) -> Iterator[dict[str, Any]]:
    return (json.loads(line) for line in read_text(path).split("\n") if line.strip())


def read_tasks(root: Location, version: str) -> dict[int, str]:
    path = inside(root, "meta/tasks.parquet" if version == "v3.0" else "meta/tasks.jsonl")
    with blame(path):
        rows = parquet.read_whole(path).to_pylist() if version == "v3.0" else _json_lines(path)
        tasks = {
            int(row["task_index"]): row["task" if "task" in row else "__index_level_0__"] for row in rows
        }
        if not all(isinstance(task, str) for task in tasks.values()):
            raise Damaged("a task is not text")
        return tasks


def numbered_files(root: Location, template: str) -> Iterator[Location]:
    """The files that match a template. A server may not list folders, so there the numbers are tried."""
    if not isinstance(root, Url):
        pattern = re.sub(r"(\{[^}]*\})+", "*", template)
        check_relative(pattern)
        yield from (inside(root, file.relative_to(root).as_posix()) for file in sorted(root.glob(pattern)))
        return
    for chunk in itertools.count() if "{file_index" in template else ():
        names = (fill_template(template, chunk_index=chunk, file_index=at) for at in itertools.count())
        files = itertools.takewhile(Url.exists, (inside(root, name) for name in names))
        if (first := next(files, None)) is None:
            return
        yield from itertools.chain([first], files)


class Listing:
    """The table of episodes, sorted by number. It is kept as arrays, since there may be millions."""

    def __init__(self, root: Location, info: Mapping[str, Any], cameras: Collection[str]) -> None:
        self._root, self._info, self.is_v3 = root, info, info["codebase_version"] == "v3.0"
        self.notes: list[str] = []
        needed = ["episode_index", "length"]
        if self.is_v3:
            needed += ["dataset_from_index", "dataset_to_index", *(f"data/{name}" for name in PLACE)]
            needed += [
                f"videos/{key}/{name}"
                for key in cameras
                for name in (*PLACE, "from_timestamp", "to_timestamp")
            ]
        pieces: dict[str, list[np.ndarray]] = {key: [np.empty(0, np.int64)] for key in needed}
        self._own: list[tuple[dict[str, Any], int]] = []
        if self.is_v3:
            self._read_tables(pieces)
        else:
            self._read_lines(pieces)
        with blame(root / "meta" / ("episodes" if self.is_v3 else "episodes.jsonl")):
            self._order = np.argsort(np.concatenate(pieces["episode_index"]))
            self._check_count()
            self._columns = {key: np.concatenate(parts)[self._order] for key, parts in pieces.items()}
            self.numbers, self.lengths = self._columns["episode_index"], self._columns["length"]
            self._check_lengths()

    def _read_tables(self, pieces: dict[str, list[np.ndarray]]) -> None:
        for path in numbered_files(self._root, EPISODES_PATH):
            with blame(path):
                table = parquet.read_whole(path, lambda key: key in pieces or _is_own(key))
                for key, parts in pieces.items():
                    if table[key].null_count:
                        raise Damaged(f"the column {key!r} has missing values")
                    parts.append(table[key].to_numpy().astype(float if "timestamp" in key else np.int64))
                own = {key: table[key] for key in table.column_names if key not in pieces}
                self._own += [(own, row) for row in range(len(table))]

    def _read_lines(self, pieces: dict[str, list[np.ndarray]]) -> None:
        with blame(path := self._root / "meta" / "episodes.jsonl"):
            values = []
            for row in _json_lines(path):
                values.append([int(row[key]) for key in pieces])
                self._own.append(({key: value for key, value in row.items() if _is_own(key)}, 0))
            for parts, column in zip(pieces.values(), np.array(values, np.int64).T, strict=False):
                parts.append(column)

    def _check_count(self) -> None:
        found = len(self._order)
        if (total := self._info.get("total_episodes", found)) > found:
            raise Damaged(
                f"total_episodes is {total} in info.json, but {found} here; is a file missing or cut?"
            )
        if 0 < total < found:  # a recording stopped between writing an episode and counting it
            self._order = self._order[:total]
            self.notes.append(
                f"meta/ lists {found:,} episodes; the {total:,} that info.json counts are read."
            )

    def _check_lengths(self) -> None:
        if (np.diff(self.numbers) == 0).any():
            raise Damaged("it lists an episode twice")
        if self.is_v3:
            rows = self._columns["dataset_to_index"] - self._columns["dataset_from_index"]
            for at in np.flatnonzero(rows != self.lengths)[:1]:
                raise Damaged(
                    f"episode {self.numbers[at]} has length {self.lengths[at]}, but {rows[at]} rows"
                )
        found = int(self.lengths.sum())
        if (total := self._info.get("total_frames", found)) != found:
            if "total_episodes" not in self._info:
                raise Damaged(
                    f"total_frames is {total} in info.json, but {found} here; is a file missing or cut?"
                )
            self.notes.append(f"info.json counts {total} frames, and its episodes have {found}.")

    def relative_path(self, index: int, camera: str | None = None) -> str:
        """The path of an episode's table, or of its video from `camera`."""
        prefix, number = f"videos/{camera}" if camera else "data", int(self.numbers[index])
        with blame(self._root / "meta" / "info.json"):
            if self.is_v3:
                place = {name: int(self._columns[f"{prefix}/{name}"][index]) for name in PLACE}
            else:
                place = {"episode_chunk": number // self._info["chunks_size"], "episode_index": number}
            relative = fill_template(
                self._info["video_path" if camera else "data_path"], video_key=camera, **place
            )
            check_relative(relative)
        return relative

    def first_in_each_file(self, camera: str | None = None) -> list[int]:
        if not self.is_v3:
            return list(range(len(self.numbers)))
        places = [self._columns[f"videos/{camera}/{name}" if camera else f"data/{name}"] for name in PLACE]
        return np.unique(places, axis=1, return_index=True)[1].tolist()

    def clip(self, index: int, camera: str) -> tuple[float, float]:
        """The times at which an episode begins and ends in its video, in seconds."""
        if not self.is_v3:
            return 0.0, float("inf")
        begins, ends = (self._columns[f"videos/{camera}/{end}_timestamp"][index] for end in ("from", "to"))
        return float(begins), float(ends)

    def metadata(self, index: int) -> dict[str, Any]:
        own, row = self._own[self._order[index]]
        return {key: column[row].as_py() for key, column in own.items()} if self.is_v3 else own


def _is_own(key: str) -> bool:
    return key not in BOOKKEEPING and not key.startswith(BOOKKEEPING_GROUPS)
