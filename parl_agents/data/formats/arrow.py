"""Arrow columns as arrays."""

from typing import Any

import numpy as np

from parl_agents.data.formats.guards import Damaged
from parl_agents.data.formats.reading import text_array
from parl_agents.data.source import TEXT
from parl_agents.extras import require


def leaf_dtype(arrow_type: Any) -> np.dtype | None:
    """The dtype of the numbers or text inside a column of nested lists; None if it holds anything else."""
    types = require("pyarrow", "arrow").types
    arrow_type = getattr(arrow_type, "storage_type", arrow_type)
    if hasattr(arrow_type, "value_type"):
        return leaf_dtype(arrow_type.value_type)
    if types.is_string(arrow_type) or types.is_large_string(arrow_type):
        return TEXT
    if types.is_floating(arrow_type):
        return np.dtype(f"float{arrow_type.bit_width}")
    return np.dtype(str(arrow_type)) if types.is_integer(arrow_type) or types.is_boolean(arrow_type) else None


def to_numpy(array: Any, key: str, shape: tuple[int, ...]) -> np.ndarray:
    rows, found = len(array), []
    while True:
        array = getattr(array, "storage", array)
        if array.null_count:
            raise Damaged(f"the column {key!r} has missing values")
        if hasattr(array.type, "list_size"):
            size = array.type.list_size
            array = array.values.slice(array.offset * size, len(array) * size)
        elif hasattr(array, "offsets"):
            offsets = array.offsets.to_numpy()
            size = int(offsets[1] - offsets[0])
            if (np.diff(offsets) != size).any():
                raise Damaged(f"the rows of {key!r} differ in length")
            array = array.values.slice(int(offsets[0]), len(array) * size)
        else:
            break
        found.append(size)
    if [size for size in found if size != 1] != [size for size in shape if size != 1]:
        raise Damaged(f"a step of {key!r} has shape {tuple(found)}, but the metadata says {shape}")
    values = text_array(array.to_pylist()) if leaf_dtype(array.type) == TEXT else array.to_numpy(False)
    return values.reshape(rows, *shape)
