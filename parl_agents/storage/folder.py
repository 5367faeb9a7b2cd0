"""A run's folder: where it goes, who may write to it, and which checkpoint a path means."""

import itertools
import os
import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from parl_agents.errors import InputError
from parl_agents.files import StrPath, atomic, free_name, is_scratch, remove_partials, user_path

MODELS = Path("models")
FLUID_WEIGHTS = "learn_program"  # in the folder that PARL 1.4 saves
BEST = "best.safetensors"
LAST = "last.safetensors"
METRICS = "metrics.csv"
CURVE = "curve.png"
SETTINGS = "settings.yaml"
NUMBERED = "checkpoints"
SWEEP = "sweep.json"
JOURNAL = ".sweep-journal"
LOCK = ".lock"
SHIPPED = "cartpole.safetensors"


def as_file_name(label: str) -> str:
    return re.sub(r"[^0-9A-Za-z_.]+", "-", label).strip("-")


def new_folder(label: str) -> Path:
    """Make a folder under models/ that no other run has, even one started in the same second."""
    name = f"{as_file_name(label)}-{time.strftime('%Y%m%d-%H%M%S')}"
    MODELS.mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        folder = MODELS / (name if attempt == 1 else f"{name}-{attempt}")
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
    return folder


def refuse_used(
    folder: Path, fix: str = "choose another --output, or continue that run with --resume"
) -> None:
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file; --output takes a new or empty folder")
    if folder.exists() and not all(name == LOCK or is_scratch(name) for name in os.listdir(folder)):
        raise FileExistsError(f"{folder} already holds files; {fix}")


class RunFolder:
    """A folder with one writer. The system lets go of the lock if the process dies."""

    def __init__(self, path: Path) -> None:
        self.path = path  # as the user named it
        self.location = Path(os.path.abspath(path))  # an environment may change the current folder
        self._lock = FileLock(self.location / LOCK)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"another process is training in {path}; stop it, or use another folder"
            ) from None
        self._token = (self.location / LOCK).open("rb")  # while this is open, its inode is not reused
        remove_partials(self.location)
        remove_partials(self.location / NUMBERED)

    def check_held(self) -> None:
        """Raise if the folder at this path is no longer the one that was locked."""
        try:
            is_held = os.path.samestat(os.fstat(self._token.fileno()), os.stat(self.location / LOCK))
        except FileNotFoundError:
            is_held = False
        if not is_held:
            raise InputError(
                f"{self.path} was moved or deleted while this run was training in it, so the run has "
                "stopped. If it was moved, continue it there with --resume"
            )

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        """Like `atomic`, but it refuses to write if the folder was moved, deleted or replaced."""
        self.check_held()
        try:
            with atomic(self.location / name) as draft:
                yield draft
                self.check_held()  # after this check, a move of the folder takes the draft along
        except OSError:
            self.check_held()
            raise

    def set_aside(self, name: str, reason: str, copy: bool = False) -> Path:
        """Rename or copy a file that the run will replace, so that nothing of it is lost."""
        self.check_held()
        file = self.location / name
        kept = free_name(file, reason)
        if not copy:
            return file.rename(kept)
        with self.writing(kept.name) as draft:
            shutil.copyfile(file, draft)
        return kept

    def write_keeping_edits(self, name: str, content: bytes, *replaceable: bytes) -> None:
        """Write a file. An existing one is set aside first, unless it holds `content` or a `replaceable`."""
        if (path := self.location / name).exists() and path.read_bytes() not in (content, *replaceable):
            self.set_aside(name, "earlier")
        with self.writing(name) as draft:
            draft.write_bytes(content)

    def close(self) -> None:
        self._token.close()
        self._lock.release()


def run_to_resume(path: StrPath) -> Path:
    path = user_path(path)
    path = path.parent if path.name == LAST else path
    if not (path / LAST).is_file():
        raise FileNotFoundError(
            f"{path} is not a run folder: it has no {LAST} to resume from. If a run was killed as it "
            "started, repeat its command"
        )
    return path


def policy_file(path: StrPath) -> Path:
    """A checkpoint file itself, or the best policy of a run folder."""
    path = user_path(path)
    if path.is_dir() and not (path / BEST).exists():
        if (path / FLUID_WEIGHTS).is_file():
            return path / FLUID_WEIGHTS
        if (path / LAST).exists():
            raise FileNotFoundError(f"{path} stopped before its first evaluation; continue it with --resume")
        raise FileNotFoundError(f"{path} is not a run folder: it has no {BEST}")
    return path / BEST if path.is_dir() else path


def runs_in(paths: Sequence[StrPath]) -> list[Path]:
    """The run folders in these paths, each once. A path is a run, or a folder of runs such as a sweep."""
    found: dict[Path, Path] = {}
    for path in map(user_path, paths):
        if path.name == SWEEP or (path.suffix == ".log" and path.is_file()):  # as a shell expands SWEEP/*
            continue
        inside = sorted(last.parent for last in path.glob(f"*/{LAST}"))
        if not (runs := [path] if (path / LAST).is_file() else inside):
            raise FileNotFoundError(f"{path} is not a run folder or a sweep: there is no {LAST} in it")
        found |= {run.resolve(): run for run in runs}
    return list(found.values())


def newest_run() -> Path | None:
    runs = [best.parent for best in MODELS.glob(f"*/{BEST}")]
    return max(runs, key=lambda run: max(f.stat().st_mtime for f in run.glob("*.safetensors")), default=None)


def shipped_policy() -> Path:
    """Inside the package in a wheel, and under models/ in a checkout."""
    package = Path(__file__).parents[1]
    return package / SHIPPED if (package / SHIPPED).exists() else package.parent / "models" / SHIPPED
