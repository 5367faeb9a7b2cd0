"""TFRecord framing: a length, its checksum, the payload, its checksum."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from parl_agents.data.formats.reading import MAX_PIECE_BYTES, Damaged, limit
from parl_agents.extras import require

HEADER, FOOTER = struct.Struct("<QI"), struct.Struct("<I")
IN_MEMORY_BYTES = 32 << 20


class FileBytes:
    """A long payload that stays on disk and is sliced like `bytes`."""

    def __init__(self, path: Path, offset: int, size: int) -> None:
        self._path, self._offset, self._size = path, offset, size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self._size)
        with self._path.open("rb") as file:
            file.seek(self._offset + start)
            return file.read(stop - start)


Payload = bytes | FileBytes


def checksum(pieces: Iterable[bytes]) -> int:
    """CRC32C, masked as TensorFlow masks it."""
    crc, extend = 0, require("google_crc32c", "rlds").extend
    for piece in pieces:
        crc = extend(crc, piece)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def locate_records(path: Path) -> list[tuple[int, int]]:
    """The offset and size of each payload, found by hopping from header to header."""
    records: list[tuple[int, int]] = []
    offset, end = 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while offset < end:
            file.seek(offset)
            header = file.read(HEADER.size)
            if len(header) < HEADER.size:
                raise Damaged(f"it is cut short in record {len(records)}; copy or download it again")
            size, expected = HEADER.unpack(header)
            if checksum([header[:8]]) != expected:
                raise Damaged(f"the length of record {len(records)} fails its CRC; copy or download it again")
            limit(size, MAX_PIECE_BYTES, f"the size in bytes of record {len(records)}")
            records.append((offset + HEADER.size, size))
            offset += HEADER.size + size + FOOTER.size
    if offset > end:
        raise Damaged(f"it is cut short in record {len(records) - 1}; copy or download it again")
    return records


def read_record(path: Path, offset: int, size: int) -> Payload:
    stored = FileBytes(path, offset, size)
    payload = stored[:] if size <= IN_MEMORY_BYTES else stored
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
