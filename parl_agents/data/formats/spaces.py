"""Gymnasium spaces as the plain dicts that Minari stores. Here a uniform bound is a single number."""

from collections.abc import Iterator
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
            box = {"dtype": space.dtype.name, "shape": space.shape, "low": space.low, "high": space.high}
            return compact({"type": "Box", **box})
        case spaces.Discrete():
            return {"type": "Discrete", "dtype": "int64", "start": int(space.start), "n": int(space.n)}
        case spaces.MultiDiscrete():
            counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
            return {"type": "MultiDiscrete", "dtype": str(space.dtype), **counts}
        case spaces.MultiBinary():
            return {"type": "MultiBinary", "n": space.n}
        case spaces.Text():
            sizes = {"max_length": space.max_length, "min_length": space.min_length}
            return {"type": "Text", **sizes, "charset": space.characters}
        case spaces.Dict():
            named = {key: describe(member) for key, member in space.items()}
            return {"type": "Dict", "subspaces": named} if all(named.values()) else None
        case spaces.Tuple():
            members = list(map(describe, space))
            return {"type": "Tuple", "subspaces": members} if all(members) else None
        case spaces.Space():
            return None
    raise InputError(f"{space!r} is not a Gymnasium space")


def _with_bounds(space: Space, change: Any) -> Space:
    if space["type"] == "Dict":
        return space | {
            "subspaces": {key: _with_bounds(sub, change) for key, sub in space["subspaces"].items()}
        }
    if space["type"] == "Tuple":
        return space | {"subspaces": [_with_bounds(sub, change) for sub in space["subspaces"]]}
    if space["type"] == "Box":
        return space | {
            end: change(np.asarray(space[end]), space["shape"]).tolist() for end in ("low", "high")
        }
    return space


def compact(space: Space) -> Space:
    return _with_bounds(space, lambda bound, _: bound.flat[0] if np.unique(bound).size == 1 else bound)


def expand(space: Space) -> Space:
    return _with_bounds(space, np.broadcast_to)


def leaves(space: Space, name: str, key: str) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    """The field name, Minari key and shape of each array in a space."""
    match space["type"]:
        case "Dict":
            for member, sub in space["subspaces"].items():
                yield from leaves(sub, f"{name}/{member}", f"{key}/{member}")
        case "Tuple":
            for place, sub in enumerate(space["subspaces"]):
                yield from leaves(sub, f"{name}/{place}", f"{key}/_index_{place}")
        case "MultiDiscrete":
            yield name, key, np.shape(space["nvec"])
        case "MultiBinary":
            yield name, key, tuple(np.atleast_1d(space["n"]).tolist())
        case _:
            yield name, key, tuple(space.get("shape", ()))
