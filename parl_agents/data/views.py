"""Episodes made from other episodes as they are read: changed by a function, or several sets as one."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parl_agents.data.source import (
    SPACES,
    TEXT,
    Clip,
    Readable,
    Source,
    as_episode,
    check_names,
    part_labels,
    spec_of,
    within,
)
from parl_agents.data.specs import ArraySpec
from parl_agents.data.trajectories import Trajectories
from parl_agents.errors import InputError
from parl_agents.transforms.images import image_shape, is_image
from parl_agents.transforms.units import sizes, unit_factor

Change = Callable[[dict[str, np.ndarray]], Mapping[str, ArrayLike]]
SAME_RATE = 0.005  # a relative tolerance, so that 29.97 counts as 30
UNIT_EPISODES = 10  # sampled from each dataset to compare their units


class LazyEpisode(Mapping[str, np.ndarray]):
    """One episode, whose fields are read when they are looked up."""

    def __init__(self, episodes: Readable, index: int) -> None:
        self._episodes, self._index = episodes, index

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise KeyError(f"there is no field {name!r}; the fields are {', '.join(self)}")
        return self._episodes.read(self._index, [name])[name].copy()

    def __contains__(self, name: object) -> bool:
        return name in self._episodes.fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._episodes.fields)

    def __len__(self) -> int:
        return len(self._episodes.fields)


class View(Source):
    """Other episodes, changed in some way."""

    def __init__(self, episodes: Readable) -> None:
        super().__init__(episodes.format, episodes.path)
        self.episodes = episodes
        self.notes = episodes.notes
        self.origins = episodes.source.origins
        self.native = episodes.source.native

    def rate(self, index: int) -> float | None:
        return self.episodes.rate(index)

    def episode_metadata(self, index: int) -> dict[str, Any]:
        return self.episodes.episode_metadata(index)

    def close(self) -> None:
        self.episodes.close()


class Mapped(View):
    """Each episode as `change` returns it. The first episode sets the fields, and the latest is cached."""

    def __init__(self, episodes: Readable, change: Change) -> None:
        super().__init__(episodes)
        self._change = change
        # The function may fix a conflict of units, but not one of rates.
        self.conflicts = {about: text for about, text in episodes.source.conflicts.items() if about == "fps"}
        self._lengths: dict[int, int] = {}
        self._last: tuple[int, dict[str, np.ndarray]] | None = None

    @cached_property
    def count(self) -> int:  # type: ignore[override]
        return len(self.episodes)

    @cached_property
    def fields(self) -> dict[str, ArraySpec]:  # type: ignore[override]
        first = self._episode(0) if self.count else {}
        check_names(first)
        return {name: spec_of(values.shape[1:], values.dtype) for name, values in first.items()}

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The metadata, without the spaces and column labels of the fields that were changed."""
        before, after = (self.episodes[0], self._episode(0)) if self.count else ({}, {})
        changed = [name for name in before | after if not _same(before.get(name), after.get(name))]
        metadata = dict(self.episodes.metadata)
        for space, group in SPACES.items():
            if any(within(name, group) for name in changed):
                metadata.pop(space, None)
        if isinstance(labels := metadata.get("names"), dict):
            metadata["names"] = {name: value for name, value in labels.items() if name not in changed}
        return metadata

    def _episode(self, index: int) -> dict[str, np.ndarray]:
        if self._last is None or self._last[0] != index:
            self._last = None
            # Copies, so that a function which works in place leaves episodes in memory as they were.
            made = self._change({name: values.copy() for name, values in self.episodes[index].items()})
            if made is None:
                raise InputError("the function given to map returned None; it must return the episode")
            episode = as_episode(made, index)
            length = len(next(iter(episode.values())))
            if self._lengths.setdefault(index, length) != length:
                raise InputError(
                    f"map gave episode {index} {self._lengths[index]} steps, then {length}. It runs at "
                    "each read, so keep a random result with Episodes(episodes.map(change))"
                )
            self._last = index, episode
        return self._last[1]

    def length(self, index: int) -> int:
        if index not in self._lengths:
            self._episode(index)
        return self._lengths[index]

    def read(self, index: int, name: str, start: int, stop: int) -> np.ndarray:
        spec, episode = self.fields[name], self._episode(index)
        if episode.keys() != self.fields.keys():
            raise InputError(f"map gave episode {index} {list(episode)}, but episode 0 {list(self.fields)}")
        values = episode[name][start:stop]
        if values.shape[1:] == spec.shape and (values.dtype.kind == "U") == (spec.dtype == TEXT):
            cast = values.astype(spec.dtype)
            if cast.dtype == values.dtype or _same(cast, values):
                return cast
        raise InputError(
            f"map made a step of {name!r} {values.dtype} {values.shape[1:]} in episode {index} but "
            f"{spec.dtype} {spec.shape} in episode 0; all episodes must agree"
        )

    def close(self) -> None:
        self._last = None
        super().close()


