"""A LeRobot dataset's meta/ folder: its episodes, where their rows and frames lie, and its tasks."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parl_agents.data.formats.lerobot import parquet, video
from parl_agents.data.formats.reading import Damaged, blame, inside, read_text

VERSIONS = ("v2.0", "v2.1", "v3.0")
# The columns of the episode table that are not a user's own.
BOOKKEEPING = ("episode_index", "tasks", "length", "dataset_from_index", "dataset_to_index")
BOOKKEEPING_GROUPS = ("data/", "videos/", "meta/", "stats/")


@dataclass(frozen=True)
class Episode:
    number: int
    length: int
    table: Path
    clips: dict[str, tuple[Path, float, float]]  # for each camera: the file, and from when until when
    metadata: dict[str, Any]


def fill_template(template: str, **values: Any) -> str:
    """Like `str.format`, without its power to reach attributes or to ask for a gigabyte of padding."""
    return re.sub(r"\{(\w+)(?::(0?\d?d))?\}", lambda part: format(values[part[1]], part[2] or ""), template)


def _json_lines(path: Path) -> list[dict[str, Any]]:
    with blame(path):
        return [json.loads(line) for line in read_text(path).split("\n") if line.strip()]


def read_tasks(root: Path, version: str) -> dict[int, str]:
    path = inside(root, "meta/tasks.parquet" if version == "v3.0" else "meta/tasks.jsonl")
    with blame(path):
        rows = parquet.read_records(path) if version == "v3.0" else _json_lines(path)
        tasks = {
            int(row["task_index"]): row["task" if "task" in row else "__index_level_0__"] for row in rows
        }
        if not all(isinstance(task, str) for task in tasks.values()):
            raise Damaged("a task is not text")
        return tasks


def read_episodes(root: Path, info: Mapping[str, Any], cameras: list[str]) -> list[Episode]:
    """Every episode, once each file that it needs is known to be there."""
    v3 = info["codebase_version"] == "v3.0"
    listing = root / "meta" / ("episodes" if v3 else "episodes.jsonl")
    files: dict[str, Path] = {}

    def locate(template: str, **values: Any) -> Path:
        with blame(root / "meta" / "info.json"):
            if (relative := fill_template(info[template], **values)) in files:
                return files[relative]
            files[relative] = path = inside(root, relative)
        if template == "video_path":
            with blame(path):
                video.check_whole(path)
        return path

    def from_row(row: Mapping[str, Any]) -> Episode:
        number, length = int(row["episode_index"]), int(row["length"])

        def place(prefix: str) -> dict[str, int]:
            if v3:
                return {name: int(row[f"{prefix}/{name}"]) for name in ("chunk_index", "file_index")}
            return {"episode_chunk": number // info["chunks_size"], "episode_index": number}

        if v3 and row["dataset_to_index"] - row["dataset_from_index"] != length:
            raise Damaged(f"episode {number} has length {length}, which its range of rows contradicts")
        clips = {
            key: (
                locate("video_path", video_key=key, **place(f"videos/{key}")),
                float(row[f"videos/{key}/from_timestamp"]) if v3 else 0.0,
                float(row[f"videos/{key}/to_timestamp"]) if v3 else float("inf"),
            )
            for key in cameras
        }
        own = {
            key: row[key] for key in row if key not in BOOKKEEPING and not key.startswith(BOOKKEEPING_GROUPS)
        }
        return Episode(number, length, locate("data_path", **place("data")), clips, own)

    episodes: list[Episode] = []
    for path in sorted(listing.glob("*/*.parquet")) if v3 else [listing]:
        with blame(path):
            rows = (
                parquet.read_records(path, lambda key: not key.startswith("stats/"))
                if v3
                else _json_lines(path)
            )
            episodes += map(from_row, rows)
    with blame(listing):
        if len({episode.number for episode in episodes}) < len(episodes):
            raise Damaged("it lists an episode twice")
        totals = {
            "total_episodes": len(episodes),
            "total_frames": sum(episode.length for episode in episodes),
        }
        for key, found in totals.items():
            if info.get(key, found) != found:
                raise Damaged(
                    f"{key} is {info[key]} in info.json, but {found} here; is a file missing or cut?"
                )
    return sorted(episodes, key=lambda episode: episode.number)
