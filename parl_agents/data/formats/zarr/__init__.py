"""Diffusion Policy's Zarr replay buffer, as a folder or a zip. Reads Zarr v2 and v3, writes v2."""

from pathlib import Path

from parl_agents.data.formats.reading import Reader, ReadOptions
from parl_agents.data.formats.zarr.reader import ZarrReader
from parl_agents.data.formats.zarr.writer import write

__all__ = ["NEEDS", "matches", "read", "write"]

NEEDS = {"numcodecs": "zarr"}


def matches(path: Path) -> bool:
    if path.is_dir():
        return (path / ".zgroup").exists() or (path / "zarr.json").exists()
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def read(path: Path, options: ReadOptions) -> Reader:
    return ZarrReader(path, options)
