"""Spaces as Minari's files hold them."""

import json
from collections.abc import Iterator

import numpy as np

from parl_agents.space_dicts import Space, compact


def loads(text: str) -> Space:
    """Minari lists two bounds for every pixel of a camera, so each Box shrinks as soon as it is parsed."""
    return json.loads(text, object_hook=compact)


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
