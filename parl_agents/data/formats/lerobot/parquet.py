"""Parquet columns to and from arrays."""

import bisect
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats.reading import (
    MAX_EPISODE_STEPS,
    MAX_METADATA_BYTES,
    MAX_PIECE_BYTES,
    Damaged,
    blame,
    limit,
    text_array,
)
from parl_agents.data.source import TEXT
from parl_agents.extras import require

BATCH_BYTES = 16 << 20


def _open(path: Path) -> Any:
    parquet = require("pyarrow.parquet", "lerobot")
    file = parquet.ParquetFile(path, page_checksum_verification=True, buffer_size=1 << 20, pre_buffer=False)
    limit(file.metadata.num_rows, MAX_EPISODE_STEPS, "the number of rows")
    return file


def read_records(path: Path, wanted: Callable[[str], bool] = bool) -> list[dict[str, Any]]:
    """The rows of a small table."""
    with blame(path), _open(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limit(sum(group.total_byte_size for group in groups), 8 * MAX_METADATA_BYTES, "the size in bytes")
        return file.read(list(filter(wanted, file.schema_arrow.names)), use_threads=False).to_pylist()


class Table:
    """One data file. Each column is read forward in batches, and the batch last read is kept."""

    def __init__(self, path: Path) -> None:
        self.path, self._file = path, _open(path)
        self.schema = self._file.schema_arrow
        self._groups = [self._file.metadata.row_group(group) for group in range(self._file.num_row_groups)]
        self._starts = [0, *itertools.accumulate(group.num_rows for group in self._groups)]
        for group in self._groups:
            limit(group.total_byte_size, 4 * MAX_PIECE_BYTES, "the size in bytes of a row group")
        self._cursors: dict[str, tuple[int, Any, Iterator[Any]]] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def pieces(self, key: str, start: int, stop: int, row_bytes: int) -> Iterator[Any]:
        """Arrow arrays that together hold these rows of a column."""
        if key not in self.schema.names:
            raise Damaged(f"it lacks the column {key!r}")
        while start < stop:
            group = bisect.bisect_right(self._starts, start) - 1
            first, batch, batches = self._cursors.pop(key, (-1, (), iter(())))
            if not self._starts[group] <= first <= start:
                size = max(1, BATCH_BYTES // row_bytes)
                first, batch = self._starts[group], ()
                batches = self._file.iter_batches(size, [group], [key], use_threads=False)
            while first + len(batch) <= start:
                first, following = first + len(batch), next(batches, None)
                if following is None:
                    raise Damaged(f"the column {key!r} ends early")
                batch = following.column(key)
            self._cursors[key] = first, batch, batches
            piece = batch.slice(start - first, min(stop, first + len(batch)) - start)
            start += len(piece)
            yield piece

    def close(self) -> None:
        self._cursors.clear()
        self._file.close()


def leaf_dtype(arrow_type: Any) -> np.dtype | None:
    """The dtype of the numbers or text inside a column of nested lists; None if it holds anything else."""
    types = require("pyarrow", "lerobot").types
    arrow_type = getattr(arrow_type, "storage_type", arrow_type)
    if hasattr(arrow_type, "value_type"):
        return leaf_dtype(arrow_type.value_type)
    if types.is_string(arrow_type) or types.is_large_string(arrow_type):
        return TEXT
    if types.is_floating(arrow_type):
        return np.dtype(f"float{arrow_type.bit_width}")
    return np.dtype(str(arrow_type)) if types.is_integer(arrow_type) or types.is_boolean(arrow_type) else None


def to_numpy(array: Any, key: str, shape: tuple[int, ...]) -> np.ndarray:
    rows, found = len(array), []
    while True:
        array = getattr(array, "storage", array)
        if array.null_count:
            raise Damaged(f"the column {key!r} has missing values")
        if hasattr(array.type, "list_size"):
            size = array.type.list_size
            array = array.values.slice(array.offset * size, len(array) * size)
        elif hasattr(array, "offsets"):
            offsets = array.offsets.to_numpy()
            size = int(offsets[1] - offsets[0])
            if (np.diff(offsets) != size).any():
                raise Damaged(f"the rows of {key!r} differ in length")
            array = array.values.slice(int(offsets[0]), len(array) * size)
        else:
            break
        found.append(size)
    if [size for size in found if size != 1] != [size for size in shape if size != 1]:
        raise Damaged(f"a step of {key!r} has shape {tuple(found)}, but info.json says {shape}")
    values = text_array(array.to_pylist()) if leaf_dtype(array.type) == TEXT else array.to_numpy(False)
    return values.reshape(rows, *shape)


def to_arrow(values: np.ndarray) -> Any:
    """A column as Hugging Face datasets stores it: one fixed-size list, or plain lists for more axes."""
    arrow = require("pyarrow", "lerobot")
    flat = values.ravel()
    array = arrow.array(flat.tolist(), arrow.string()) if flat.dtype.kind in "OU" else arrow.array(flat)
    if values.ndim == 2:
        return arrow.FixedSizeListArray.from_arrays(array, values.shape[1])
    for size in reversed(values.shape[1:]):
        array = arrow.ListArray.from_arrays(np.arange(0, len(array) + 1, size, dtype=np.int32), array)
    return array
