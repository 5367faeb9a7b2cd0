"""Gymnasium spaces as plain dicts, for checkpoints and datasets.

The form is Minari's, except that a uniform bound is a single number.
"""

from typing import Any

import numpy as np

from parl_agents.errors import InputError

Space = dict[str, Any]


def describe(space: Any) -> Space | None:
    """The dict for a Gymnasium space; None for no space, or a kind that Minari has no form for."""
    if space is None:
        return None
    from gymnasium import spaces

    match space:
        case spaces.Box():
            box = {
                "dtype": space.dtype.name,
                "shape": list(space.shape),
                "low": space.low,
                "high": space.high,
            }
            return compact({"type": "Box", **box})
        case spaces.Discrete():
            return {"type": "Discrete", "dtype": "int64", "start": int(space.start), "n": int(space.n)}
        case spaces.MultiDiscrete():
            counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", "dtype": str(space.dtype), **counts}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Text():
            sizes = {"max_length": space.max_length, "min_length": space.min_length}
            return {"type": "Text", **sizes, "charset": space.characters}
        case spaces.Dict():
            named = {str(key): describe(member) for key, member in space.items()}
            keys = {} if all(isinstance(key, str) for key in space) else {"keys": list(space)}
            return {"type": "Dict", "subspaces": named, **keys} if all(named.values()) else None
        case spaces.Tuple():
            members = list(map(describe, space))
            return {"type": "Tuple", "subspaces": members} if all(members) else None
        case spaces.Space():
            return None
    raise InputError(f"{space!r} is not a Gymnasium space")


def rebuild(stored: Space) -> Any:
    """The Gymnasium space that `describe` was given."""
    from gymnasium import spaces

    match stored["type"]:
        case "Dict":
            members = stored["subspaces"]
            keys: Any = stored.get("keys", members)
            return spaces.Dict([(key, rebuild(members[str(key)])) for key in keys])
        case "Tuple":
            return spaces.Tuple([rebuild(member) for member in stored["subspaces"]])
        case "Discrete":
            return spaces.Discrete(stored["n"], start=stored["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(stored["nvec"], stored["dtype"], start=stored["start"])
        case "MultiBinary":
            return spaces.MultiBinary(stored["n"])
    low, high = (np.full(stored["shape"], stored[end], stored["dtype"]) for end in ("low", "high"))
    return spaces.Box(low, high, dtype=stored["dtype"])


def compact(node: Space) -> Space:
    """Store a Box's bounds as plain lists, or as one number where a bound is uniform."""
    if node.get("type") != "Box":
        return node
    bounds = {end: np.asarray(node[end]) for end in ("low", "high")}
    return node | {end: (b.flat[0] if b.min() == b.max() else b).tolist() for end, b in bounds.items()}
