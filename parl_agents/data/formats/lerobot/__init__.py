"""LeRobot: Parquet tables, MP4 cameras and meta/. Reads v2.0, v2.1 and v3.0, writes v3.0."""

from parl_agents.data.formats.lerobot.appending import Appender as Appender
from parl_agents.data.formats.lerobot.columns import plan_columns as plan_columns
from parl_agents.data.formats.lerobot.reader import LeRobotReader
from parl_agents.data.formats.lerobot.writer import write as write
from parl_agents.data.formats.reading import Reader, ReadOptions
from parl_agents.data.formats.url import Location

NEEDS = {"pyarrow": "lerobot", "av": "lerobot"}


def matches(path: Location) -> bool:
    return (path / "meta" / "info.json").exists()


def read(path: Location, options: ReadOptions) -> Reader:
    return LeRobotReader(path, options)
