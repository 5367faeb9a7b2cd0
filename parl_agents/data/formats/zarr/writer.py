"""Writing a replay buffer as Zarr v2, which zarr 2 and 3 both open."""

import json
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats.images import is_camera
from parl_agents.data.formats.reading import MANIFEST
from parl_agents.data.formats.writing import Plan
from parl_agents.data.source import TEXT, spec_of
from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.extras import require

CHUNK_BYTES = 1 << 20
TEXT_CHUNK_ROWS = 1024

Put = Callable[[str, bytes], object]


class ArrayWriter:
    """Takes rows in blocks of any size and stores every chunk, all zeros or not."""

    def __init__(self, put: Put, name: str, spec: ArraySpec, rows: int) -> None:
        numcodecs, text = require("numcodecs", "zarr"), spec.dtype == TEXT
        size = min(rows, TEXT_CHUNK_ROWS if text else max(1, CHUNK_BYTES // step_bytes(spec)))
        self._put, self._name, self._left, self._filled, self._stored = put, name, rows, 0, 0
        self._chunk = np.full((size, *spec.shape), "" if text else 0, object if text else spec.dtype)
        self._codecs = [numcodecs.VLenUTF8()] * text + [numcodecs.Blosc("lz4", 5)]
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

    def append(self, rows: np.ndarray) -> None:
        while len(rows):
            taken = min(len(rows), len(self._chunk) - self._filled)
            self._chunk[self._filled : self._filled + taken], rows = rows[:taken], rows[taken:]
            self._filled, self._left = self._filled + taken, self._left - taken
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


def _write_store(plan: Plan, put: Put) -> None:
    plan.fill_joined_action("action")
    # Observations come last, so that one called "reward" does not take the reward's key.
    for name in sorted(plan.fields, key=lambda name: name.startswith("obs/")):
        default = "img" if is_camera(plan.fields[name]) else "state"
        # Diffusion Policy takes every member of data/ for an array, so names are flat.
        key = default if name == "obs" else name.removeprefix("obs/").replace("/", "_")
        plan.keep(plan.native.keys.get(name, f"_{key}" if key.startswith(".") else key), name)
    steps = sum(plan.lengths)
    arrays = {
        key: ArrayWriter(put, f"data/{key}", column.spec, steps) for key, column in plan.columns.items()
    }
    for index in plan.indices():
        for key, column in plan.columns.items():
            for block in plan.blocks(index, column):
                arrays[key].append(block)
    meta = plan.episode_columns(["episode_ends"]) | {"episode_ends": np.cumsum(plan.lengths, dtype=np.int64)}
    for key, values in meta.items():
        ArrayWriter(put, f"meta/{key}", spec_of(values.shape[1:], values.dtype), len(values)).append(values)
    put(".zattrs", _json(plan.native_attributes("") | {MANIFEST: plan.manifest(episode_columns=list(meta))}))
    inner = {f"data/{key[:at]}/" for key in plan.columns for at, letter in enumerate(key) if letter == "/"}
    for group in (*inner, "data/", "meta/", ""):
        put(f"{group}.zgroup", _json({"zarr_format": 2}))


def _json(value: Any) -> bytes:
    return json.dumps(value, indent=2).encode()
