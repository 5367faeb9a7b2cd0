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
    """A sequence of episodes. Each is a flat dict of arrays, with time as the first axis.

    Build one from such dicts, or get one from `load`, which leaves the values on disk until they are read.
    An index gives one episode, and a slice gives another `Episodes`.

    Args:
        episodes: The episodes. All must have the same fields, with the same shape of a step. A nested
            value takes a flat name, such as `obs/state`.
        metadata: Facts about the whole dataset, such as `env_id` and `fps`.
        episode_metadata: A dict of facts for each episode, such as its seed.

    Attributes:
        format: The format that the episodes were loaded from, or None.
        path: The path or URL that they were loaded from. None for episodes in memory or joined datasets.
        splits: The names of the dataset's splits, which `load` takes as `split`.
    """

    def __init__(
        self,
        episodes: Iterable[Mapping[str, ArrayLike]] | Source,
        metadata: Mapping[str, Any] | None = None,
        episode_metadata: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        source = episodes if isinstance(episodes, Source) else Memory(episodes, episode_metadata)
        self.source = source
        self._given_metadata = dict(metadata or {})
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
        """Facts about the whole dataset, such as `env_id` and `fps`."""
        return self.source.metadata | self._given_metadata

    @property
    def fields(self) -> dict[str, ArraySpec]:
        """The shape and dtype of one step of each field."""
        return self.source.fields

    @property
    def notes(self) -> list[str]:
        """Remarks from reading the dataset, in sentences, such as what was left out and why."""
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
        """Read one episode, or a part of it. Only that part is decoded.

        Args:
            index: The index of the episode. A negative one counts from the end.
            fields: The names of the fields to read. By default all are read.
            steps: A slice of consecutive steps. By default all are read.
        """
        index = self._locate(index)
        start, stop, stride = steps.indices(self.source.length(index))
        if fields is None:
            fields = self.fields
        names = [fields] if isinstance(fields, str) else list(fields)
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
        """Return the facts about one episode as a whole, such as its seed.

        Args:
            index: The index of the episode.
        """
        return dict(self.source.episode_metadata(self._locate(index)))

    def number(self, index: int) -> int:
        """The number that messages give an episode: its index before any were excluded."""
        return self.source.numbers[self._locate(index)] if self.source.numbers else index

    def rate(self, index: int) -> float | None:
        """One episode's steps per second, if known. Joined datasets may have several rates."""
        rate = self.metadata.get("fps") or self.source.rate(self._locate(index))
        return rate if isinstance(rate, int | float) else None

    def clip(self, index: int, name: str) -> Clip | None:
        """Where a camera's frames lie in a video, if they can be copied from there."""
        return self.source.clip(self._locate(index), name)

    def select(self, indices: Iterable[int] | Iterable[bool]) -> "Episodes":
        """Return some of the episodes, without reading any.

        Args:
            indices: The indices of the episodes, in the order wanted, or a boolean for each episode.
        """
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
        """Return the episodes that pass a test. The test runs once, when the result is first used.

        Args:
            keep: A function that takes an episode and returns whether to keep it. Only the fields that it
                looks up are read.
        """

        def is_kept(index: int) -> bool:
            answer = keep(LazyEpisode(self, index))
            if answer is None or np.size(answer) != 1:
                raise InputError(
                    "the function given to filter must return true or false for a whole episode, "
                    "such as episode['reward'].sum() > 0"
                )
            return bool(np.ravel(answer)[0])

        return self._subset(lambda: [own for index, own in enumerate(self._indices) if is_kept(index)])

    def map(self, change: Change) -> "Episodes":
        """Return the episodes as a function changes them. It runs again when an episode is read again.

        Args:
            change: A function that takes a copy of an episode and returns the new episode. It may change
                the fields and the length, but it must return the same fields for every episode.
        """
        return Episodes(Mapped(self, change))

    def transitions(self, n_step: int = 1, gamma: float = 0.99) -> Batch:
        """Return all n-step transitions as one batch, for offline RL.

        The TD target is `reward + discount * value(next_obs)`. `reward` is the discounted sum of up to
        `n_step` rewards within one episode. `discount` is 0 after a termination, and otherwise `gamma` to
        the power of the number of rewards in that sum.

        Args:
            n_step: The largest number of rewards in a sum.
            gamma: The discount factor, from 0 to 1.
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
        """Yield every step once, in shuffled batches. The dataset need not fit in memory.

        Args:
            size: The number of rows in a batch. The last batch may have fewer.
            seed: The seed for shuffling. With None, each call gives a different order.
            n_step: If given, the rows are n-step transitions, as from `transitions`, and not stored steps.
            gamma: The discount factor for those transitions.
            buffer_bytes: The size of the shuffle buffer. A larger one mixes the steps better.
        """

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
