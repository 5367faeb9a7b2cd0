"""An environment's observation and action spaces, in a form that a checkpoint can store."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import getitem
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

from parl_agents.errors import EnvFault
from parl_agents.space_dicts import describe, rebuild
from parl_agents.transforms.images import is_image

ARRAY_SPACES = Box | Discrete | MultiDiscrete | MultiBinary


@dataclass(frozen=True)
class Spaces:
    observation: Space
    action: Space

    def __post_init__(self) -> None:
        for kind, fields in {"observations": self.fields, "actions": self.action_fields}.items():
            if not fields:
                raise EnvFault(f"the space of the {kind} is empty; give it a Box or a Discrete")
            for name, space in fields.items():
                if not isinstance(space, ARRAY_SPACES):
                    raise EnvFault(
                        f"{name} is a {type(space).__name__} space, which has no fixed size and is not "
                        f"supported; wrap the environment so that it has Box or Discrete {kind}"
                    )

    @cached_property
    def fields(self) -> dict[str, Any]:
        """The space of each part of an observation."""
        return dict(leaves(self.observation, self.observation, "obs"))

    @cached_property
    def action_fields(self) -> dict[str, Any]:
        """The space of each part of an action. A Dict's keys are sorted, so their order does not matter."""
        return dict(leaves(self.action, self.action, "action", sort=True))

    @property
    def is_one_array(self) -> bool:
        return isinstance(self.observation, Box)

    def split(self, obs: Any) -> dict[str, Any]:
        """Name the parts of an observation."""
        return {name: reduce(getitem, keys, obs) for name, keys in self._keys.items()}

    @cached_property
    def _keys(self) -> dict[str, tuple[Any, ...]]:
        """The keys that lead to each field. Walking the space at every step would take far longer."""
        return dict(zip(self.fields, _key_paths(self.observation), strict=True))

    @property
    def has_images(self) -> bool:
        return any(map(is_image, self.fields.values()))

    def describe(self) -> str:
        parts = {**dict(sorted(self.fields.items())), **self.action_fields}
        return ", ".join(f"{name} {_in_words(space)}" for name, space in parts.items())

    def to_json(self) -> dict[str, Any]:
        return {"observation": describe(self.observation), "action": describe(self.action)}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Spaces":
        return cls(rebuild(stored["observation"]), rebuild(stored["action"]))


def holds_bytes(space: Space) -> bool:
    """Whether a space holds bytes up to 255, such as pixels or a console's memory."""
    return isinstance(space, Box) and space.dtype == np.uint8 and int(space.high.max()) == 255


def leaves(space: Space, value: Any, name: str, sort: bool = False) -> Iterator[tuple[str, Any]]:
    """The name and the value of each part that is not a Dict or Tuple."""
    if not isinstance(space, Dict | Tuple):
        yield name, value
        return
    keys: Any = space.spaces if isinstance(space, Dict) else range(len(space))
    for key in sorted(keys, key=str) if sort and isinstance(space, Dict) else keys:
        yield from leaves(space[key], value[key], f"{name}/{key}", sort)


def _key_paths(space: Any) -> list[tuple[Any, ...]]:
    if not isinstance(space, Dict | Tuple):
        return [()]
    keys: Any = space.spaces if isinstance(space, Dict) else range(len(space))
    return [(key, *rest) for key in keys for rest in _key_paths(space[key])]


def assemble(space: Any, parts: Mapping[str, Any], name: str) -> Any:
    """The inverse of `leaves`."""
    if name in parts:
        return parts[name]
    if isinstance(space, Dict):
        return {key: assemble(member, parts, f"{name}/{key}") for key, member in space.items()}
    return tuple(assemble(member, parts, f"{name}/{index}") for index, member in enumerate(space))


def _in_words(space: Space) -> str:
    if isinstance(space, Discrete):
        return f"Discrete({space.n}, start={space.start})" if space.start else f"Discrete({space.n})"
    if isinstance(space, MultiDiscrete):
        return f"MultiDiscrete({space.nvec.tolist()}, start={space.start.tolist()})"
    return f"{type(space).__name__}{space.shape}" + (" of bytes" if holds_bytes(space) else "")
