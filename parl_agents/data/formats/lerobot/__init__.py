"""LeRobot: Parquet tables, MP4 cameras and meta/. Reads v2.0, v2.1 and v3.0, writes v3.0."""

from pathlib import Path

NEEDS = {"pyarrow": "lerobot", "av": "lerobot"}


def matches(path: Path) -> bool:
    return (path / "meta" / "info.json").exists()