class Joined(Source):
    """Several datasets, one after the other."""

    def __init__(self, parts: Sequence[Readable]) -> None:
        formats = {part.format for part in parts}
        super().__init__(formats.pop() if len(formats) == 1 else None)
        self._parts, self._current = parts, parts[0]
        # The fields are final once the lengths are known.
        self._starts = [0, *itertools.accumulate(len(part.lengths) for part in parts)]
        self.count, self.native = self._starts[-1], parts[0].source.native
        self.origins = [path for part in parts for path in part.source.origins]
        self._titles = [str(part.path or f"set {place}") for place, part in enumerate(parts)]
        for title, part in zip(self._titles, parts, strict=True):
            self.notes += [f"{title}: {note}" for note in part.notes]
            part.close()
        names = dict.fromkeys(name for part in parts for name in part.fields)
        self.fields = {name: self._common_spec(name) for name in names}
        for key in dict.fromkeys(key for part in parts for key in part.metadata):
            values = [part.metadata.get(key) for part in parts]
            if all(repr(value) == repr(values[0]) for value in values):
                self.metadata[key] = values[0]
            elif key in ("fps", "env_id", "env_args", "names", *SPACES):
                self.notes.append(f"The sources do not agree on {key!r}, so the whole has none.")
        self._compare_rates()
        self._compare_units()

    def _compare_rates(self) -> None:
        rates = {
            part.rate(0): title for title, part in zip(self._titles, self._parts, strict=True) if len(part)
        }
        known = sorted(rate for rate in rates if rate)
        if known and (fastest := known[-1]) > (slowest := known[0]) * (1 + SAME_RATE):
            self.conflicts["fps"] = (
                f"{rates[slowest]} has {slowest:g} steps a second and {rates[fastest]} has {fastest:g}; "
                f"join them with data convert --fps {slowest:g}"
            )

    def _compare_units(self) -> None:
        """Compare each dataset with the next in scale. The extremes of many small ones differ by chance."""
        measured: dict[str, list[tuple[str, np.ndarray]]] = {}
        for title, part in zip(self._titles, self._parts, strict=True):
            with closing(part):
                for name, values in Trajectories(part).sample_fields(UNIT_EPISODES).items():
                    measured.setdefault(name, []).append((title, sizes(values)))
        for name, each in measured.items():
            each.sort(key=lambda pair: np.nansum(pair[1]))
            for (other, smaller), (title, larger) in itertools.pairwise(each):
                if factor := unit_factor(larger, smaller):
                    self.conflicts[name] = (
                        f"{name!r} is {factor:.3g} times as large in {title} as in {other}, as if in other "
                        "units; rescale one with Episodes.map. If that is as it should be, join their "
                        "episodes in Python, as [*first, *second]"
                    )

    def _common_spec(self, name: str) -> ArraySpec:
        first = next(place for place, part in enumerate(self._parts) if name in part.fields)
        model, labels = self._parts[first].fields[name], part_labels(self._parts[first], name)
        first_scale = _white_level(self._parts[first], name)
        for title, part in zip(self._titles, self._parts, strict=True):
            spec, own_labels = part.fields.get(name), part_labels(part, name)
            if spec is None:
                problem = f"{title} lacks it"
            elif not _fits(name, spec, model):
                problem = (
                    f"a step is {model.dtype} {model.shape} there and {spec.dtype} {spec.shape} in {title}"
                )
            elif (scale := _white_level(part, name)) not in (None, first_scale or scale):
                problem = f"its frames are from 0 to {first_scale} there and to {scale} in {title}"
            elif own_labels != labels and sorted(own_labels) == sorted(labels):
                problem = f"its parts are {labels} there and {own_labels} in {title}"
            else:
                continue
            raise InputError(
                f"the sources do not fit together: {name!r} is in {self._titles[first]}, but {problem}. "
                "Leave it out with --fields, or make the names agree with --rename, in data convert or load"
            )
        return spec_of(model.shape, np.result_type(*(part.fields[name].dtype for part in self._parts)))

    def _locate(self, index: int) -> tuple[Readable, int]:
        place = bisect.bisect_right(self._starts, index) - 1
        if self._parts[place] is not self._current:
            self._current.close()  # there may be more sources than a process can keep open
        self._current = self._parts[place]
        return self._current, index - self._starts[place]

    def length(self, index: int) -> int:
        place = bisect.bisect_right(self._starts, index) - 1
        return int(self._parts[place].lengths[index - self._starts[place]])

    def read(self, index: int, name: str, start: int, stop: int) -> np.ndarray:
        part, own = self._locate(index)
        return part.read(own, [name], slice(start, stop))[name].astype(self.fields[name].dtype, copy=False)

    def episode_metadata(self, index: int) -> dict[str, Any]:
        part, own = self._locate(index)
        return part.episode_metadata(own)

    def rate(self, index: int) -> float | None:
        part, own = self._locate(index)
        return part.rate(own)

    def clip(self, index: int, name: str) -> Clip | None:
        part, own = self._locate(index)
        return part.clip(own, name)

    def close(self) -> None:
        self._current.close()


def _fits(name: str, spec: ArraySpec, model: ArraySpec) -> bool:
    """Whether two specs can be joined. Dtypes may differ, except where that changes the meaning.

    Floats and integers cannot mix in an image, whose scale they set, or in a scalar action, which they
    make continuous or discrete.
    """
    if spec.shape != model.shape or (spec.dtype == TEXT) != (model.dtype == TEXT):
        return False
    kind_matters = is_image(spec) or is_image(model) or (within(name, "action") and not spec.shape)
    return not kind_matters or (spec.dtype.kind == "f") == (model.dtype.kind == "f")


def _white_level(episodes: Readable, name: str) -> int | None:
    """The value of white, 1 or 255, in an RGB field of floats. It is judged by the first frame."""
    spec = episodes.fields[name]
    if not (len(episodes) and spec.dtype.kind == "f" and is_image(spec) and image_shape(spec.shape)[0] == 3):
        return None
    with closing(episodes):
        brightest = episodes.read(0, [name], slice(1))[name].max()
    if brightest > 0:
        return 1 if brightest <= 1 else 255
    return None


def refuse_conflicts(episodes: Readable) -> None:
    """Raise if joined datasets disagree. They may be inspected, but not trained on or saved as one."""
    for conflict in episodes.source.conflicts.values():
        raise InputError(f"the sources do not fit together: {conflict}")


def _same(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    if one is None or other is None:
        return False
    return np.array_equal(one, other, equal_nan=one.dtype.kind == other.dtype.kind == "f")
