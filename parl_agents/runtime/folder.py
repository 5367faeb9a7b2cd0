"""A run's folder: where it goes, who may write to it, and which checkpoint a path means."""

import itertools
import re
import time
from pathlib import Path

from filelock import FileLock, Timeout

from parl_agents.errors import InputError
from parl_agents.files import PARTIAL, StrPath, remove_partials

MODELS = Path("models")
BEST, LAST, METRICS, CURVE = "best.safetensors", "last.safetensors", "metrics.csv", "curve.png"
LOCK = ".lock"
SHIPPED = "cartpole.safetensors"


def new_folder(label: str) -> Path:
    """Make a folder under models/ that no other run has, even one started in the same second."""
    name = f"{re.sub(r'[^0-9A-Za-z_.]+', '-', label).strip('-')}-{time.strftime('%Y%m%d-%H%M%S')}"
    MODELS.mkdir(exist_ok=True)
    for attempt in itertools.count(1):
        folder = MODELS / (name if attempt == 1 else f"{name}-{attempt}")
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
    return folder


def refuse_used(folder: Path) -> None:
    if folder.is_file():
        raise FileExistsError(f"{folder} is a file; --output takes a new or empty folder")
    if folder.exists() and any(not item.name.startswith((LOCK, PARTIAL)) for item in folder.iterdir()):
        raise FileExistsError(
            f"{folder} already holds files; choose another --output, or continue that run with --resume"
        )


def lock(folder: Path) -> FileLock:
    """Become the folder's only writer. The system lets go if the process dies."""
    guard = FileLock(folder / LOCK)
    try:
        guard.acquire(timeout=0)
    except Timeout:
        raise InputError(f"another process is training in {folder}; stop it, or use another folder") from None
    remove_partials(folder)
    return guard


def policy_file(path: StrPath) -> Path:
    """A checkpoint file itself, or the best policy of a run folder."""
    path = Path(path).expanduser()
    if path.is_dir() and not (path / BEST).exists():
        if (path / LAST).exists():
            raise FileNotFoundError(f"{path} stopped before its first evaluation; continue it with --resume")
        raise FileNotFoundError(f"{path} is not a run folder: it has no {BEST}")
    return path / BEST if path.is_dir() else path


def newest_run() -> Path | None:
    runs = [best.parent for best in MODELS.glob(f"*/{BEST}")]
    return max(runs, key=lambda run: max(f.stat().st_mtime for f in run.glob("*.safetensors")), default=None)


def shipped_policy() -> Path:
    """Inside the package in a wheel, and under models/ in a checkout."""
    package = Path(__file__).parents[1]
    return package / SHIPPED if (package / SHIPPED).exists() else package.parent / "models" / SHIPPED
