"""Episodes: named columns over time, read only when asked for. Every format converts through them."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike

from parl_agents.config import COUNT
from parl_agents.data.source import MAX_READ_BYTES, Clip, Memory, Source
from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.data.transitions import BUFFER_BYTES, Transitions, all_transitions, shuffled
from parl_agents.data.views import Change, LazyEpisode, Mapped
from parl_agents.errors import InputError
from parl_agents.redaction import escape_controls
from parl_agents.types import Batch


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
        source = episodes if isinstance(episodes, Source) else Memory(episodes, episode_metadata)
        self.source, self._given_metadata = source, dict(metadata or {})
        self._choose: Callable[[], Sequence[int]] = lambda: range(source.count)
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
        fields = escape_controls(", ".join(self.fields))
        return f"<Episodes: {len(self)} from {self.path or 'memory'}, fields {fields}>"

    def __enter__(self) -> "Episodes":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_indices": self._indices, "_choose": None}  # a function may not pickle

    @cached_property
    def _indices(self) -> Sequence[int]:
        return self._choose()

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """What is known of the set as a whole, such as "env_id" and "fps"."""
        return self.source.metadata | self._given_metadata

    @property
    def fields(self) -> dict[str, ArraySpec]:
        """The shape and dtype of one step of each field."""
        return self.source.fields

    @property
    def notes(self) -> list[str]:
        """What the source holds that is not among these episodes, in sentences."""
        return self.source.notes

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of steps in each episode."""
        lengths = np.array([self.source.length(index) for index in self._indices], np.int64)
        lengths.flags.writeable = False
        return lengths

    def read(
        self, index: int, fields: Iterable[str] | None = None, steps: slice = slice(None)
    ) -> dict[str, np.ndarray]:
        """One episode, or only some of its fields and steps. The rest is not decoded."""
        index = self._locate(index)
        start, stop, stride = steps.indices(self.source.length(index))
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
        return {name: self.source.read(index, name, start, stop) for name in names}

    def episode_metadata(self, index: int) -> dict[str, Any]:
        """What is known of one episode as a whole, such as its seed, as plain Python values."""
        return dict(self.source.episode_metadata(self._locate(index)))

    def number(self, index: int) -> int:
        """What an episode is called in messages: its index before any were excluded."""
        return self.source.numbers[self._locate(index)] if self.source.numbers else index

    def rate(self, index: int) -> float | None:
        """The steps a second of one episode, if known. Those of joined sets may differ."""
        rate = self.metadata.get("fps") or self.source.rate(self._locate(index))
        return rate if isinstance(rate, int | float) else None

    def clip(self, index: int, name: str) -> Clip | None:
        """Where a camera's frames lie in a video, if they can be copied from there."""
        return self.source.clip(self._locate(index), name)

    def select(self, indices: Iterable[int] | Iterable[bool]) -> "Episodes":
        """The episodes at `indices`, in that order, or where a boolean mask is true. None is read."""
        chosen: list[Any] = list(indices)
        if marks := sum(isinstance(item, bool | np.bool_) for item in chosen):
            if not marks == len(chosen) == len(self):
                raise InputError(
                    f"a mask needs true or false for each of the {len(self)} episodes, and has {marks}"
                )
            chosen = np.flatnonzero(chosen).tolist()
        located = [self._locate(index) for index in chosen]
        return self._subset(lambda: located)

    def filter(self, keep: Callable[[Mapping[str, np.ndarray]], Any]) -> "Episodes":
        """The episodes for which `keep(episode)` is true. It runs once, when the result is first used."""

        def is_kept(index: int) -> bool:
            verdict = keep(LazyEpisode(self, index))
            if verdict is None or np.size(verdict) != 1:
                raise InputError(
                    "the function given to filter must return true or false for a whole episode, "
                    "such as episode['reward'].sum() > 0"
                )
            return bool(np.ravel(verdict)[0])

        return self._subset(lambda: [own for index, own in enumerate(self._indices) if is_kept(index)])

    def map(self, change: Change) -> "Episodes":
        """The episodes that `change(episode)` returns. It runs each time that one is read."""
        return Episodes(Mapped(self, change))

    def transitions(self, n_step: int = 1, gamma: float = 0.99) -> Batch:
        """One batch for offline RL, whose targets are `reward + discount * value(next_obs)`.

        `reward` is the discounted sum of up to `n_step` rewards, within one episode. `discount` is 0 after
        a termination, and otherwise `gamma` to the number of steps taken.
        """
        return all_transitions(self, n_step, gamma)

    def batches(
        self,
        size: int,
        seed: int | None = None,
        *,
        n_step: int | None = None,
        gamma: float = 0.99,
        buffer_bytes: int = BUFFER_BYTES,
    ) -> Iterator[Batch]:
        """Every step once, shuffled through a buffer; with `n_step`, every transition."""

        def steps(index: int, start: int, stop: int) -> Batch:
            return self.read(index, steps=slice(start, stop))

        piece = steps if n_step is None else Transitions(self, n_step, gamma)
        return shuffled(
            self, piece, COUNT.check("size", size), seed, COUNT.check("buffer_bytes", buffer_bytes)
        )

    def _subset(self, choose: Callable[[], Sequence[int]]) -> "Episodes":
        subset = Episodes(self.source, vars(self).get("metadata", self._given_metadata))
        subset._choose = choose
        return subset

    def close(self) -> None:
        """Close the files that are open. A later read opens them again."""
        self.source.close()

    def _locate(self, index: int) -> int:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"there is no episode {index} among {len(self)}")
        return self._indices[index]
