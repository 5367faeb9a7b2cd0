"""Reading Parquet files a piece at a time, and making their columns."""

import bisect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from parl_agents.data.formats.arrow import to_numpy
from parl_agents.data.formats.guards import (
    MAX_EPISODE_STEPS,
    MAX_METADATA_BYTES,
    MAX_PIECE_BYTES,
    Damaged,
    blame,
    limit,
)
from parl_agents.data.formats.url import Location, Url
from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.extras import require

BATCH_BYTES = 16 << 20


def _open(path: Location) -> Any:
    parquet = require("pyarrow.parquet", "lerobot")
    source = path.open(buffering=0) if isinstance(path, Url) else path
    file = parquet.ParquetFile(source, page_checksum_verification=True, buffer_size=1 << 20, pre_buffer=False)
    limit(file.metadata.num_rows, MAX_EPISODE_STEPS, "the number of rows")
    return file


def read_whole(path: Location, wanted: Callable[[str], bool] = bool) -> Any:
    """Some columns of a small table."""
    with blame(path), _open(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        limit(sum(group.total_byte_size for group in groups), 8 * MAX_METADATA_BYTES, "the size in bytes")
        return file.read(list(filter(wanted, file.schema_arrow.names)), use_threads=False)


def footer_bytes(path: Location) -> int:
    with path.open("rb", buffering=0) as file:
        file.seek(-8, 2)
        return int.from_bytes(file.read(4), "little")


class ParquetTable:
    """One data file. Each column is read forward in batches, and the batch last read is kept."""

    def __init__(self, path: Location) -> None:
        self.path, self._file = path, _open(path)
        self.schema = self._file.schema_arrow
        schema = self._file.metadata.schema
        column = next((at for at in range(len(schema)) if schema.column(at).path == "episode_index"), None)
        self._starts, bounds = [0], []
        for group in map(self._file.metadata.row_group, range(self._file.num_row_groups)):
            limit(group.total_byte_size, 4 * MAX_PIECE_BYTES, "the size in bytes of a row group")
            self._starts.append(self._starts[-1] + group.num_rows)
            known = None if column is None else group.column(column).statistics
            bounds.append((known.min, known.max) if known and known.has_min_max else (-np.inf, np.inf))
        # The footer says which episodes each row group may hold, so the others are not read to find one.
        self._lowest, self._highest = np.array(bounds, float).reshape(-1, 2).T.copy()
        self._cursors: dict[str, tuple[int, Any, Iterator[Any]]] = {}
        self._runs: dict[int, dict[int, range]] = {}
        self._last: tuple[int, range] | None = None

    def episodes(self) -> set[int]:
        return {number for group in range(len(self._lowest)) for number in self._runs_in(group)}

    def rows_of(self, episode: int) -> range:
        """Empty if the episode is not here."""
        if self._last is None or self._last[0] != episode:
            groups = np.flatnonzero((self._lowest <= episode) & (episode <= self._highest)).tolist()
            runs = [run for group in groups if (run := self._runs_in(group).get(episode))] or [range(0)]
            if any(one.stop != other.start for one, other in itertools.pairwise(runs)):
                raise Damaged("the rows of an episode are not together")
            self._last = episode, range(runs[0].start, runs[-1].stop)
        return self._last[1]

    def _runs_in(self, group: int) -> dict[int, range]:
        first, last = self._starts[group : group + 2]
        if first == last or self._lowest[group] == self._highest[group]:
            return {int(self._lowest[group]): range(first, last)} if first < last else {}
        if group not in self._runs:
            numbers = self.column("episode_index", first, last, ArraySpec((), np.int64))
            starts = np.flatnonzero(np.diff(numbers, prepend=numbers[0] - 1))
            edges = itertools.pairwise([*(first + starts).tolist(), last])
            runs = {int(numbers[start - first]): range(start, stop) for start, stop in edges}
            if len(runs) < len(starts):
                raise Damaged("the rows of an episode are not together")
            self._runs[group] = runs
        return self._runs[group]

    def column(self, key: str, start: int, stop: int, spec: ArraySpec) -> np.ndarray:
        pieces = self.pieces(key, start, stop, step_bytes(spec))
        return np.concatenate([to_numpy(piece, key, spec.shape) for piece in pieces])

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
