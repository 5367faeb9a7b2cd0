"""Episodes that arrive a step at a time, and wait in a temporary file to be written."""

import bisect
import json
import tempfile
import threading
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from parl_agents.data.source import TEXT, Source, spec_of
from parl_agents.data.specs import ArraySpec

BLOCK_BYTES = 128 << 10
MAX_PENDING = 32  # writes


class Block(NamedTuple):
    first: int
    rows: int
    places: dict[str, tuple[int, int, np.dtype]]  # each field's offset, size and dtype


class EpisodeWriter:
    """Adds the steps of one episode to a cache. It holds at most one small block of them in memory."""

    def __init__(self, cache: "EpisodeCache") -> None:
        self._cache, self.steps = cache, 0
        self._blocks: list[Block] = []
        self._waiting: dict[str, bytearray] = {}
        self._dtypes: dict[str, np.dtype] = {}

    @property
    def _stored(self) -> int:
        """The number of steps that have been handed to the cache."""
        return self._blocks[-1].first + self._blocks[-1].rows if self._blocks else 0

    def add(self, step: Mapping[str, Any]) -> None:
        """Copy one step of arrays or NumPy scalars. If this raises, the episode is left unchanged."""
        dtypes = {name: TEXT if value.dtype.kind == "U" else value.dtype for name, value in step.items()}
        if dtypes != self._dtypes or sum(map(len, self._waiting.values())) >= BLOCK_BYTES:
            self._flush()
        if dtypes != self._dtypes:
            self._cache.admit(step)
            self._dtypes, self._waiting = dtypes, {name: bytearray() for name in step}
        sizes = {name: len(data) for name, data in self._waiting.items()}
        steps, blocks = self.steps, len(self._blocks)
        try:
            if sum(value.nbytes for value in step.values()) >= BLOCK_BYTES and steps == self._stored:
                # A large step, such as one with images, is a block of its own.
                self._store({name: _as_bytes(value) for name, value in step.items()}, 1)
            else:
                for name, value in step.items():
                    self._waiting[name] += _as_bytes(value)
            self.steps += 1
        except BaseException:  # Ctrl-C can come between any two fields
            self.steps = steps
            del self._blocks[blocks:]
            for name, size in sizes.items():
                del self._waiting[name][size:]
            raise

    def keep(self) -> None:
        """Finish the episode, and append it to the cache's episodes."""
        self._flush()
        self._cache.episodes.append(self._blocks)

    def _flush(self) -> None:
        if rows := self.steps - self._stored:
            self._store({name: bytes(data) for name, data in self._waiting.items()}, rows)
        self._waiting = {name: bytearray() for name in self._dtypes}

    def _store(self, fields: Mapping[str, bytes], rows: int) -> None:
        places = {
            name: (self._cache.store(data), len(data), self._dtypes[name]) for name, data in fields.items()
        }
        self._blocks.append(Block(self._stored, rows, places))


def _as_bytes(value: np.ndarray) -> bytes:
    if value.dtype.kind == "U":
        return f"{json.dumps(value.tolist())},".encode()
    return value.tobytes()


class EpisodeCache(Source):
    """Episodes in a temporary file. It is beside the destination, as the temporary folder may be in RAM."""

    def __init__(self, destination: Path, fields: Mapping[str, ArraySpec] | None = None) -> None:
        super().__init__()
        folder = next(folder for folder in destination.absolute().parents if folder.is_dir())
        self._file = tempfile.TemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        self._writer, self._position = ThreadPoolExecutor(1), threading.Lock()
        self._pending: deque[tuple[int, bytes, Future[None]]] = deque()
        self._has_thread = True
        self.episodes: list[list[Block]] = []
        self._size, self.fields = 0, dict(fields or {})

    def admit(self, step: Mapping[str, Any]) -> None:
        """Widen the fields' dtypes to hold this step."""
        for name, value in step.items():
            known = self.fields.get(name, value)
            self.fields[name] = spec_of(value.shape, np.result_type(known.dtype, value.dtype))

    def store(self, data: bytes) -> int:
        """Append `data` and return its offset. A thread writes it, as a frame can take milliseconds."""
        self._finish_writes(MAX_PENDING)
        offset = self._size
        self._size += len(data)
        if self._has_thread:
            self._pending.append((offset, data, self._writer.submit(self._write, offset, data)))
        else:
            self._write(offset, data)
        return offset

    def stop_thread(self) -> None:
        """Write without the thread from now on. An executor accepts no new work while Python exits."""
        self._has_thread = False

    def _write(self, offset: int, data: bytes) -> None:
        with self._position:
            self._file.seek(offset)
            left = memoryview(data)
            while left:
                left = left[self._file.write(left) :]

    def _finish_writes(self, most: int) -> None:
        """Wait until at most `most` writes are pending.

        A failed write is retried here. So on a full disk this raises until there is room, and loses nothing.
        """
        while self._pending and (len(self._pending) > most or self._pending[0][2].done()):
            offset, data, written = self._pending[0]
            if written.exception():
                self._write(offset, data)
            self._pending.popleft()

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.episodes)

    def length(self, index: int) -> int:
        last = self.episodes[index][-1]
        return last.first + last.rows

    def read(self, index: int, name: str, start: int, stop: int) -> np.ndarray:
        self._finish_writes(0)
        blocks, spec, parts = self.episodes[index], self.fields[name], []
        after = bisect.bisect_right(blocks, stop - 1, key=lambda block: block.first)
        for block in blocks[bisect.bisect_right(blocks, start, key=lambda block: block.first) - 1 : after]:
            offset, size, dtype = block.places[name]
            self._file.seek(offset)
            data = self._file.read(size)
            values = (
                np.array(json.loads(b"[%s]" % data[:-1])) if dtype == TEXT else np.frombuffer(data, dtype)
            )
            rows = values.reshape(block.rows, *spec.shape)
            parts.append(rows[max(start - block.first, 0) : stop - block.first])
        return np.concatenate(parts).astype(spec.dtype, copy=False)

    def episode_metadata(self, index: int) -> dict[str, Any]:
        return {}

    def delete(self) -> None:
        self._writer.shutdown(cancel_futures=True)
        self._file.close()
