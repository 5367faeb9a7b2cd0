"""Going through a long episode a block of steps at a time."""

from collections.abc import Iterator

BLOCK_BYTES = 16 << 20


def spans(length: int, row_bytes: int) -> Iterator[tuple[int, int]]:
    """Cut `length` steps into blocks that are small in memory."""
    size = max(1, BLOCK_BYTES // row_bytes)
    return ((start, min(start + size, length)) for start in range(0, length, size))
