"""Writing files and folders so that a crash leaves the old version or the new one, never half."""

import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]
PARTIAL = ".partial-"
HELD_SECONDS = 1.5  # how long to wait for another program to close a file


def user_path(path: StrPath) -> Path:
    """Expand a leading ~, which a shell leaves alone in --output=~/run."""
    return Path(os.path.expanduser(path))


def refuse_existing(path: StrPath, overwrite: bool) -> None:
    """Raise unless `path` is free, an empty folder, or may be replaced."""
    path = user_path(path)
    if not overwrite and path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise FileExistsError(f"{path} already exists; choose another name, or pass --overwrite")


def _refuse_full_folder(folder: Path) -> None:
    if any(folder.iterdir()):
        raise IsADirectoryError(f"{folder} is a folder that holds files; choose another name")


@contextmanager
def atomic(
    path: StrPath,
    overwrite: bool = True,
    durable: bool = False,
    check_folder: Callable[[Path], None] = _refuse_full_folder,
) -> Iterator[Path]:
    """Yield a scratch path. The file or folder made there takes the place of `path` on success.

    A file is synced first; the files of a folder only if `durable`. If `path` is a folder, `check_folder`
    raises unless all that it holds may be deleted.
    """
    path = Path(os.path.abspath(user_path(path)))
    refuse_existing(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_in(path.parent) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        refuse_existing(path, overwrite)
        if draft.is_file():
            sync(draft)
        if durable:
            for file in draft.rglob("*"):
                if file.is_file():
                    sync(file)
        if path.is_dir():
            check_folder(path)
        old = Path(scratch, f"old-{path.name}")
        try:
            if path.is_dir() or (draft.is_dir() and path.exists()):
                path.rename(old)  # a rename cannot replace a folder, so the old one steps aside first
            replace(path, draft)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)


@contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A temporary folder. It avoids `tempfile`, whose files on Windows stay private after they are moved."""
    scratch = folder / f"{PARTIAL}{uuid.uuid4().hex[:8]}"
    scratch.mkdir()
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def replace(path: Path, draft: Path) -> None:
    """Move `draft` to `path`. It retries briefly, as Windows refuses while any program has the file open."""
    deadline = time.monotonic() + HELD_SECONDS
    while True:
        try:
            draft.replace(path)
            return
        except PermissionError as error:
            if time.monotonic() > deadline:
                raise PermissionError(f"{path} cannot be replaced; close what has it open") from error
            time.sleep(0.05)


def sync(path: Path) -> None:
    """Wait until a file is on the disk. A full disk may raise no error before this."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def is_scratch(name: str) -> bool:
    """Whether `scratch_in` made a folder of this name."""
    return bool(re.fullmatch(rf"{re.escape(PARTIAL)}[0-9a-f]{{8}}", name))


def remove_partials(folder: Path) -> None:
    """Delete what a killed writer left in a folder that the caller has locked."""
    for leftover in folder.glob(f"{PARTIAL}*"):
        if is_scratch(leftover.name):
            shutil.rmtree(leftover)


def free_name(path: Path, label: str) -> Path:
    """STEM-LABEL.SUFFIX beside `path`, with a number if that is taken."""
    candidate = path.with_stem(f"{path.stem}-{label}")
    number = 1
    while candidate.exists():
        number += 1
        candidate = path.with_stem(f"{path.stem}-{label}-{number}")
    return candidate
