"""What all readers share: mapping a format's stored keys to fields, by their usual names or a manifest."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from parl_agents.data.formats.guards import (
    MAX_EPISODE_STEPS,
    MAX_EPISODES,
    MAX_STEP_BYTES,
    Damaged,
    blame,
    limit,
    read_json,
    stored_spec,
)
from parl_agents.data.formats.selection import Parts, Selection
from parl_agents.data.formats.url import Location
from parl_agents.data.source import MAX_READ_BYTES, SPACES, TEXT, Source, check_names, within
from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.errors import InputError

# The manifest is added to each dataset we write, for what its format has no place for. See `Plan.manifest`.
MANIFEST = "parl_agents"
MANIFEST_VERSION = 1
IRREGULAR = "parl_agents_v1"  # episode metadata that fits no column of the layout, as JSON
NEXT = "\\next"  # added to a key: the same column, one row later. No field's name has a backslash.


Header = tuple[tuple[int, ...], np.dtype]  # a stored array's whole shape, and its dtype


@dataclass(frozen=True)
class ReadOptions:
    split: str | None = None
    fold_last_step: bool = False
    fill_missing_chunks: bool = False
    episode_length: int | str | None = None
    selection: Selection = field(default_factory=Selection)


def read_manifest(folder: Location) -> Any:
    path = folder / f"{MANIFEST}.json"
    return read_json(path) if path.exists() else None


def numbered(names: Iterable[str], pattern: str) -> list[str]:
    """The names that match `pattern`, ordered by the number that it captures."""
    found = [(int(match[1]), name) for name in names if (match := re.fullmatch(pattern, name))]
    return [name for _, name in sorted(found)]


def renamed(key: str, groups: Mapping[str, str]) -> str:
    """`key` with its leading group replaced as `groups` says."""
    return next((new + key[len(old) :] for old, new in groups.items() if within(key, old)), key)


def text_array(items: Any) -> np.ndarray:
    """An array of text from an array or list of `str` or UTF-8 `bytes`."""
    items = np.asarray(items, object)
    texts = [item.decode() if isinstance(item, bytes) else item for item in items.flat]
    limit(4 * len(texts) * max(map(len, texts), default=0), MAX_READ_BYTES, "the size of text in bytes")
    return np.array(texts, TEXT).reshape(items.shape)


def plain(value: Any) -> Any:
    """`value` in the types of JSON. Raises TypeError for what has no such form."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"a {type(value).__name__} is not a number, text, list or dict")


def manifest_entries(manifest: Any) -> dict[str, Any]:
    if manifest is not None and manifest["version"] != MANIFEST_VERSION:
        raise Damaged(f"it was written by a newer parl-agents (version {manifest['version']}); upgrade")
    return {} if manifest is None else manifest["fields"]


def usual_parts(names: Mapping[str, str], manifest: Any) -> Parts:
    """The fields before any renaming. A manifest overrides the keys' usual names, and sets their order."""
    entries, parts = manifest_entries(manifest), Parts()
    for key in dict.fromkeys([*entries, *names]):
        entry = entries[key] if key in entries else {"name": names[key]}
        if entry:  # None is a filler column, which is hidden
            if (name := entry["name"]) in parts:
                raise Damaged(f"{key!r} and {parts[name][0]!r} would both be the field {name!r}")
            parts[name] = [key]
    return parts


