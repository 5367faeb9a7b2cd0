"""The arrays of a Zarr store.

Version 2 chunks go straight through numcodecs. The zarr package would read a missing chunk as zeros, hand a
cut one to Blosc unchecked and unpickle on request, and its releases 2 and 3 differ in interface.
"""

import importlib
import itertools
import math
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats.guards import MAX_PIECE_BYTES, Damaged, blame, limit, stored_spec
from parl_agents.data.formats.reading import text_array
from parl_agents.data.formats.zarr.store import Store
from parl_agents.data.source import TEXT
from parl_agents.data.specs import step_bytes
from parl_agents.errors import InputError
from parl_agents.extras import require

WINDOW_BYTES = 128 << 20
# The allowed codecs, which only turn bytes into numbers or text. Pickle could run code.
CODECS = {
    *("blosc", "zstd", "lz4", "zlib", "gzip", "bz2", "lzma", "shuffle", "delta", "quantize", "bitround"),
    *("fixedscaleoffset", "astype", "packbits", "crc32", "crc32c", "adler32", "fletcher32", "vlen-utf8"),
    *("bytes", "transpose", "sharding_indexed"),
}
STREAMS: dict[str, Callable[[], Any]] = {
    "zlib": zlib.decompressobj,
    "gzip": lambda: zlib.decompressobj(zlib.MAX_WBITS | 16),
    "bz2": lambda: importlib.import_module("bz2").BZ2Decompressor(),  # some Pythons are built without these
    "lzma": lambda: importlib.import_module("lzma").LZMADecompressor(),
}


