"""TFRecord framing: a length, its checksum, the payload, its checksum."""

import struct
from collections.abc import Iterable
from typing import IO, BinaryIO

from parl_agents.data.formats.guards import MAX_PIECE_BYTES, Damaged, limit
from parl_agents.data.formats.url import Location, Url
from parl_agents.extras import require

HEADER, FOOTER = struct.Struct("<QI"), struct.Struct("<I")
IN_MEMORY_BYTES = 32 << 20


class FileBytes:
    """A long payload that stays on disk and is sliced like `bytes`."""

    def __init__(self, path: Location, offset: int, size: int) -> None:
        self._path, self._offset, self._size = path, offset, size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self._size)
        with self._path.open("rb", buffering=0) as file:
            file.seek(self._offset + start)
            return file.read(stop - start)


Payload = bytes | FileBytes


def checksum(pieces: Iterable[bytes]) -> int:
    """CRC32C, masked as TensorFlow masks it."""
    crc, extend = 0, require("google_crc32c", "rlds").extend
    for piece in pieces:
        crc = extend(crc, piece)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


class Shard:
    """Finds each payload by hopping from header to header, and only as far as it is asked to."""

    def __init__(self, path: Location, count: int) -> None:
        self.path, self.count = path, count
        self._records: list[tuple[int, int]] = []
        self._offset = 0

    def locate(self, number: int) -> tuple[int, int]:
        """The offset and size of a payload."""
        if number >= len(self._records):
            end = self.path.stat().st_size
            with self.path.open("rb", buffering=0) as file:
                while number >= len(self._records):
                    self._hop(file, end)
        return self._records[number]

    def _hop(self, file: IO[bytes], end: int) -> None:
        number = len(self._records)
        if self._offset == end:
            raise Damaged(f"it holds {number} episodes, but dataset_info.json says {self.count}")
        file.seek(self._offset)
        header = file.read(HEADER.size)
        if len(header) < HEADER.size:
            raise Damaged(f"it is cut short in record {number}; copy or download it again")
        size, expected = HEADER.unpack(header)
        if checksum([header[:8]]) != expected:
            raise Damaged(f"the length of record {number} fails its CRC; copy or download it again")
        limit(size, MAX_PIECE_BYTES, f"the size in bytes of record {number}")
        following = self._offset + HEADER.size + size + FOOTER.size
        if following > end:
            raise Damaged(f"it is cut short in record {number}; copy or download it again")
        if following < end and number + 1 == self.count:
            raise Damaged(f"it holds more than the {self.count} episodes that dataset_info.json says")
        self._records.append((self._offset + HEADER.size, size))
        self._offset = following


def read_record(path: Location, offset: int, size: int) -> Payload:
    stored = FileBytes(path, offset, size)
    # From a server, it would otherwise be fetched once for its CRC and again for its values.
    payload = stored[:] if size <= IN_MEMORY_BYTES or isinstance(path, Url) else stored
    pieces = (payload[start : start + IN_MEMORY_BYTES] for start in range(0, size, IN_MEMORY_BYTES))
    if FOOTER.pack(checksum(pieces)) != FileBytes(path, offset + size, FOOTER.size)[:]:
        raise Damaged(f"the record at byte {offset - HEADER.size} fails its CRC; copy or download it again")
    return payload


def write_record(file: BinaryIO, size: int, pieces: Iterable[bytes]) -> None:
    def written(piece: bytes) -> bytes:
        file.write(piece)
        return piece

    file.write(HEADER.pack(size, checksum([struct.pack("<Q", size)])))
    file.write(FOOTER.pack(checksum(map(written, pieces))))
