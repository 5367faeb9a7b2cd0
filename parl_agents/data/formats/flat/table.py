"""The columns of a file, whatever holds them."""

from typing import Any, NamedTuple

import numpy as np

from parl_agents.data.formats.guards import MAX_METADATA_BYTES, limit
from parl_agents.data.formats.reading import Header


class BadCell(NamedTuple):
    """A cell that is not a number, in a column that seems meant to hold numbers."""

    reason: str
    mixed: bool  # whether some of its cells are numbers


class Table:
    """The columns of a flat file. `headers` has the whole shape and the dtype of each."""

    spread = False  # whether a vector has a column for each element, as in CSV

    def __init__(self) -> None:
        self.headers: dict[str, Header] = {}
        self.unread: dict[str, str] = {}  # the reason for each column that cannot be a field
        self.bad_cells: dict[str, BadCell] = {}
        self.remarks: dict[str, str] = {}  # for the notes, if the column is used
        self.attributes: dict[str, Any] = {}
        self.manifest: Any = None

    def rows(self, key: str, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError

    def whole(self, key: str) -> np.ndarray:
        """Read all of a small column, or of a scalar."""
        shape, dtype = self.headers[key]
        limit(int(np.prod(shape)) * dtype.itemsize, 4 * MAX_METADATA_BYTES, f"the size in bytes of {key!r}")
        return self.rows(key, 0, (*shape, 1)[0]).reshape(shape)

    def stored_dtype(self, key: str) -> np.dtype:
        return self.headers[key][1]

    def row_name(self, row: int) -> str:
        return f"row {row:,}"

    def close(self) -> None:
        """Close any open files."""


class Unstacked(Table):
    """Arrays of [episode, step, ...] as arrays of [step, ...]."""

    def __init__(self, table: Table, episodes: int, length: int) -> None:
        super().__init__()
        self._table, self.headers, self.attributes = table, dict(table.headers), table.attributes
        self._sizes = {}
        for key, (shape, dtype) in table.headers.items():
            if shape[:2] in ((episodes, length), (episodes, length + 1)):
                self.headers[key], self._sizes[key] = ((episodes * shape[1], *shape[2:]), dtype), shape[1]

    def rows(self, key: str, start: int, stop: int) -> np.ndarray:
        if key not in self._sizes:
            return self._table.rows(key, start, stop)
        size = self._sizes[key]
        values = self._table.rows(key, start // size, -(-stop // size))
        return values.reshape(-1, *values.shape[2:])[start % size :][: stop - start]

    def stored_dtype(self, key: str) -> np.dtype:
        return self._table.stored_dtype(key)

    def close(self) -> None:
        self._table.close()
