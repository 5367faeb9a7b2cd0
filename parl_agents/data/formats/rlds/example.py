"""The wire format of tf.train.Example: a map from names to lists of bytes, floats or integers.

It is walked in place, so that one field of an episode can be read without copying its cameras.
"""

from collections.abc import Iterator

import numpy as np

from parl_agents.data.formats.guards import Damaged
from parl_agents.data.formats.rlds.tfrecord import Payload

BYTES, FLOATS, INTEGERS = 1, 2, 3  # the field numbers of Feature's three kinds
VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
BATCH = 1 << 18  # integers at a time; the vectorised coders need many times their input's memory

Span = tuple[int, int]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise Damaged("a record holds a number that does not end")


def _fields(data: Payload, span: Span) -> Iterator[tuple[int, int, Span]]:
    """The number, wire type and place of each field of a message."""
    start, end = span
    while start < end:
        head = data[start : min(start + 20, end)]
        tag, used = _varint(head, 0)
        if tag & 7 == DELIMITED:
            size, used = _varint(head, used)
        elif tag & 7 == VARINT:
            size = _varint(head, used)[1] - used
        elif tag & 7 in (FIXED32, FIXED64):
            size = 4 if tag & 7 == FIXED32 else 8
        else:
            raise Damaged("a record is not a tf.train.Example")
        start += used + size
        if start > end:
            raise Damaged("a field runs past the end of its record")
        yield tag >> 3, tag & 7, (start - size, start)


def _members(data: Payload, span: Span) -> dict[int, Span]:
    return {number: place for number, wire, place in _fields(data, span) if wire == DELIMITED}


def _repeated(data: Payload, span: Span) -> Iterator[Span]:
    """Each message in field 1."""
    return (place for number, wire, place in _fields(data, span) if (number, wire) == (1, DELIMITED))


class Example:
    def __init__(self, data: Payload) -> None:
        self._data = data
        self._features: dict[str, Span] = {}
        for features in _repeated(data, (0, len(data))):
            for place in _repeated(data, features):
                entry = _members(data, place)
                self._features[self.take(entry.get(1, (0, 0))).decode()] = entry.get(2, (0, 0))

    def take(self, span: Span) -> bytes:
        return self._data[span[0] : span[1]]

    def spans(self, key: str, kind: int) -> list[Span]:
        """Where the items of a bytes list lie, or the runs of a number list, packed or not."""
        if key not in self._features:
            raise Damaged(f"a record lacks {key!r}, which features.json lists")
        lists = _members(self._data, self._features[key])
        if lists.keys() - {kind}:
            raise Damaged(f"{key!r} is not stored as features.json says")
        fields = [field for field in _fields(self._data, lists.get(kind, (0, 0))) if field[0] == 1]
        if {wire for _, wire, _ in fields} - {DELIMITED, {FLOATS: FIXED32, INTEGERS: VARINT}.get(kind)}:
            raise Damaged(f"{key!r} is not a valid list")
        return [place for _, _, place in fields]

    def floats(self, key: str) -> np.ndarray:
        return np.frombuffer(b"".join(map(self.take, self.spans(key, FLOATS))), "<f4")

    def integers(self, key: str, dtype: np.dtype) -> np.ndarray:
        codes = np.frombuffer(b"".join(map(self.take, self.spans(key, INTEGERS))), np.uint8)
        parts = [np.empty(0, dtype)]
        while len(codes):
            ends = np.flatnonzero(codes[:BATCH] < 0x80) + 1
            sizes = np.diff(ends, prepend=0)
            if not len(ends) or sizes.max() > 10:
                raise Damaged(f"{key!r} holds a number that does not end")
            shifts = 7 * (np.arange(ends[-1]) - np.repeat(ends - sizes, sizes)).astype(np.uint64)
            bits = (codes[: ends[-1]] & 0x7F).astype(np.uint64) << shifts
            values = np.bitwise_or.reduceat(bits, ends - sizes).view(np.int64)
            parts.append(values.astype(dtype))
            if not np.array_equal(parts[-1].astype(np.int64), values):
                raise Damaged(f"{key!r} holds a number that is no {dtype}")
            codes = codes[ends[-1] :]
        return np.concatenate(parts)


def header(number: int, size: int) -> bytes:
    """What goes before a length-delimited field of `size` bytes."""
    encoded = bytearray([number << 3 | DELIMITED])
    while size >= 0x80:
        encoded.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*encoded, size])


def pack_integers(values: np.ndarray) -> Iterator[bytes]:
    for start in range(0, values.size, BATCH):
        unsigned = values.ravel()[start : start + BATCH].astype(np.int64).view(np.uint64)
        rest = unsigned[:, None] >> np.arange(0, 70, 7, dtype=np.uint64)
        codes, needed = (rest & 0x7F).astype(np.uint8), rest > 0
        codes[:, :-1][needed[:, 1:]] |= 0x80
        needed[:, 0] = True
        yield codes[needed].tobytes()


def feature_prefix(key: str, kind: int, size: int) -> bytes:
    """Everything in a map entry that precedes its `size` bytes of items or packed numbers."""
    prefix = b"" if kind == BYTES else header(1, size)
    for number in (kind, 2):
        prefix = header(number, len(prefix) + size) + prefix
    prefix = header(1, len(key.encode())) + key.encode() + prefix
    return header(1, len(prefix) + size) + prefix
