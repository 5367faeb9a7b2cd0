"""Minari: data/metadata.json, and data/main_data.hdf5 with a group episode_N for each episode."""

from pathlib import Path

from parl_agents.data.formats.hdf5 import NEEDS
from parl_agents.data.formats.minari.reader import MAIN_FILE, MinariReader
from parl_agents.data.formats.minari.writer import write
from parl_agents.data.formats.reading import Reader, ReadOptions

__all__ = ["NEEDS", "matches", "read", "write"]


def _data_folder(path: Path) -> Path | None:
    if path.is_file():
        return path.parent if path.name == MAIN_FILE else None
    if (path / "data" / MAIN_FILE).exists() or (path / "data" / "metadata.json").exists():
        return path / "data"
    return path if (path / MAIN_FILE).exists() else None


def matches(path: Path) -> bool:
    return _data_folder(path) is not None


def read(path: Path, options: ReadOptions) -> Reader:
    return MinariReader(path, _data_folder(path) or path)