class Reader(Source):
    """A stored dataset. A subclass lists and fetches values by its own keys; this class makes them fields."""

    lengths: Sequence[int]
    manifest: Any = None

    def __init__(self, format: str, path: Location, options: ReadOptions) -> None:
        super().__init__(format, path)
        self.selection = options.selection

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        raise NotImplementedError

    def file(self, index: int) -> Location:
        """The file to name when episode `index` cannot be read."""
        return self.path

    def members(self, split: str) -> Sequence[int]:
        """The episodes in one of `self.splits`."""
        return range(self.count)

    def set_lengths(self, lengths: Sequence[int]) -> None:
        """Set all lengths at once. A format that cannot list them overrides `length` instead."""
        self.lengths, self.count = lengths, limit(len(lengths), MAX_EPISODES, "the number of episodes")
        if not lengths:
            raise Damaged("it holds no episodes")
        if min(lengths) < 1:
            raise Damaged(f"episode {lengths.index(min(lengths))} has {min(lengths)} steps")
        limit(max(lengths), MAX_EPISODE_STEPS, "the length of an episode")

    def skip(self, key: str, reason: str) -> None:
        self.notes.append(f"{key!r} in the source is left out: {reason}.")

    def wanted(self, names: Mapping[str, str], manifest: Any) -> set[str]:
        """The keys that `fields=` asks for. The files of the others need not even exist."""
        parts = self.selection.renamed(usual_parts(names, manifest))
        return {key for name, keys in parts.items() if self.selection.wants(name) for key in keys}

    def declare(self, stored: Mapping[str, ArraySpec], names: Mapping[str, str], manifest: Any) -> None:
        """Set the fields from each key's usual name, and the stored spec of those that are wanted."""
        usual = usual_parts(names, manifest)
        self.declare_parts(stored, usual, self.selection.renamed(usual), manifest)

    def declare_parts(
        self, stored: Mapping[str, ArraySpec], usual: Parts, parts: Parts, manifest: Any
    ) -> None:
        entries, self.manifest = manifest_entries(manifest), manifest
        if manifest is not None:
            self.metadata = dict(manifest["metadata"])
        self.stored, self.parts = dict(stored), self.selection.chosen(parts, self.path)
        self._restored: dict[str, ArraySpec] = {}
        for key in (key for keys in self.parts.values() for key in keys):
            if key not in stored:
                raise Damaged(f"it was written with {key!r}, which is now missing")
            spec, entry = stored[key], entries.get(key, {})
            limit(step_bytes(spec), MAX_STEP_BYTES, f"the size in bytes of one step of {key!r}")
            if "shape" in entry:
                spec = stored_spec(entry["shape"], entry["dtype"])
                if math.prod(spec.shape) != math.prod(stored[key].shape):
                    raise Damaged(f"a step of {key!r} has shape {stored[key].shape}, not {spec.shape}")
            self._restored[key] = spec
        self.fields = {name: self._joined_spec(name, keys) for name, keys in self.parts.items()}
        if not self.fields:
            raise Damaged("it holds no fields")
        try:
            check_names(self.fields)
        except InputError as error:
            raise Damaged(str(error)) from error
        self.native.keys = {
            name: keys[0] for name, keys in self.parts.items() if usual.get(name) == keys == keys[:1]
        }
        self._update_metadata(usual)

    def _joined_spec(self, name: str, keys: Sequence[str]) -> ArraySpec:
        specs = [self._restored[key] for key in keys]
        if len(specs) == 1:
            return specs[0]
        for key, spec in zip(keys, specs, strict=True):
            if spec.dtype == TEXT or len(spec.shape) > 2:
                raise Damaged(
                    f"{key!r} holds text or pictures, so it cannot be part of the vector {name!r}; "
                    "give it a name of its own with --rename"
                )
        width = sum(math.prod(spec.shape) for spec in specs)
        return ArraySpec((width,), np.result_type(*(spec.dtype for spec in specs)))

    def _update_metadata(self, usual: Parts) -> None:
        """Make the metadata's spaces, column labels and video list match the chosen and renamed fields."""
        metadata = self.metadata = dict(self.metadata)
        was = {name: old for old, keys in usual.items() for name, own in self.parts.items() if own == keys}
        for space, group in SPACES.items():
            members = [name for name in usual | self.parts if within(name, group)]
            if any(was.get(name) != name for name in members):
                metadata.pop(space, None)
        if isinstance(known := metadata.get("names", {}), dict):
            labels = {name: value for name, value in known.items() if name not in usual}
            for name, keys in self.parts.items():
                if was.get(name) in known:
                    labels[name] = known[was[name]]
                elif self.fields[name].shape == (len(keys),) != (1,):
                    labels[name] = keys
            if labels or known:
                metadata["names"] = labels
        if isinstance(videos := metadata.get("videos"), list):
            metadata["videos"] = [name for name in self.parts if was.get(name) in videos]

    def length(self, index: int) -> int:
        return self.lengths[index]

    def read(self, index: int, name: str, start: int, stop: int) -> np.ndarray:
        parts = [self._read_key(index, key, start, stop) for key in self.parts[name]]
        if len(parts) == 1:
            return parts[0]
        return np.hstack([part.reshape(stop - start, -1) for part in parts], dtype=self.fields[name].dtype)

    def _read_key(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        spec = self._restored[key]
        with blame(self.file(index)):
            values = self.fetch(index, key, start, stop)
            if values.shape != (expected := (stop - start, *self.stored[key].shape)):
                raise Damaged(f"{key!r} of episode {index} has shape {values.shape}, not {expected}")
            cast = values.astype(spec.dtype, copy=False)
            if not np.can_cast(values.dtype, spec.dtype) and not np.array_equal(cast, values):
                raise Damaged(f"{key!r} of episode {index} is {values.dtype}, and does not fit {spec.dtype}")
            return cast.reshape(len(cast), *spec.shape)

    def episode_metadata(self, index: int) -> dict[str, Any]:
        with blame(self.file(index)):
            metadata = plain(self.fetch_metadata(index))
            irregular = json.loads(metadata.pop(IRREGULAR, "{}"))
            return metadata | irregular
