"""A large array that stays in its checkpoint, so that it can be copied to its place a block at a time."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open


@dataclass(frozen=True)
class StoredArray:
    path: Path
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        # Opened each time, as the pages of a mapped file count as memory until it is closed.
        with safe_open(self.path, "numpy") as file:
            return file.get_slice(self.key)[rows]


def stand_in(values: Any) -> Any:
    """An array with a StoredArray's shape and dtype, made without reading it. Other values pass through."""
    is_stored = isinstance(values, StoredArray)
    return np.broadcast_to(np.zeros((), values.dtype), values.shape) if is_stored else values
