"""Episodes: named columns over time, read only when asked for. Every format converts through them."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.errors import InputError

TEXT = np.dtype(str)
MAX_READ_BYTES = 8 << 30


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
    """Names must form a tree whose parts can also name files."""
    taken = set(names)
    for name in taken:
        parts = name.split("/") if isinstance(name, str) else [""]
        if any(part in ("", ".", "..") or "\\" in part or "\0" in part for part in parts):
            raise InputError(f"{name!r} cannot name a field; use names such as 'action' or 'obs/state'")
        for depth in range(1, len(parts)):
            if (group := "/".join(parts[:depth])) in taken:
                raise InputError(f"{group!r} is both a field and the group of {name!r}; rename one of them")


class Source:
    """Where the values of `Episodes` come from: memory, or one of the formats."""

    count: int
    fields: dict[str, ArraySpec]

    def __init__(self, format: str | None = None, path: Path | None = None) -> None:
        self.format, self.path = format, path
        self.metadata: dict[str, Any] = {}
        self.notes: list[str] = []
        self.splits: list[str] = []

    def length(self, index: int) -> int:
        raise NotImplementedError

    def read(self, index: int, name: str, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError

    def episode_metadata(self, index: int) -> dict[str, Any]:
        raise NotImplementedError

    def close(self) -> None:
        """Let go of open files."""


class Episodes:
    """A sequence of episodes, each a flat dict of arrays with time first.

    Build one from such dicts, or get one from `load`, which leaves the values on disk until they are read.
    """

    def __init__(
        self,
        episodes: Iterable[Mapping[str, ArrayLike]] | Source,
        metadata: Mapping[str, Any] | None = None,
        episode_metadata: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        source = episodes if isinstance(episodes, Source) else _Memory(episodes, episode_metadata)
        self._source = source
        self._indices: Sequence[int] = range(source.count)
        self.metadata = {**source.metadata, **(metadata or {})}
        self.format, self.path = source.format, source.path
        self.splits = list(source.splits)

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        return map(self.read, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> dict[str, np.ndarray]: ...
    @overload
    def __getitem__(self, index: slice) -> "Episodes": ...
    def __getitem__(self, index: int | slice) -> "dict[str, np.ndarray] | Episodes":
        return self.select(range(len(self))[index]) if isinstance(index, slice) else self.read(index)

    def __repr__(self) -> str:
        return f"<Episodes: {len(self)} from {self.path or 'memory'}, fields {', '.join(self.fields)}>"

    def __enter__(self) -> "Episodes":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def fields(self) -> dict[str, ArraySpec]:
        """The shape and dtype of one step of each field."""
        return self._source.fields

    @property
    def notes(self) -> list[str]:
        """What the source holds that is not among these episodes, in sentences."""
        return self._source.notes

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of steps in each episode."""
        lengths = np.array([self._source.length(index) for index in self._indices], np.int64)
        lengths.flags.writeable = False
        return lengths

    def read(
        self, index: int, fields: Iterable[str] | None = None, steps: slice = slice(None)
    ) -> dict[str, np.ndarray]:
        """One episode, or only some of its fields and steps. The rest is not decoded."""
        index = self._locate(index)
        start, stop, stride = steps.indices(self._source.length(index))
        names = list(self.fields if fields is None else [fields] if isinstance(fields, str) else fields)
        for name in names:
            if name not in self.fields:
                raise InputError(f"there is no field {name!r}; the fields are {', '.join(self.fields)}")
        if stride != 1:
            raise InputError(f"steps must be consecutive, not {steps}; slice the result instead")
        if stop <= start:
            return {name: np.empty((0, *self.fields[name].shape), self.fields[name].dtype) for name in names}
        size = (stop - start) * sum(step_bytes(self.fields[name]) for name in names)
        if self.path and size > MAX_READ_BYTES:
            raise InputError(
                f"{self.path}: episode {index} claims {size:,} bytes, past the limit of "
                f"{MAX_READ_BYTES >> 30} GiB for one read; ask read() for fewer fields or steps"
            )
        return {name: self._source.read(index, name, start, stop) for name in names}

    def episode_metadata(self, index: int) -> dict[str, Any]:
        """What is known of one episode as a whole, such as its seed, as plain Python values."""
        return dict(self._source.episode_metadata(self._locate(index)))

    def select(self, indices: Iterable[int]) -> "Episodes":
        """The episodes at `indices`, in that order, without reading them."""
        subset = Episodes(self._source, self.metadata)
        subset._indices = [self._locate(index) for index in indices]
        return subset

    def close(self) -> None:
        """Close the files that are open. A later read opens them again."""
        self._source.close()

    def _locate(self, index: int) -> int:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no episode {index} among {len(self)}")
        return self._indices[index]


class _Memory(Source):
    def __init__(
        self, episodes: Iterable[Mapping[str, ArrayLike]], metadata: Sequence[Mapping[str, Any]] | None
    ) -> None:
        super().__init__()
        self._episodes = [_as_episode(episode, index) for index, episode in enumerate(episodes)]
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


def _as_episode(episode: Mapping[str, ArrayLike], index: int) -> dict[str, np.ndarray]:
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
