"""Diffusion Policy's Zarr replay buffer, as a folder or a zip. Reads Zarr v2 and v3, writes v2."""

import zipfile

from parl_agents.data.formats.guards import first_bytes
from parl_agents.data.formats.reading import Reader, ReadOptions
from parl_agents.data.formats.url import Location, Url
from parl_agents.data.formats.zarr.reader import ZarrReader
from parl_agents.data.formats.zarr.store import ROOTS
from parl_agents.data.formats.zarr.writer import Appender as Appender
from parl_agents.data.formats.zarr.writer import plan_columns as plan_columns
from parl_agents.data.formats.zarr.writer import write as write

NEEDS = {"numcodecs": "zarr"}


def matches(path: Location) -> bool:
    if isinstance(path, Url) and path.suffix == ".zip":
        return path.exists()
    if isinstance(path, Url) or path.is_dir():
        return any((path / name).exists() for name in ROOTS)
    if first_bytes(path, 4) != b"PK\x03\x04":
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.rpartition("/")[2] in ROOTS for name in archive.namelist())


def read(path: Location, options: ReadOptions) -> Reader:
    return ZarrReader(path, options)