class Array:
    """Rows of one array. The chunks last decoded are kept, since they cross episode ends."""

    shape: tuple[int, ...]
    chunks: tuple[int, ...]
    dtype: np.dtype

    def __init__(self, store: Store, name: str, fill_missing: bool) -> None:
        self.store, self.name = store, name
        self._window: tuple[int, np.ndarray] | None = None
        self.spec = stored_spec(self.shape[1:], self.dtype)
        size = limit(math.prod(self.chunks) * self.dtype.itemsize, MAX_PIECE_BYTES, "a chunk's size in bytes")
        # A filter may widen the items, and text has no fixed size.
        self._most_bytes = MAX_PIECE_BYTES if self.spec.dtype == TEXT else min(8 * size + 64, MAX_PIECE_BYTES)
        if len(self.chunks) != len(self.shape) or min(self.chunks, default=1) < 1:
            raise Damaged(f"chunks of {self.chunks} do not fit the shape {self.shape}")
        self._fill_missing = fill_missing

    def chunk_key(self, position: tuple[int, ...]) -> str:
        raise NotImplementedError

    def decode(self, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError

    def scalar(self) -> Any:
        raise NotImplementedError

    def positions(self, start: int, stop: int) -> Iterator[tuple[int, ...]]:
        """The grid positions of the chunks that hold these rows."""
        across = [
            math.ceil(size / chunk) for size, chunk in zip(self.shape[1:], self.chunks[1:], strict=True)
        ]
        limit(math.prod(across), 1 << 20, f"the number of chunks in one row of {self.name}")
        for row in range(start // self.chunks[0], -(-stop // self.chunks[0])):
            yield from itertools.product([row], *map(range, across))

    def check_complete(self) -> None:
        """Raise if a chunk is missing. On a server, that is found only when the chunk is read."""
        if self.store.is_listed and not self._fill_missing:
            for position in self.positions(0, self.shape[0]):
                if (key := self.chunk_key(position)) not in self.store.keys:
                    raise self._missing(key)

    def stored_chunk(self, key: str) -> bytes | None:
        """None stands for a chunk of the fill value."""
        if (data := self.store.find(key)) is None and not self._fill_missing:
            raise self._missing(key)
        return data

    def _missing(self, key: str) -> InputError:
        return InputError(
            f"the chunk {self.store.path / key} is missing; copy or download it again. If the writer "
            "left out chunks of only the fill value, as zarr 3 does, pass --fill-missing-chunks"
        )

    def rows(self, start: int, stop: int) -> np.ndarray:
        size = max(1, min(self.chunks[0], WINDOW_BYTES // max(1, step_bytes(self.spec))))
        text = self.spec.dtype == TEXT
        values = np.empty((stop - start, *self.spec.shape), object if text else self.spec.dtype)
        for first in range(start - start % size, stop, size):
            if self._window is None or self._window[0] != first:
                self._window = None  # free it before the next is decoded
                self._window = first, self.decode(first, min(first + size, self.shape[0]))
            low, high = max(start, first), min(stop, first + size)
            values[low - start : high - start] = self._window[1][low - first : high - first]
        return text_array(values) if text else values

    def check_codecs(self, names: list[str]) -> None:
        for name in names:
            if name.removeprefix("numcodecs.") not in CODECS:
                why = "unpickling can run code" if "pickle" in name else "it is not one of numcodecs' own"
                raise Damaged(f"the codec {name!r} is refused, as {why}; store the array with Blosc")

    def check_frame(self, codec: str, data: bytes) -> None:
        """Compare the sizes in a compressed chunk's header with the real ones; decoders trust them."""
        if codec == "blosc":
            size, _, compressed = struct.unpack_from("<III", data, 4)
            if compressed != len(data):
                raise Damaged(f"the chunk has {len(data):,} bytes of {compressed:,}; copy it again")
        elif codec == "lz4":
            (size,) = struct.unpack_from("<I", data)
        elif codec == "zstd":
            single, width = data[4] >> 5 & 1, data[4] >> 6
            at = 6 - single + (0, 1, 2, 4)[data[4] & 3]
            size = int.from_bytes(data[at : at + (single, 2, 4, 8)[width]], "little")
        else:
            return
        limit(size, self._most_bytes, "the chunk's size in bytes")

    def inflate(self, codec: str, data: bytes) -> bytes:
        """Decompress a stream that does not say its size, stopping where a chunk would end."""
        stream = STREAMS[codec]()
        inflated = stream.decompress(data, self._most_bytes)
        if not stream.eof:
            raise Damaged("the chunk is cut short, or larger than its shape allows")
        return inflated


class ArrayV2(Array):
    def __init__(self, store: Store, name: str, fill_missing: bool) -> None:
        header = store.json(f"{name}/.zarray")
        self.shape, self.chunks = tuple(header["shape"]), tuple(header["chunks"])
        if not isinstance(header["dtype"], str) or np.dtype(header["dtype"]).kind not in "biufOSU":
            raise Damaged(f"the dtype {header['dtype']} is neither numbers nor text")
        self.dtype, self._order, self._fill = np.dtype(header["dtype"]), header["order"], header["fill_value"]
        self._separator = "/" if header.get("dimension_separator") == "/" else "."
        configs = [config for config in [header["compressor"], *(header["filters"] or [])[::-1]] if config]
        self.check_codecs([config["id"] for config in configs])
        if self.dtype.kind == "O" and [config["id"] for config in configs[-1:]] != ["vlen-utf8"]:
            raise Damaged("an array of objects can only be read as vlen-utf8 text")
        self._codecs = [require("numcodecs", "zarr").get_codec(config) for config in configs]
        super().__init__(store, name, fill_missing)

    def chunk_key(self, position: tuple[int, ...]) -> str:
        return f"{self.name}/{self._separator.join(map(str, position)) or 0}"

    def chunk(self, position: tuple[int, ...]) -> np.ndarray:
        key = self.chunk_key(position)
        with blame(self.store.path / key):
            data: Any = self.stored_chunk(key)
            if data is None:
                fill = "" if self.spec.dtype == TEXT else self._fill or 0
                return np.full(self.chunks, fill, self.dtype)
            for codec in self._codecs:
                self.check_frame(codec.codec_id, data)
                is_text = codec.codec_id == "vlen-utf8"
                if is_text and struct.unpack_from("<I", data)[0] != math.prod(self.chunks):
                    raise Damaged("the chunk holds the wrong number of texts")
                data = self.inflate(codec.codec_id, data) if codec.codec_id in STREAMS else codec.decode(data)
            values = data if self.dtype.kind == "O" else np.frombuffer(data, self.dtype)
            return values.reshape(self.chunks, order=self._order)

    def decode(self, start: int, stop: int) -> np.ndarray:
        if (
            self.chunks[1:] == self.shape[1:]
            and start % self.chunks[0] == 0
            and stop - start == self.chunks[0]
        ):
            return self.chunk(next(self.positions(start, stop)))
        values = np.empty((stop - start, *self.shape[1:]), self.dtype)
        for position in self.positions(start, stop):
            corner = [place * size for place, size in zip(position, self.chunks, strict=True)]
            chunk = self.chunk(position)[max(start - corner[0], 0) :]
            corner[0] = max(corner[0] - start, 0)
            target = values[tuple(slice(at, at + size) for at, size in zip(corner, chunk.shape, strict=True))]
            target[...] = chunk[tuple(map(slice, target.shape))]
        return values

    def scalar(self) -> Any:
        return self.chunk(())[()]


class ArrayV3(Array):
    def __init__(self, store: Store, name: str, fill_missing: bool) -> None:
        zarr = require("zarr", "zarr")
        if int(zarr.__version__.partition(".")[0]) < 3:
            raise InputError(
                f"{store.path} is a Zarr v3 store, which zarr {zarr.__version__} cannot read; "
                "use Python 3.11 or later with zarr 3, or rewrite the store with zarr_format=2"
            )
        codecs = store.json(f"{name}/zarr.json")["codecs"]
        self._outermost = codecs[-1]["name"].removeprefix("numcodecs.")
        while codecs:
            self.check_codecs([codec["name"] for codec in codecs])
            codecs = [inner for codec in codecs for inner in codec.get("configuration", {}).get("codecs", [])]
        self._fetched: dict[str, Any] | None = None
        if isinstance(store.path, Path):
            source = store.path if store.path.is_dir() else zarr.storage.ZipStore(store.path, mode="r")
        else:  # zarr gets the chunks from memory, so that each is fetched and checked here, once
            self._wrap = zarr.core.buffer.default_buffer_prototype().buffer.from_bytes
            self._header = {f"{store.prefix}{name}/zarr.json": self._wrap(store.get(f"{name}/zarr.json"))}
            source = zarr.storage.MemoryStore(fetched := dict(self._header), read_only=True)
            self._fetched = fetched
        self._array = zarr.open_array(source, path=store.prefix + name, mode="r", zarr_format=3)
        self.shape, self.dtype = self._array.shape, self._array.dtype
        self.chunks = self._array.shards or self._array.chunks
        if self.dtype.kind not in "biufSUT":
            raise Damaged(f"the dtype {self.dtype} is neither numbers nor text")
        super().__init__(store, name, fill_missing)

    def chunk_key(self, position: tuple[int, ...]) -> str:
        return f"{self.name}/{self._array.metadata.encode_chunk_key(position)}"

    def decode(self, start: int, stop: int) -> np.ndarray:
        keys = list(map(self.chunk_key, self.positions(start, stop)))
        self._prepare(keys)
        with blame(self.store.path / (keys[0] if len(keys) == 1 else self.name)):
            return self._array[start:stop]

    def _prepare(self, keys: list[str]) -> None:
        is_sharded = self._outermost == "sharding_indexed"
        if self._fetched is not None:
            self._fetched.clear()
            self._fetched.update(self._header)
        for key in keys if self._fetched is not None or not is_sharded else []:
            with blame(self.store.path / key):
                if (data := self.stored_chunk(key)) is None:
                    continue
                if self._outermost in STREAMS:
                    self.inflate(self._outermost, data)  # only to check it
                else:
                    self.check_frame(self._outermost, data)
                if self._fetched is not None:
                    self._fetched[self.store.prefix + key] = self._wrap(data)

    def scalar(self) -> Any:
        self._fill_missing = True  # zarr 3 stores no chunk for a zero
        self._prepare([self.chunk_key(())])
        return self._array[()]
