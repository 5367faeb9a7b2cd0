"""What every writer shares: which column holds which field, streaming in blocks, and saying what was lost."""

import json
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.console import ProgressBar
from parl_agents.data.blocks import spans
from parl_agents.data.episodes import Episodes
from parl_agents.data.formats.images import is_camera
from parl_agents.data.formats.reading import IRREGULAR, MANIFEST, MANIFEST_VERSION, NEXT, plain, renamed
from parl_agents.data.source import TEXT, Native, within
from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.errors import InputError

FLAG = ArraySpec((), bool)

Rows = Callable[[int, int, int], np.ndarray]  # episode, start, stop
Tail = Callable[[int], np.ndarray]  # episode


@dataclass
class Column:
    """The values to store under one key. `tail` gives an episode's extra last row, if the format has one."""

    spec: ArraySpec
    rows: Rows
    tail: Tail | None = None


def stored_key(name: str, groups: Mapping[str, str], reserved: Collection[str] = ()) -> str:
    """A format's key for a field. One that would clash with a key of the format gets a leading "_"."""
    top = name.partition("/")[0]
    return f"_{name}" if top not in groups and top in {*groups.values(), *reserved} else renamed(name, groups)


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2), encoding="utf-8")


class Plan:
    """The plan of one write. A format assigns the fields to its keys, then streams `columns` to disk."""

    def __init__(
        self, episodes: Episodes, format: str, metadata: Mapping[str, Any], video: bool | None, progress: bool
    ) -> None:
        if not len(episodes):
            raise InputError("there are no episodes to save")
        self.lengths = episodes.lengths.tolist()  # first: the fields are final once these are known
        self.episodes, self.fields = episodes, episodes.fields
        self.grows = False  # true for a recording: no choice may then depend on the values seen so far
        self.video, self._progress = video, progress
        self.native = episodes.source.native if episodes.format == format else Native()
        self.notes = list(episodes.notes)
        self.metadata = self._plain(metadata, "metadata")
        fps = self.metadata.get("fps", 1)
        if not isinstance(fps, int | float) or not 0 < fps < math.inf:
            raise InputError(f"fps must be a positive number, not {fps!r}")
        self.columns: dict[str, Column] = {}
        self._entries: dict[str, dict[str, Any] | None] = {}

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def members(self, group: str) -> list[str]:
        return [name for name in self.fields if within(name, group)]

    def field(self, name: str) -> Rows:
        return lambda index, start, stop: self.episodes.read(index, [name], slice(start, stop))[name]

    def keep(self, key: str, name: str, spec: ArraySpec | None = None) -> str:
        """Store a field under `key`, or a similar key if that is taken, and return the key used.

        `spec` is the shape and dtype to store, if the format cannot hold the field's own.
        """
        while clash := next((old for old in self._entries if within(old, key) or within(key, old)), None):
            key = f"{clash}_{key[len(clash) :]}" if within(key, clash) else f"{key}_"
        stored, rows = spec or self.fields[name], self.field(name)
        self.columns[key] = Column(
            stored, lambda *where: rows(*where).reshape(-1, *stored.shape).astype(stored.dtype, copy=False)
        )
        self._enter(key, name, stored)
        return key

    def fill(self, key: str, spec: ArraySpec, rows: Rows) -> None:
        """Store a column that the layout's own tool needs and `load` will not show."""
        self.columns[key] = Column(spec, lambda *where: rows(*where).astype(spec.dtype, copy=False))
        self.hide(key)

    def hide(self, key: str) -> None:
        self._entries[key] = None

    def any_flag(self, names: Collection[str]) -> Rows:
        """Whether any of the named fields, of those that exist, is set."""
        sources = [self.field(name) for name in names if name in self.fields]

        def rows(index: int, start: int, stop: int) -> np.ndarray:
            flags = np.zeros(stop - start, bool)
            for source in sources:
                flags |= source(index, start, stop).reshape(len(flags), -1).any(axis=1)
            return flags

        return rows

    def fill_flag(self, key: str, names: Collection[str], spec: ArraySpec = FLAG) -> None:
        self.fill(key, spec, self.any_flag(names))

    def fill_joined_action(self, key: str) -> None:
        """For a layout that wants one action array: the parts of a nested action, side by side."""
        names = sorted(name for name in self.members("action") if self.fields[name].dtype != TEXT)
        if not names or "action" in self.fields:
            return
        width = sum(math.prod(self.fields[name].shape) for name in names)
        dtype = np.result_type(*(self.fields[name].dtype for name in names))
        self.fill(
            key,
            ArraySpec((width,), dtype),
            lambda index, start, stop: np.hstack(
                [self.field(name)(index, start, stop).reshape(stop - start, -1) for name in names]
            ),
        )

    def has_next(self, name: str) -> bool:
        """Whether `name` has a partner, such as next_obs for obs, that gives its value one step later."""
        return self.fields.get(f"next_{name}") == self.fields[name]

    def keep_final(self, key: str, name: str) -> Tail:
        """Store `next_NAME` as the rows of `key`, shifted by one. Returns the reader of its last row."""
        spec, now, later = self.columns[key].spec, self.field(name), self.field(f"next_{name}")
        self._enter(key + NEXT, f"next_{name}", spec)
        warning = (
            f"'next_{name}' is not always the next {name!r}; only each episode's last row of it is kept."
        )

        def final(index: int) -> np.ndarray:
            length = self.lengths[index]
            if warning not in self.notes:
                for start, stop in spans(length - 1, step_bytes(self.fields[name])):
                    pair = now(index, start + 1, stop + 1), later(index, start, stop)
                    if not np.array_equal(*pair, equal_nan=pair[0].dtype.kind == "f"):
                        self.note(warning)
            return later(index, length - 1, length).reshape(1, *spec.shape).astype(spec.dtype, copy=False)

        return final

    def last_row(self, column: Column) -> Tail:
        return lambda index: column.rows(index, self.lengths[index] - 1, self.lengths[index])

    def as_pixels(self, name: str) -> ArraySpec | None:
        """The uint8 spec of a camera that fits one losslessly. Push-T, for one, keeps bytes as float32."""
        spec = self.fields[name]
        if not is_camera(spec) or (spec.dtype != np.uint8 and (spec.dtype.kind != "f" or self.grows)):
            return None
        if spec.dtype != np.uint8:
            for block in self.scan_with_next(name):
                if not (block.min() >= 0 and block.max() <= 255 and (block == block.astype(np.uint8)).all()):
                    return None
        return ArraySpec(spec.shape, np.uint8)

    def indices(self) -> Iterator[int]:
        """Count through the episodes, showing progress."""
        with closing(ProgressBar(len(self.lengths), "episodes", self._progress)) as bar:
            for index in range(len(self.lengths)):
                yield index
                bar.move_to(index + 1)

    def blocks(self, index: int, column: Column) -> Iterator[np.ndarray]:
        for start, stop in spans(self.lengths[index], step_bytes(column.spec)):
            yield column.rows(index, start, stop)
        if column.tail:
            yield column.tail(index)

    def scan(self, name: str) -> Iterator[np.ndarray]:
        """One field over all episodes, for a decision that must come before the writing."""
        for index in range(len(self.lengths)):
            yield from self.blocks(index, Column(self.fields[name], self.field(name)))

    def scan_with_next(self, name: str) -> Iterator[np.ndarray]:
        yield from self.scan(name)
        if self.has_next(name):
            yield from self.scan(f"next_{name}")

    def episode_metadata(self, index: int) -> dict[str, Any]:
        return self._plain(self.episodes.episode_metadata(index), "episode metadata")

    def native_attributes(self, group: str) -> dict[str, Any]:
        """The metadata that a source in this same layout had on that group."""
        keys = self.native.attributes.get(group, [])
        return {key: self.metadata[key] for key in keys if key in self.metadata}

    def episode_columns(self, reserved: Collection[str] = ()) -> dict[str, np.ndarray]:
        """Episode metadata, a row per episode. What fits no plain column goes into one of JSON text."""
        rows = list(map(self.episode_metadata, range(len(self.lengths))))
        columns = {}
        for key in dict.fromkeys(key for row in rows for key in row):
            if re.fullmatch(r"\w+", key, re.ASCII) and key not in {*reserved, IRREGULAR}:
                column = regular([row.get(key) for row in rows])
                if column is not None:
                    columns[key] = column
        rest = [{key: value for key, value in row.items() if key not in columns} for row in rows]
        if any(rest):
            columns[IRREGULAR] = np.array(list(map(json.dumps, rest)), object)
        return columns

    def manifest(self, **more: Any) -> dict[str, Any]:
        """What `load` needs to restore the same fields: each key's field name, or None for a filler."""
        order = {name: place for place, name in enumerate(self.fields)}
        entries = sorted(self._entries.items(), key=lambda item: order[item[1]["name"]] if item[1] else -1)
        return {"version": MANIFEST_VERSION, "fields": dict(entries), "metadata": self.metadata, **more}

    def stores_as(self, manifest: Mapping[str, Any]) -> bool:
        return json.loads(json.dumps(self._entries)) == manifest["fields"]

    def write_manifest(self, folder: Path, **more: Any) -> None:
        write_json(folder / f"{MANIFEST}.json", self.manifest(**more))

    def _enter(self, key: str, name: str, stored: ArraySpec) -> None:
        spec = self.fields[name]
        restore = {} if spec == stored else {"shape": spec.shape, "dtype": spec.dtype.name}
        self._entries[key] = {"name": name, **restore}

    def _plain(self, metadata: Mapping[str, Any], what: str) -> dict[str, Any]:
        kept = {}
        for key, value in metadata.items():
            try:
                kept[str(key)] = plain(value)
            except TypeError as error:
                self.note(f"The {what} {key!r} is dropped: {error}.")
        return kept


def regular(values: list[Any]) -> np.ndarray | None:
    """`values` as one array, if that changes none of them."""
    if all(isinstance(value, str) and "\0" not in value for value in values):
        return np.array(values, object)
    try:
        column = np.array(values)
    except ValueError:
        return None
    fits = column.dtype.kind in "biuf" and 0 < column[0].size <= 1024
    return column if fits and repr(column.tolist()) == repr(values) else None
