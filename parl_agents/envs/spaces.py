"""What an environment shows and accepts, in a form that a checkpoint can store."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from parl_agents.errors import InputError

# Observations by name, as in episode datasets: "obs", or "obs/NAME" for the parts of a Dict or Tuple.
Fields = dict[str, np.ndarray]


@dataclass(frozen=True)
class Spaces:
    observation: Space
    action: Space

    def __post_init__(self) -> None:
        for name, space in self.fields.items():
            if not isinstance(space, Box | Discrete | MultiDiscrete | MultiBinary):
                raise InputError(
                    f"{name} is a {type(space).__name__} space, which has no fixed size; "
                    "wrap the environment so that it gives Box or Discrete observations"
                )
        if not isinstance(self.action, Box | Discrete):
            raise InputError(
                f"the actions are {self.action}; wrap the environment so that they are Discrete or Box"
            )

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The space of each part of an observation."""
        return dict(_leaves(self.observation, self.observation, "obs"))

    def split(self, obs: Any) -> dict[str, Any]:
        """Name the parts of an observation."""
        return dict(_leaves(self.observation, obs, "obs"))

    def describe(self) -> str:
        parts = {**dict(sorted(self.fields.items())), "action": self.action}
        return ", ".join(f"{name} {_describe(space)}" for name, space in parts.items())

    def to_json(self) -> dict[str, Any]:
        return {"observation": _to_json(self.observation), "action": _to_json(self.action)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Spaces":
        return cls(_from_json(stored["observation"]), _from_json(stored["action"]))


def holds_bytes(space: Space) -> bool:
    """Whether a space is pixels or memory, 0 to 255."""
    return isinstance(space, Box) and space.dtype == np.uint8 and int(space.high.max()) == 255


def is_image(space: Space) -> bool:
    """Whether a space is a picture or a stack of them: two axes of at least 8, and at most two more."""
    return isinstance(space, Box) and len(space.shape) in (2, 3, 4) and sorted(space.shape)[-2] >= 8


def _leaves(space: Space, value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(space, Dict | Tuple):
        for key in space.spaces if isinstance(space, Dict) else range(len(space)):
            yield from _leaves(space[key], value[key], f"{name}/{key}")  # type: ignore[index]
    else:
        yield name, value


def _describe(space: Space) -> str:
    if isinstance(space, Discrete):
        return f"Discrete({space.n}, start={space.start})" if space.start else f"Discrete({space.n})"
    if isinstance(space, MultiDiscrete):
        return f"MultiDiscrete({space.nvec.tolist()}, start={space.start.tolist()})"
    return f"{type(space).__name__}{space.shape}" + (" of bytes" if holds_bytes(space) else "")


def _bound(values: np.ndarray) -> Any:
    """One number where all are equal, as in an image."""
    return values.flat[0].item() if (values == values.flat[0]).all() else values.tolist()


def _to_json(space: Any) -> dict[str, Any]:
    if isinstance(space, Dict):
        return {"type": "Dict", "items": [[key, _to_json(part)] for key, part in space.items()]}
    if isinstance(space, Tuple):
        return {"type": "Tuple", "items": [_to_json(part) for part in space]}
    if isinstance(space, Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, MultiDiscrete):
        return {"type": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
    if isinstance(space, MultiBinary):
        return {"type": "MultiBinary", "n": space.n}
    bounds = {"low": _bound(space.low), "high": _bound(space.high)}
    return {"type": "Box", "shape": list(space.shape), "dtype": space.dtype.name, **bounds}


def _from_json(stored: Mapping[str, Any]) -> Space:
    match stored["type"]:
        case "Dict":
            return Dict([(key, _from_json(part)) for key, part in stored["items"]])
        case "Tuple":
            return Tuple([_from_json(part) for part in stored["items"]])
        case "Discrete":
            return Discrete(stored["n"], start=stored["start"])
        case "MultiDiscrete":
            return MultiDiscrete(stored["n"], start=stored["start"])
        case "MultiBinary":
            return MultiBinary(stored["n"])
    low, high = (np.full(stored["shape"], stored[key], stored["dtype"]) for key in ("low", "high"))
    return Box(low, high, dtype=stored["dtype"])
