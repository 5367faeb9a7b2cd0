"""Guards against damaged or hostile files: limits on what is read, and errors that name the file."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from numpy.typing import DTypeLike

from parl_agents.data.formats.url import Location, Url
from parl_agents.data.source import spec_of
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError

LFS_POINTER = b"version https://git-lfs.github.com/spec/"
MAX_EPISODES = 10_000_000
MAX_EPISODE_STEPS = 100_000_000
MAX_STEP_BYTES = 256 << 20
MAX_METADATA_BYTES = 256 << 20
MAX_CONSTANT_ITEMS = 4096  # the largest array kept as metadata
MAX_PIECE_BYTES = 2 << 30  # a chunk, record or row group: whatever can only be decoded whole


class Damaged(Exception):
    """A fault in a file. The enclosing `blame(path)` turns it into an InputError that names the file."""


@contextmanager
def blame(path: object) -> Iterator[None]:
    """Turn any failure to make sense of `path` into an error that names it."""
    try:
        yield
    except (InputError, PermissionError, ConnectionError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} is missing; copy or download it again") from error
    except Exception as error:  # On bad bytes, the libraries raise every kind there is.
        refuse_pointer(path)
        if isinstance(error, Damaged):
            raise InputError(f"{path}: {error}") from error
        raise InputError(
            f"{path} is damaged or not in the layout it seems ({type(error).__name__}: {error}); "
            "copy or download it again"
        ) from error


def first_bytes(path: Location, count: int) -> bytes:
    with path.open("rb", buffering=0) as file:
        return file.read(count)


def refuse_pointer(path: object) -> None:
    """Raise if `path` is a Git LFS pointer, which a clone without LFS has in place of each large file."""
    try:
        if not isinstance(path, Path | Url) or first_bytes(path, len(LFS_POINTER)) != LFS_POINTER:
            return
    except OSError:
        return
    raise InputError(f"{path} is a Git LFS pointer, not the file itself; fetch that with: git lfs pull")


def limit(size: int, most: int, what: str) -> int:
    """Return a size that a file claims, after checking that it is from 0 to `most`."""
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


def read_text(path: Location) -> str:
    with blame(path):
        limit(path.stat().st_size, MAX_METADATA_BYTES, "the size in bytes")
        return path.read_bytes().decode("utf-8-sig")


def read_json(path: Location) -> Any:
    with blame(path):
        return json.loads(read_text(path))


def check_relative(relative: str, leaves: bool = False) -> None:
    spelled = PureWindowsPath(relative)  # splits at both kinds of slash
    if leaves or spelled.anchor or ".." in spelled.parts:
        raise Damaged(f"the path {relative!r} leads outside the dataset's folder")


def inside(root: Location, relative: str) -> Any:
    """The file that a dataset's metadata names, which must lie in its folder and, on disk, must exist."""
    check_relative(relative)
    if isinstance(root, Path):
        path, home = root / relative, root.resolve()
        # In a Hugging Face cache every file is a link into the blobs/ of the same repository.
        blobs = [folder.parent / "blobs" for folder in home.parents if folder.name == "snapshots"]
        check_relative(relative, leaves=not any(map(path.resolve().is_relative_to, [home, *blobs])))
        if not path.is_file():
            raise InputError(f"{path} is missing; copy or download it again")
    return root / relative
