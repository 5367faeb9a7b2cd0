"""Where the values of episodes come from, and the rules for a field's name and type."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError

TEXT = np.dtype(str)
MAX_READ_BYTES = 8 << 30
FLAGS = ("terminated", "truncated", "done")
SPACES = {"observation_space": "obs", "action_space": "action"}  # metadata key: the fields it describes


class TextSpec(ArraySpec):
    """A field of text, such as "task". Its arrays are as wide as their longest item."""

    def __init__(self, shape: Iterable[int] = ()) -> None:
        super().__init__(shape, bool)
        object.__setattr__(self, "dtype", TEXT)


def spec_of(shape: Iterable[int], dtype: DTypeLike) -> ArraySpec:
    return TextSpec(shape) if np.dtype(dtype).kind in "OSTU" else ArraySpec(shape, dtype)


def within(name: str, group: str) -> bool:
    """Whether `name` is `group` itself or one of its members."""
    return name == group or name.startswith(f"{group}/")


def check_names(names: Iterable[str]) -> None:
    """Refuse field names that do not form a tree, or whose parts could not be file names."""
    taken = set(names)
    for name in taken:
        parts = name.split("/") if isinstance(name, str) else [""]
        if any(part in ("", ".", "..") or "\\" in part or "\0" in part for part in parts):
            raise InputError(f"{name!r} cannot name a field; use names such as 'action' or 'obs/state'")
        for depth in range(1, len(parts)):
            if (group := "/".join(parts[:depth])) in taken:
                raise InputError(f"{group!r} is both a field and the group of {name!r}; rename one of them")


@dataclass
class Native:
    """How the source's files stored things, so that writing the same format can store them the same way."""

    keys: dict[str, str] = field(default_factory=dict)  # the stored key of each field
    arrays: dict[str, np.dtype] = field(default_factory=dict)  # metadata that was stored as an array
    attributes: dict[str, list[str]] = field(default_factory=dict)  # the metadata keys of each group


class Clip(NamedTuple):
    """Where an episode's frames lie in a video."""

    file: Any
    begins: float  # in seconds
    fps: float


class Source:
    """Where the values of `Episodes` come from: memory, one of the formats, or other episodes."""

    count: int
    fields: dict[str, ArraySpec]

    def __init__(self, format: str | None = None, path: Any = None) -> None:
        self.format, self.path = format, path
        self.origins = [path] if isinstance(path, Path) else []  # paths that `save` must not replace
        self.native = Native()
        self.notes: list[str] = []
        self.splits: list[str] = []
        self.numbers: Sequence[int] | None = None  # each episode's original index, if some were left out
        self.conflicts: dict[str, str] = {}  # how joined datasets disagree, by "fps" or by field

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return {}

    def length(self, index: int) -> int:
        raise NotImplementedError

    def read(self, index: int, name: str, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError

    def episode_metadata(self, index: int) -> dict[str, Any]:
        raise NotImplementedError

    def rate(self, index: int) -> float | None:
        """An episode's steps a second, where that is not the `fps` of the whole."""

    def clip(self, index: int, name: str) -> Clip | None:
        """Where a camera's frames lie in a video, if they can be copied without decoding."""

    def close(self) -> None:
        """Close any open files."""


class Memory(Source):
    def __init__(
        self, episodes: Iterable[Mapping[str, ArrayLike]], metadata: Sequence[Mapping[str, Any]] | None
    ) -> None:
        super().__init__()
        self._episodes = [as_episode(episode, index) for index, episode in enumerate(episodes)]
        self.count = len(self._episodes)
        self._metadata = [{}] * self.count if metadata is None else [dict(entry) for entry in metadata]
        if len(self._metadata) != self.count:
            raise InputError(f"episode_metadata has {len(self._metadata)} entries for {self.count} episodes")
        first = self._episodes[0] if self._episodes else {}
        check_names(first)
        for index, episode in enumerate(self._episodes):
            if episode.keys() != first.keys():
                raise InputError(f"episode {index} has fields {list(episode)}, episode 0 has {list(first)}")
            for name, values in episode.items():
                model = first[name]
                if values.shape[1:] != model.shape[1:] or _is_text(values) != _is_text(model):
                    raise InputError(
                        f"a step of {name!r} is {values.dtype} {values.shape[1:]} in episode {index} "
                        f"but {model.dtype} {model.shape[1:]} in episode 0; all episodes must agree"
                    )
        self.fields = {}
        for name, values in first.items():
            dtype = np.result_type(*{episode[name].dtype for episode in self._episodes})
            self.fields[name] = spec_of(values.shape[1:], dtype)

    def length(self, index: int) -> int:
        return len(next(iter(self._episodes[index].values())))

    def read(self, index: int, name: str, start: int, stop: int) -> np.ndarray:
        return self._episodes[index][name][start:stop].astype(self.fields[name].dtype, copy=False)

    def episode_metadata(self, index: int) -> dict[str, Any]:
        return self._metadata[index]


def _is_text(values: np.ndarray) -> bool:
    return values.dtype.kind == "U"


def as_episode(episode: Mapping[str, ArrayLike], index: int) -> dict[str, np.ndarray]:
    if not isinstance(episode, Mapping) or not episode:
        raise InputError(f"episode {index} must be a dict of arrays, such as {{'obs': ..., 'action': ...}}")
    arrays = {}
    for name, given in episode.items():
        try:
            values = np.asarray(given)
        except ValueError as error:
            raise InputError(f"the steps of {name!r} in episode {index} differ in shape") from error
        if values.dtype.kind in "OT" and all(isinstance(item, str) for item in values.flat):
            values = np.array(values.tolist(), TEXT)
        if values.ndim == 0 or 0 in values.shape[1:] or values.dtype.kind not in "biufU":
            raise InputError(
                f"{name!r} in episode {index} must hold numbers or text, one row per step; "
                "give the members of a nested value flat names such as 'obs/state'"
            )
        arrays[name] = values
    rows = {name: len(values) for name, values in arrays.items()}
    if len(set(rows.values())) > 1 or 0 in rows.values():
        raise InputError(
            f"the fields of episode {index} need the same number of rows, at least one, but have {rows}; "
            "a final observation goes in 'next_obs'"
        )
    return arrays


class Readable(Protocol):
    """The part of `Episodes` that views use. They cannot import that class, because it imports them."""

    source: Source
    format: Any
    path: Any

    @property
    def fields(self) -> Any: ...

    @property
    def lengths(self) -> np.ndarray: ...

    @property
    def metadata(self) -> Any: ...

    @property
    def notes(self) -> list[str]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> dict[str, np.ndarray]: ...

    def read(self, index: int, fields: Any = ..., steps: Any = ...) -> dict[str, np.ndarray]: ...

    def episode_metadata(self, index: int) -> dict[str, Any]: ...

    def rate(self, index: int) -> float | None: ...

    def clip(self, index: int, name: str) -> Clip | None: ...

    def close(self) -> None: ...


def part_labels(episodes: Readable, name: str) -> list[str]:
    """The labels that the metadata gives the columns of a field, or an empty list."""
    known = episodes.metadata.get("names")
    labels = known.get(name) if isinstance(known, dict) else None
    if isinstance(labels, dict) and len(labels) == 1:  # LeRobot may list them under "motors"
        (labels,) = labels.values()
    return list(map(str, labels)) if isinstance(labels, list) else []
