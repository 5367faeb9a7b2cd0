"""Writing a replay buffer as Zarr v2, which zarr 2 and 3 both open."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats.guards import read_json
from parl_agents.data.formats.images import is_camera
from parl_agents.data.formats.reading import MANIFEST, Reader
from parl_agents.data.formats.writing import Plan
from parl_agents.data.formats.zarr.arrays import Array, ArrayV2
from parl_agents.data.formats.zarr.store import Store
from parl_agents.data.source import TEXT, spec_of
from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.extras import require

CHUNK_BYTES = 1 << 20
TEXT_CHUNK_ROWS = 1024
GROWING_CHUNK_ROWS = 4096

Put = Callable[[str, bytes], object]


class ArrayWriter:
    """Takes rows in blocks of any size and stores every chunk, all zeros or not."""

    def __init__(self, put: Put, name: str, spec: ArraySpec, rows: int, size: int) -> None:
        numcodecs, text = require("numcodecs", "zarr"), spec.dtype == TEXT
        self._put, self._name = put, name
        self._left = rows  # rows still to come
        self._filled = 0  # rows in the current chunk
        self._stored = 0  # chunks written
        self._chunk = np.full((size, *spec.shape), "" if text else 0, object if text else spec.dtype)
        self._codecs = [numcodecs.VLenUTF8()] if text else []
        self._codecs.append(numcodecs.Blosc("lz4", 5))
        header = {
            "zarr_format": 2,
            "shape": (rows, *spec.shape),
            "chunks": self._chunk.shape,
            "dtype": self._chunk.dtype.str,
            "compressor": self._codecs[-1].get_config(),
            "filters": [{"id": "vlen-utf8"}] if text else None,
            "fill_value": None,
            "order": "C",
        }
        put(f"{name}/.zarray", _json(header))

    def continue_from(self, stored: Array, rows: int) -> None:
        """Start after `rows` that are stored already. Their last chunk is written again, with more in it."""
        self._stored, kept = divmod(rows, len(self._chunk))
        self._left -= rows - kept
        self.append(stored.rows(rows - kept, rows))

    def append(self, rows: np.ndarray) -> None:
        while len(rows):
            taken = min(len(rows), len(self._chunk) - self._filled)
            self._chunk[self._filled : self._filled + taken] = rows[:taken]
            rows = rows[taken:]
            self._filled += taken
            self._left -= taken
            if self._filled == len(self._chunk) or not self._left:
                data: Any = self._chunk
                for codec in self._codecs:
                    data = codec.encode(data)
                self._put(f"{self._name}/{self._stored}" + ".0" * (self._chunk.ndim - 1), data)
                self._filled, self._stored = 0, self._stored + 1


def write(plan: Plan, path: Path) -> None:
    def put_file(key: str, data: bytes) -> None:
        (path / key).parent.mkdir(parents=True, exist_ok=True)
        (path / key).write_bytes(data)

    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            _write_store(plan, archive.writestr)
    else:
        _write_store(plan, put_file)


def plan_columns(plan: Plan) -> None:
    plan.fill_joined_action("action")
    # Observations come last, so that one called "reward" does not take the reward's key.
    for name in sorted(plan.fields, key=lambda name: name.startswith("obs/")):
        default = "img" if is_camera(plan.fields[name]) else "state"
        # Diffusion Policy takes every member of data/ for an array, so names are flat.
        key = default if name == "obs" else name.removeprefix("obs/").replace("/", "_")
        plan.keep(plan.native.keys.get(name, f"_{key}" if key.startswith(".") else key), name)


def _write_store(plan: Plan, put: Put) -> None:
    def begin(name: str, spec: ArraySpec, rows: int) -> ArrayWriter:
        size = TEXT_CHUNK_ROWS if spec.dtype == TEXT else max(1, CHUNK_BYTES // step_bytes(spec))
        return ArrayWriter(put, name, spec, rows, min(size, GROWING_CHUNK_ROWS if plan.grows else rows))

    plan_columns(plan)
    _fill(
        plan,
        {key: begin(f"data/{key}", column.spec, sum(plan.lengths)) for key, column in plan.columns.items()},
    )
    meta = plan.episode_columns(["episode_ends"]) | {"episode_ends": np.cumsum(plan.lengths, dtype=np.int64)}
    for key, values in meta.items():
        begin(f"meta/{key}", spec_of(values.shape[1:], values.dtype), len(values)).append(values)
    put(".zattrs", _json(plan.native_attributes("") | {MANIFEST: plan.manifest(episode_columns=list(meta))}))
    inner = {f"data/{key[:at]}/" for key in plan.columns for at, letter in enumerate(key) if letter == "/"}
    for group in (*inner, "data/", "meta/", ""):
        put(f"{group}.zgroup", _json({"zarr_format": 2}))


def _fill(plan: Plan, arrays: dict[str, ArrayWriter]) -> None:
    for index in plan.indices():
        for key, column in plan.columns.items():
            for block in plan.blocks(index, column):
                arrays[key].append(block)


class Appender:
    """Appends in a safe order: the chunks, then the arrays' headers, and last the header of episode_ends."""

    def __init__(self, stored: Reader) -> None:
        self._path, self._steps, self._count = stored.path, sum(stored.lengths), stored.count

    def stage(self, plan: Plan, folder: Path) -> list[tuple[Path, str]]:
        moves: list[tuple[Path, str]] = []
        store = Store(self._path, walk=False)

        def put(key: str, data: bytes) -> None:
            moves.append((folder / str(len(moves)), key))
            moves[-1][0].write_bytes(data)

        def extend(name: str, rows: int, more: int) -> ArrayWriter:
            stored = ArrayV2(store, name, fill_missing=False)
            stored.shape = (rows, *stored.shape[1:])  # without what a stopped recording left
            writer = ArrayWriter(put, name, stored.spec, rows + more, stored.chunks[0])
            writer.continue_from(stored, rows)
            return writer

        if not (attributes := read_json(self._path / ".zattrs"))[MANIFEST].get("appended"):
            put(".zattrs", _json(attributes | {MANIFEST: attributes[MANIFEST] | {"appended": True}}))
        plan_columns(plan)
        (length,) = plan.lengths
        _fill(plan, {key: extend(f"data/{key}", self._steps, length) for key in plan.columns})
        extend("meta/episode_ends", self._count, 1).append(np.array([self._steps + length]))
        self._steps, self._count = self._steps + length, self._count + 1
        return sorted(moves, key=lambda move: move[1].endswith(".zarray"))


def _json(value: Any) -> bytes:
    return json.dumps(value, indent=2).encode()
