"""Writing an HDF5 file."""

import io
import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats.reading import IRREGULAR, MANIFEST
from parl_agents.data.formats.writing import Plan, regular
from parl_agents.data.source import TEXT
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError
from parl_agents.extras import require


class _Sink(io.FileIO):
    """Hides a failed write from the HDF5 library, which would crash the process when it closes the file."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = error
            return 0


class Output:
    def __init__(self, path: Path) -> None:
        self._h5py, self._sink = require("h5py", "hdf5"), _Sink(path, "w+")
        self.file = self._h5py.File(self._sink, "w")

    def __enter__(self) -> "Output":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.file.close()
        finally:
            self._sink.close()
            self._check()

    def _check(self) -> None:
        if self._sink.failure:
            raise self._sink.failure

    def create(self, group: Any, key: str, spec: ArraySpec, rows: int) -> Any:
        dtype = self._h5py.string_dtype() if spec.dtype == TEXT else spec.dtype
        return group.create_dataset(key, (rows, *spec.shape), dtype)

    def fill(self, dataset: Any, blocks: Iterable[np.ndarray], row: int = 0) -> None:
        for block in blocks:
            text = block.dtype.kind in "OU"
            if text and any("\0" in item for item in block.flat):
                key = dataset.name.rpartition("/")[2]
                raise InputError(f"HDF5 cannot hold the NUL character in {key!r}; choose another format")
            dataset[row : row + len(block)] = block.astype(object) if text else block
            row += len(block)
            self._check()

    def write_episode(self, plan: Plan, index: int, group: Any, reserved: Collection[str]) -> None:
        """Write a dataset for each column, and the episode's metadata as attributes not in `reserved`."""
        for key, column in plan.columns.items():
            dataset = self.create(group, key, column.spec, plan.lengths[index] + bool(column.tail))
            self.fill(dataset, plan.blocks(index, column))
        rest = self.restore_arrays(plan, group, plan.episode_metadata(index))
        if rest := self.set_attributes(group, rest, reserved):
            group.attrs[IRREGULAR] = json.dumps(rest)

    def restore_arrays(self, plan: Plan, group: Any, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """Write as a dataset the metadata that was one, such as an initial state. Returns the rest."""
        arrays = {
            key: dtype for key, dtype in plan.native.arrays.items() if key in metadata and key not in group
        }
        for key, dtype in arrays.items():
            group.create_dataset(key, data=np.array(metadata[key], dtype))
        return {key: value for key, value in metadata.items() if key not in arrays}

    def set_attributes(
        self, node: Any, metadata: Mapping[str, Any], reserved: Collection[str] = ()
    ) -> dict[str, Any]:
        """Write metadata as attributes, and return the entries that no attribute can hold."""
        rest = {}
        for key, value in metadata.items():
            column = regular([value]) if key and key.isprintable() else None
            if column is None or key in (*reserved, IRREGULAR, MANIFEST):
                rest[key] = value
            else:
                node.attrs[key] = column[0]
        return rest
