"""Splitting a nested state into JSON and a flat dict of arrays. Types that JSON would lose are tagged."""

import json
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from parl_agents.errors import InputError


def pack(node: Any, key: str, arrays: dict[str, np.ndarray]) -> Any:
    """The JSON for `node`, which lies at `key`. Its arrays are added to `arrays`."""
    if isinstance(node, np.ndarray | np.number | np.bool_) and node.dtype.kind in "biuf":
        while key in arrays:
            key += "'"
        arrays[key] = np.asarray(node, order="C")
        return {"$array" if isinstance(node, np.ndarray) else "$scalar": key}
    if node is None or isinstance(node, bool | int | float | str):
        return node
    prefix = f"{key}/" if key else ""
    if isinstance(node, dict):
        if all(isinstance(name, str) and not name.startswith("$") for name in node):
            return {name: pack(value, prefix + name, arrays) for name, value in node.items()}
        return {"$dict": pack([list(item) for item in node.items()], key, arrays)}
    if type(node) not in (list, tuple, set, deque):
        raise InputError(
            f"a checkpoint cannot hold {key}, which is a {type(node).__name__}. Make the state_dict of NumPy "
            "arrays, numbers and text, in dicts, lists and tuples"
        )
    items = [pack(value, f"{prefix}{index}", arrays) for index, value in enumerate(node)]
    if isinstance(node, deque):
        return {"$deque": items, "maxlen": node.maxlen}
    return items if isinstance(node, list) else {f"${type(node).__name__}": items}


def to_json(node: Any, indent: int | None = None) -> str:
    """For a state that has no arrays."""
    return json.dumps(pack(node, "", {}), indent=indent)


def from_json(text: str | bytes) -> Any:
    return unpack(json.loads(text), dict[str, Any]().__getitem__)


def unpack(node: Any, array: Callable[[str], Any]) -> Any:
    match node:
        case list():
            return [unpack(value, array) for value in node]
        case {"$array": key}:
            return array(key)
        case {"$scalar": key}:
            return array(key)[()]
        case {"$dict": items}:
            return dict(unpack(items, array))
        case {"$tuple": items}:
            return tuple(unpack(items, array))
        case {"$set": items}:
            return set(unpack(items, array))
        case {"$deque": items, "maxlen": maxlen}:
            return deque(unpack(items, array), maxlen)
        case dict():
            return {name: unpack(value, array) for name, value in node.items()}
    return node
