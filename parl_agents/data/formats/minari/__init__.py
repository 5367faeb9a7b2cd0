"""Minari: data/metadata.json, and the episodes in data/main_data.hdf5 or, as Arrow, in data/N/."""

from pathlib import Path

from parl_agents.data.formats.hdf5 import NEEDS as NEEDS
from parl_agents.data.formats.minari.meta import MAIN_FILE, Description
from parl_agents.data.formats.minari.reader import MinariReader
from parl_agents.data.formats.minari.tables import ArrowReader
from parl_agents.data.formats.minari.writer import write as write
from parl_agents.data.formats.reading import Reader, ReadOptions


def _data_folder(path: Path) -> Path | None:
    if path.is_file():
        return path.parent if path.name == MAIN_FILE else None
    if (path / "data" / MAIN_FILE).exists() or (path / "data" / "metadata.json").exists():
        return path / "data"
    is_arrow = (path / "metadata.json").exists() and (path / "0" / "metadata.json").exists()
    return path if (path / MAIN_FILE).exists() or is_arrow else None


def matches(path: Path) -> bool:
    return _data_folder(path) is not None


def read(path: Path, options: ReadOptions) -> Reader:
    described = Description(_data_folder(path) or path)
    return (MinariReader if described.storage == "hdf5" else ArrowReader)(path, described, options)
