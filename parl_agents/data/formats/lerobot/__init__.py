"""LeRobot: Parquet tables, MP4 cameras and meta/. Reads v2.0, v2.1 and v3.0, writes v3.0."""

from parl_agents.data.formats.lerobot.appending import Appender
from parl_agents.data.formats.lerobot.reader import LeRobotReader
from parl_agents.data.formats.lerobot.writer import plan_columns, write
from parl_agents.data.formats.reading import Reader, ReadOptions
from parl_agents.data.formats.url import Location

__all__ = ["NEEDS", "Appender", "matches", "plan_columns", "read", "write"]

NEEDS = {"pyarrow": "lerobot", "av": "lerobot"}


def matches(path: Location) -> bool:
    return (path / "meta" / "info.json").exists()


def read(path: Location, options: ReadOptions) -> Reader:
    return LeRobotReader(path, options)
