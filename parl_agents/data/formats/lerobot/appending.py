"""Adding episodes to a LeRobot set, each in files of its own. info.json is replaced last."""

from pathlib import Path
from typing import Any

from parl_agents.data.formats.guards import read_json
from parl_agents.data.formats.lerobot import meta, parquet
from parl_agents.data.formats.lerobot.columns import Position
from parl_agents.data.formats.lerobot.stats import pooled
from parl_agents.data.formats.lerobot.writer import LeRobotWriter
from parl_agents.data.formats.reading import Reader
from parl_agents.data.formats.writing import Plan, write_json

LAST = ("meta/tasks.parquet", "meta/episodes/", "meta/stats.json", "meta/info.json")


class Appender:
    def __init__(self, stored: Reader) -> None:
        root = stored.path
        self._stats: dict[str, Any] = {}
        self._info = read_json(root / "meta/info.json")
        # Pool the episodes' own statistics, as an interrupted recording may have one too many in stats.json.
        for file in meta.numbered_files(root, meta.EPISODES_PATH):
            table = parquet.read_whole(file)
            for row in table.to_pylist():
                if row["episode_index"] < stored.count:
                    self._add_stats(row)
                    self._schema, last = table.schema, row
        files = {
            key: (last[f"{key}/chunk_index"] * self._info["chunks_size"] + last[f"{key}/file_index"]) + 1
            for key in (name.removesuffix("/file_index") for name in last if name.endswith("/file_index"))
        }
        tasks = {task: number for number, task in sorted(meta.read_tasks(root, "v3.0").items())}
        self._position = Position(stored.count, sum(stored.lengths), files, tasks)

    def _add_stats(self, row: dict[str, Any]) -> None:
        figures: dict[str, dict[str, Any]] = {}
        for name in [name for name in row if name.startswith("stats/")]:
            key, _, figure = name.removeprefix("stats/").rpartition("/")
            figures.setdefault(key, {})[figure] = row[name]
        for key, own in figures.items():
            self._stats[key] = pooled(self._stats[key], own) if key in self._stats else own

    def stage(self, plan: Plan, folder: Path) -> list[tuple[Path, str]]:
        writer = LeRobotWriter(plan, folder, self._position)
        self._add_stats(writer.write_episodes(self._schema))
        self._position = position = writer.position
        self._info |= {"total_episodes": position.episodes, "total_frames": position.frames}
        self._info |= {"total_tasks": len(position.tasks), "splits": {"train": f"0:{position.episodes}"}}
        write_json(folder / "meta/stats.json", self._stats)
        write_json(folder / "meta/info.json", self._info)
        moves = [(file, file.relative_to(folder).as_posix()) for file in folder.rglob("*") if file.is_file()]
        # The order is videos, then the tables that refer to them, then the files in LAST.
        return sorted(moves, key=lambda move: [move[1].startswith(start) for start in (*LAST[::-1], "data/")])
