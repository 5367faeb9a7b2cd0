"""Reading Minari's Arrow and Parquet storages: a folder per episode, with a row per step and a final one."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats import images
from parl_agents.data.formats.arrow import leaf_dtype, to_numpy
from parl_agents.data.formats.guards import Damaged, blame, inside, limit, read_json, stored_spec
from parl_agents.data.formats.minari.meta import EPISODE_DERIVED, Description, usual_name
from parl_agents.data.formats.reading import NEXT, Reader, ReadOptions, numbered
from parl_agents.data.source import MAX_READ_BYTES, within
from parl_agents.data.specs import ArraySpec
from parl_agents.extras import require


class ArrowReader(Reader):
    def __init__(self, path: Path, described: Description, options: ReadOptions) -> None:
        super().__init__("minari", path, options)
        self._arrow, self._described = require("pyarrow", "arrow"), described
        self._current: tuple[int, dict[str, tuple[Any, Any]]] | None = None
        self.metadata = described.metadata
        self._folders = numbered(os.listdir(described.folder), r"(\d+)")
        described.compare("total_episodes", len(self._folders))
        self.set_lengths([self._entries(index)["total_steps"] for index in range(len(self._folders))])
        described.compare("total_steps", sum(self.lengths))
        stored = {}
        with blame(self.file(0)):
            for key, (field, array) in self._columns(0).items():
                if spec := self._spec(key, field, array):
                    stored[key] = spec
                else:
                    self.skip(key, f"it holds {field.type}, which is neither numbers nor text")
        names = {key: usual_name(key) for key in stored}
        for key in [key for key in stored if within(key, "observations") or within(key, "infos")]:
            stored[key + NEXT], names[key + NEXT] = stored[key], f"next_{names[key]}"
        self.declare(stored, names, None)

    def _entries(self, index: int) -> dict[str, Any]:
        return read_json(inside(self._described.folder, f"{self._folders[index]}/metadata.json"))

    def file(self, index: int) -> Path:
        return self._described.folder / self._folders[index] / f"part-0.{self._described.storage}"

    def _columns(self, index: int) -> dict[str, tuple[Any, Any]]:
        if self._current is None or self._current[0] != index:
            self._current = None
            path = inside(self._described.folder, f"{self._folders[index]}/{self.file(index).name}")
            limit(path.stat().st_size, MAX_READ_BYTES, "the size in bytes")
            if self._described.storage == "arrow":
                table = self._arrow.ipc.open_file(self._arrow.py_buffer(path.read_bytes())).read_all()
            else:
                with require("pyarrow.parquet", "arrow").ParquetFile(path) as file:
                    table = file.read()
            table.validate(full=True)
            if len(table) != self.lengths[index] + 1:
                raise Damaged(f"it has {len(table)} rows for {self.lengths[index]} steps and a final one")
            found = [
                leaf
                for field in table.schema
                for leaf in self._leaves(field.name, field, table[field.name].combine_chunks())
            ]
            self._current = index, {key: (field, array) for key, field, array in found}
        return self._current[1]

    def _leaves(self, key: str, field: Any, array: Any) -> Iterator[tuple[str, Any, Any]]:
        if not self._arrow.types.is_struct(field.type):
            yield key, field, array
            return
        for member, values in zip(field.type, array.flatten(), strict=True):
            place = f"{key}/_index_{member.name}"  # as the spaces call a tuple's member
            is_place = any(within(other, place) for other in self._described.shapes)
            yield from self._leaves(place if is_place else f"{key}/{member.name}", member, values)

    def _is_encoded(self, array: Any) -> bool:
        return self._arrow.types.is_binary(array.type) or self._arrow.types.is_large_binary(array.type)

    def _spec(self, key: str, field: Any, array: Any) -> ArraySpec | None:
        shape = self._described.shapes.get(key)
        if self._is_encoded(array):
            return stored_spec(shape, np.uint8) if shape else None
        if (dtype := leaf_dtype(field.type)) is None:
            return None
        if shape is None:
            listed = (field.metadata or {}).get(b"shape", b"").decode()
            shape = tuple(int(size) for size in listed.split(",") if size)
            shape = shape or ((array.type.list_size,) if getattr(array.type, "list_size", 1) > 1 else ())
        return stored_spec(shape, dtype)

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        columns, name, spec = self._columns(index), key.removesuffix(NEXT), self.stored[key]
        if name not in columns:
            raise Damaged(f"it lacks {name!r}, which the first episode has; leave that out with --fields")
        rows = columns[name][1].slice(start + key.endswith(NEXT), stop - start)
        if self._is_encoded(rows):
            return images.decode_all(rows.to_pylist(), len(rows), spec)
        return np.array(to_numpy(rows, name, (math.prod(spec.shape),))).reshape(len(rows), *spec.shape)

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        return {key: value for key, value in self._entries(index).items() if key not in EPISODE_DERIVED}

    def close(self) -> None:
        self._current = None
