"""Gymnasium spaces as the plain dicts that Minari stores. Here a uniform bound is a single number."""

import json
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
            return _compact({"type": "Box", **box})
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


def _compact(node: Space) -> Space:
    if node.get("type") != "Box":
        return node
    bounds = {end: np.asarray(node[end]) for end in ("low", "high")}
    return node | {end: (b.flat[0] if b.min() == b.max() else b).tolist() for end, b in bounds.items()}


def loads(text: str) -> Space:
    """Minari lists two bounds for every pixel of a camera, so each Box shrinks as soon as it is parsed."""
    return json.loads(text, object_hook=_compact)


def dumps(space: Space) -> str:
    def expand(node: Space) -> Space:
        for end in ("low", "high") if node.get("type") == "Box" else ():
            for size in reversed(node["shape"]) if np.ndim(node[end]) == 0 else ():
                node[end] = [node[end]] * size
        return node

    return json.dumps(json.loads(json.dumps(space), object_hook=expand))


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
