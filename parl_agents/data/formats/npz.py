"""NumPy's npz with a row for each step, as D4RL's tools, Stable Baselines and `imitation` write it."""

import json
import math
import shutil
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import numpy as np

from parl_agents.data.formats.flat.reader import FlatReader
from parl_agents.data.formats.flat.table import Table
from parl_agents.data.formats.flat.writer import constants, plan_columns
from parl_agents.data.formats.guards import Damaged, first_bytes
from parl_agents.data.formats.reading import MANIFEST, Reader, ReadOptions, text_array
from parl_agents.data.formats.writing import Column, Plan
from parl_agents.data.source import TEXT

NEEDS: dict[str, str] = {}
HEADER_READERS = {1: np.lib.format.read_array_header_1_0, 2: np.lib.format.read_array_header_2_0}


def matches(path: Path) -> bool:
    if not path.is_file() or first_bytes(path, 4) != b"PK\x03\x04":
        return False
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def read(path: Path, options: ReadOptions) -> Reader:
    return FlatReader("npz", path, NpzTable(path), options)


class NpzTable(Table):
    """A column is unpacked into a temporary file when it is first read, which also checks its CRC."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._layouts: dict[str, tuple[np.dtype, bool, int]] = {}  # dtype, is Fortran order, data offset
        self._unpacked: dict[str, IO[bytes]] = {}
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                with archive.open(entry) as member:
                    self._look_at(entry.filename.removesuffix(".npy"), member, entry.file_size)
        if MANIFEST in self.headers:
            self.manifest = json.loads(self.whole(MANIFEST).item())
            del self.headers[MANIFEST]

    def _look_at(self, key: str, member: IO[bytes], size: int) -> None:
        shape, fortran, dtype = HEADER_READERS[min(np.lib.format.read_magic(member)[0], 2)](member)
        if dtype.hasobject:
            self.unread[key] = "it is pickled, and unpickling can run code"
        elif dtype.kind not in "biufSU":
            self.unread[key] = "it holds neither numbers nor text"
        elif member.tell() + math.prod(shape) * dtype.itemsize != size:
            raise Damaged(f"{key!r} has {size:,} bytes, which is not {dtype} of shape {shape}")
        else:
            self.headers[key] = shape, TEXT if dtype.kind in "SU" else dtype
            self._layouts[key] = dtype, fortran, member.tell()

    def _file(self, key: str) -> IO[bytes]:
        if key not in self._unpacked:
            file = tempfile.TemporaryFile()  # noqa: SIM115
            with zipfile.ZipFile(self._path) as archive, archive.open(f"{key}.npy") as member:
                shutil.copyfileobj(member, file)
            file.flush()
            self._unpacked[key] = file
        return self._unpacked[key]

    def rows(self, key: str, start: int, stop: int) -> np.ndarray:
        shape = self.headers[key][0] or (1,)
        dtype, fortran, offset = self._layouts[key]
        if fortran:
            values = np.array(
                np.memmap(self._file(key), dtype, "r", offset, shape, "F")[start:stop], order="C"
            )
        else:
            values = np.empty((stop - start, *shape[1:]), dtype)
            self._file(key).seek(offset + start * math.prod(shape[1:]) * dtype.itemsize)
            self._file(key).readinto(values.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        return text_array(values) if dtype.kind in "SU" else values

    def close(self) -> None:
        while self._unpacked:
            self._unpacked.popitem()[1].close()


def write(plan: Plan, path: Path) -> None:
    small = plan_columns(plan) | (beside := constants(plan))
    small[MANIFEST] = np.array(json.dumps(plan.manifest(constants=list(beside))))
    with zipfile.ZipFile(path, "w") as archive, ExitStack() as cleanup:
        # A zip takes one member at a time, and an episode is read once, so the columns wait in files.
        waiting = {
            key: cleanup.enter_context(tempfile.TemporaryFile(dir=path.parent)) for key in plan.columns
        }
        dtypes = {key: _dtype(plan, column) for key, column in plan.columns.items()}
        for index in plan.indices():
            for key, column in plan.columns.items():
                for block in plan.blocks(index, column):
                    waiting[key].write(np.ascontiguousarray(block, dtypes[key]).data)
        for key, column in plan.columns.items():
            header = {"descr": dtypes[key].str, "fortran_order": False}
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(
                    member, header | {"shape": (sum(plan.lengths), *column.spec.shape)}
                )
                waiting[key].seek(0)
                shutil.copyfileobj(waiting[key], member)
            waiting[key].close()
        for key, values in small.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.save(member, text_array(values) if values.dtype == object else values, allow_pickle=False)


def _dtype(plan: Plan, column: Column) -> np.dtype:
    """Text is as wide as its longest item."""
    if column.spec.dtype != TEXT:
        return column.spec.dtype
    blocks = (block for index in range(len(plan.lengths)) for block in plan.blocks(index, column))
    return np.result_type(*{block.dtype for block in blocks})
