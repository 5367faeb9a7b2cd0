"""What every reader shares: field names, limits, and errors that name the file."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from parl_agents.data.source import MAX_READ_BYTES, TEXT, Source, check_names, spec_of, within
from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.errors import InputError

# The manifest is our own addition to a dataset: what its layout has no place for. See `Plan.manifest`.
MANIFEST = "parl_agents"
MANIFEST_VERSION = 1
IRREGULAR = "parl_agents_v1"  # episode metadata that fits no column of the layout, as JSON
NEXT = "\\next"  # added to a key: the same column, one row later. No field's name has a backslash.

MAX_EPISODES = 10_000_000
MAX_EPISODE_STEPS = 100_000_000
MAX_STEP_BYTES = 256 << 20
MAX_METADATA_BYTES = 256 << 20
MAX_PIECE_BYTES = 2 << 30  # a chunk, record or row group: whatever can only be decoded whole


@dataclass(frozen=True)
class ReadOptions:
    split: str | None = None
    fold_last_step: bool = False
    fill_missing_chunks: bool = False


class Damaged(Exception):
    """A fault in a file. The nearest `blame` adds the file's name."""


@contextmanager
def blame(path: object) -> Iterator[None]:
    """Turn any failure to make sense of `path` into an error that names it."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except Damaged as error:
        raise InputError(f"{path}: {error}") from error
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} is missing; copy or download it again") from error
    except Exception as error:  # On bad bytes, the libraries raise every kind there is.
        raise InputError(
            f"{path} is damaged or not in the layout it seems ({type(error).__name__}: {error}); "
            "copy or download it again"
        ) from error


def limit(size: int, most: int, what: str) -> int:
    """Return a size that a file claims, once it is known to be sane."""
    if not 0 <= size <= most:
        raise Damaged(f"{what} is given as {size:,}; the limit is {most:,}")
    return size


def check_split(split: str, splits: Sequence[str]) -> None:
    if split not in splits:
        raise Damaged(f"there is no split {split!r}; its splits: {', '.join(splits) or 'none'}")


def stored_spec(shape: Iterable[int], dtype: DTypeLike) -> ArraySpec:
    """The spec that a file claims for one step."""
    try:
        return spec_of(shape, dtype)
    except InputError as error:
        raise Damaged(f"a step cannot be {dtype} of shape {shape}") from error


def read_text(path: Path) -> str:
    with blame(path):
        limit(path.stat().st_size, MAX_METADATA_BYTES, "the size in bytes")
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path) -> Any:
    with blame(path):
        return json.loads(read_text(path))


def read_manifest(folder: Path) -> Any:
    path = folder / f"{MANIFEST}.json"
    return read_json(path) if path.exists() else None


def inside(root: Path, relative: str) -> Path:
    """The existing file that a dataset's metadata names, which must lie in the dataset's folder."""
    path, home = root / relative, root.resolve()
    spelled = PureWindowsPath(relative)  # splits at both kinds of slash
    # In a Hugging Face cache every file is a link into the blobs/ of the same repository.
    blobs = [folder.parent / "blobs" for folder in home.parents if folder.name == "snapshots"]
    if spelled.anchor or ".." in spelled.parts or not any(map(path.resolve().is_relative_to, [home, *blobs])):
        raise Damaged(f"the path {relative!r} leads outside the dataset's folder")
    if not path.is_file():
        raise InputError(f"{path} is missing; copy or download it again")
    return path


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


class Reader(Source):
    """A dataset on disk. A layout lists and fetches values under its own keys; this class does the rest."""

    path: Path
    lengths: Sequence[int]

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        raise NotImplementedError

    def file(self, index: int) -> Path:
        """The file to name when episode `index` cannot be read."""
        return self.path

    def members(self, split: str) -> Sequence[int]:
        """The episodes in one of `self.splits`."""
        return range(self.count)

    def set_lengths(self, lengths: Sequence[int]) -> None:
        """For a layout that lists them. The others override `length`."""
        self.lengths, self.count = lengths, limit(len(lengths), MAX_EPISODES, "the number of episodes")
        if not lengths:
            raise Damaged("it holds no episodes")
        if min(lengths) < 1:
            raise Damaged(f"episode {lengths.index(min(lengths))} has {min(lengths)} steps")
        limit(max(lengths), MAX_EPISODE_STEPS, "the length of an episode")

    def skip(self, key: str, reason: str) -> None:
        self.notes.append(f"{key!r} in the source is left out: {reason}.")

    def declare(self, stored: Mapping[str, ArraySpec], names: Mapping[str, str], manifest: Any) -> None:
        """Set the fields from each key's stored spec and usual name, which a manifest overrides."""
        entries = {}
        if manifest is not None:
            if manifest["version"] != MANIFEST_VERSION:
                raise Damaged(
                    f"it was written by a newer parl-agents (version {manifest['version']}); upgrade"
                )
            entries, self.metadata = manifest["fields"], dict(manifest["metadata"])
        self.stored, self.fields = dict(stored), {}
        self._keys: dict[str, str] = {}
        for key, spec in stored.items():
            limit(step_bytes(spec), MAX_STEP_BYTES, f"the size in bytes of one step of {key!r}")
            entry = entries.get(key, {"name": names[key]})
            if entry is None:
                continue
            name = entry["name"]
            if "shape" in entry:
                spec = stored_spec(entry["shape"], entry["dtype"])
                if math.prod(spec.shape) != math.prod(stored[key].shape):
                    raise Damaged(f"a step of {key!r} has shape {stored[key].shape}, not {spec.shape}")
            if name in self.fields:
                raise Damaged(f"{key!r} and {self._keys[name]!r} would both be the field {name!r}")
            self._keys[name], self.fields[name] = key, spec
        if lost := [key for key, entry in entries.items() if entry and key not in stored]:
            raise Damaged(f"it was written with {', '.join(map(repr, lost))}, which is now missing")
        if not self.fields:
            raise Damaged("it holds no fields")
        try:
            check_names(self.fields)
        except InputError as error:
            raise Damaged(str(error)) from error
        order = {entry["name"]: place for place, entry in enumerate(filter(None, entries.values()))}
        self.fields = dict(sorted(self.fields.items(), key=lambda field: order.get(field[0], len(order))))

    def length(self, index: int) -> int:
        return self.lengths[index]

    def read(self, index: int, name: str, start: int, stop: int) -> np.ndarray:
        key, spec = self._keys[name], self.fields[name]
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
