"""What an environment shows and accepts, in a form that a checkpoint can store."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from parl_agents.data.spaces import describe, rebuild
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

    @property
    def is_one_array(self) -> bool:
        return isinstance(self.observation, Box)

    def split(self, obs: Any) -> dict[str, Any]:
        """Name the parts of an observation."""
        return dict(_leaves(self.observation, obs, "obs"))

    def describe(self) -> str:
        parts = {**dict(sorted(self.fields.items())), "action": self.action}
        return ", ".join(f"{name} {_in_words(space)}" for name, space in parts.items())

    def to_json(self) -> dict[str, Any]:
        return {"observation": describe(self.observation), "action": describe(self.action)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Spaces":
        return cls(rebuild(stored["observation"]), rebuild(stored["action"]))


def holds_bytes(space: Space) -> bool:
    """Whether a space is pixels or memory, 0 to 255."""
    return isinstance(space, Box) and space.dtype == np.uint8 and int(space.high.max()) == 255


def _leaves(space: Space, value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(space, Dict | Tuple):
        for key in space.spaces if isinstance(space, Dict) else range(len(space)):
            yield from _leaves(space[key], value[key], f"{name}/{key}")  # type: ignore[index]
    else:
        yield name, value


def _in_words(space: Space) -> str:
    if isinstance(space, Discrete):
        return f"Discrete({space.n}, start={space.start})" if space.start else f"Discrete({space.n})"
    if isinstance(space, MultiDiscrete):
        return f"MultiDiscrete({space.nvec.tolist()}, start={space.start.tolist()})"
    return f"{type(space).__name__}{space.shape}" + (" of bytes" if holds_bytes(space) else "")
