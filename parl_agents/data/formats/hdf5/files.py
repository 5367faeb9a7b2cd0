"""Opening what is in an HDF5 file, and nothing outside it.

h5py's low-level calls are used where there is one for each dataset: they cost a third as much.
"""

import json
import math
from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from parl_agents.data.formats.guards import Damaged, first_bytes
from parl_agents.data.formats.reading import MANIFEST
from parl_agents.extras import require


def is_hdf5(path: Path) -> bool:
    return path.is_file() and (
        first_bytes(path, 8) == b"\x89HDF\r\n\x1a\n" or path.suffix in (".hdf5", ".h5")
    )


def members(path: Path, name: str = "") -> list[str]:
    """The names in a group of the file; none if it has no such group."""
    with closing(Files()) as files:
        group = files.open(path, name) if not name or name in list(files.open(path)) else None
        return list(group) if isinstance(group, files.h5py.Group) else []


def manifest_in(attributes: Any) -> Any:
    return json.loads(attributes[MANIFEST]) if MANIFEST in attributes else None


class Files:
    """Opens objects in HDF5 files. The file that was last used stays open."""

    def __init__(self) -> None:
        self.h5py = require("h5py", "hdf5")
        self._file: tuple[Path, Any] | None = None

    def open(self, path: Path, name: str = "") -> Any:
        """The object at `name` in a file, reached through no link that could leave the file."""
        if self._file is None or self._file[0] != path:
            self.close()
            self._file = path, self.h5py.File(path, "r")
        if not name:
            return self._file[1]
        node = self._file[1].id
        for part in name.split("/"):
            self._check_link(name, node.links.get_info(part.encode()).type)
            node = self.h5py.h5o.open(node, part.encode())
        if isinstance(node, self.h5py.h5g.GroupID):
            return self.h5py.Group(node)
        return self.wrap(self.checked(node, name))

    def close(self) -> None:
        if self._file:
            self._file[1].close()
        self._file = None

    def datasets(self, group: Any) -> Iterator[tuple[str, Any]]:
        """Every dataset below a group, by its path from there."""
        links: list[tuple[bytes, int]] = []
        group.id.links.visit(lambda name, info: links.append((name, info.type)), info=True)
        for name, kind in links:
            self._check_link(name.decode(), kind)
            if isinstance(node := self.h5py.h5o.open(group.id, name), self.h5py.h5d.DatasetID):
                yield name.decode(), node

    def attributes(self, node: Any, ignored: Collection[str] = ()) -> dict[str, Any]:
        values = {key: node.attrs[key] for key in node.attrs if key not in ignored and key != MANIFEST}
        return {key: None if isinstance(value, self.h5py.Empty) else value for key, value in values.items()}

    def _check_link(self, name: str, kind: int) -> None:
        if kind != self.h5py.h5l.TYPE_HARD:
            raise Damaged(f"{name!r} is a link, which could lead outside the file; copy its data in")

    def checked(self, node: Any, name: str) -> Any:
        """Return the dataset, after checking that all of its values are stored in this file."""
        if node.get_offset() is None:
            layout = node.get_create_plist()
            if layout.get_external_count() or layout.get_layout() == self.h5py.h5d.VIRTUAL:
                raise Damaged(f"{name!r} takes its values from outside the file; copy them in")
            if layout.get_layout() == self.h5py.h5d.CHUNKED:
                grid = [-(-size // chunk) for size, chunk in zip(node.shape, layout.get_chunk(), strict=True)]
                complete = node.get_num_chunks() >= math.prod(grid)
            else:
                complete = node.get_storage_size() > 0 or 0 in node.shape
            if not complete:
                raise Damaged(f"part of {name!r} was never written, and would read as zeros")
        return node

    def wrap(self, node: Any) -> Any:
        return self.h5py.Dataset(node, readonly=True)
