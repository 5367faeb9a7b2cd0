"""Reading and writing episode datasets.

Each layout is a module with `matches(path)`, `read(path, options)`, `write(plan, path)` and `NEEDS`, the
packages that writing takes. They and their libraries are imported on use.
"""

import importlib
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from numpy.typing import ArrayLike

from parl_agents.data.episodes import Episodes
from parl_agents.data.spaces import describe
from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.files import PARTIAL, StrPath, atomic, refuse_existing, user_path

__all__ = ["FORMATS", "ConversionWarning", "check_writable", "load", "save"]

FORMATS = ("robomimic", "aloha", "minari", "zarr", "lerobot", "rlds")


class ConversionWarning(UserWarning):
    """`save` dropped, narrowed or filled in something."""


def load(
    path: StrPath,
    split: str | None = None,
    *,
    fold_last_step: bool = False,
    fill_missing_chunks: bool = False,
) -> Episodes:
    """Open a dataset in any of `FORMATS`. Values stay on disk until they are read.

    `fold_last_step` takes the last step of an RLDS episode as its final observation only.
    `fill_missing_chunks` reads an absent Zarr chunk as the array's fill value.
    """
    from parl_agents.data.formats.reading import ReadOptions, blame, check_split

    path = Path(os.path.abspath(user_path(path)))
    if not path.exists():
        raise FileNotFoundError(f"there is no dataset at {path}")
    if any(part.startswith(PARTIAL) for part in path.parts):
        raise InputError(f"{path} was left by an interrupted write; delete it and write the dataset again")
    with blame(path):
        layout = _detect(path)
        if layout is None:
            raise InputError(
                f"{path} is not a dataset in a known layout ({', '.join(FORMATS)}); name the HDF5 or zip "
                "file, or the folder holding episode_N.hdf5, data/, meta/ or dataset_info.json"
            )
        reader = layout.read(path, ReadOptions(split, fold_last_step, fill_missing_chunks))
        if split is None:
            return Episodes(reader)
        check_split(split, reader.splits)
        return Episodes(reader).select(reader.members(split))


def save(
    episodes: Episodes | Iterable[Mapping[str, ArrayLike]],
    path: StrPath,
    format: str,
    overwrite: bool = False,
    *,
    env_id: str | None = None,
    fps: float | None = None,
    observation_space: Any = None,
    action_space: Any = None,
    video: bool | None = None,
    progress: bool = False,
    warn: bool = True,
) -> list[str]:
    """Write `episodes` to `path`, a block at a time, and return what was dropped, narrowed or filled in.

    Each sentence returned is also a `ConversionWarning`, unless `warn` is false. `env_id`, `fps` and the
    Gymnasium spaces are added to the episodes' metadata. `video` says whether LeRobot cameras become MP4
    or lossless PNG; by default only those that were video already do.
    """
    from parl_agents.data.formats.writing import Plan

    path = user_path(path)
    check_writable(path, format, overwrite)
    if not isinstance(episodes, Episodes):
        episodes = Episodes(episodes)
    if episodes.path and episodes.path.resolve().is_relative_to(path.resolve()):
        raise InputError(f"{path} holds the dataset being read; choose another destination")
    given = {
        "env_id": env_id,
        "fps": fps,
        "observation_space": describe(observation_space),
        "action_space": describe(action_space),
    }
    metadata = episodes.metadata | {key: value for key, value in given.items() if value is not None}
    plan = Plan(episodes, metadata, video, progress)
    with atomic(path, overwrite) as draft:
        _layout(format).write(plan, draft)
    for note in plan.notes if warn else []:
        warnings.warn(note, ConversionWarning, stacklevel=2)
    return plan.notes


def check_writable(path: StrPath, format: str, overwrite: bool = False) -> None:
    """Raise now what `save` would raise for an unknown format, a taken destination or a missing extra."""
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; choose one of {', '.join(FORMATS)}")
    path = Path(os.path.abspath(user_path(path)))
    refuse_existing(path, overwrite)
    if path.is_dir() and any(path.iterdir()) and _detect(path) is None:
        raise FileExistsError(f"{path} holds files but is not a dataset, so it will not be replaced")
    nearest = next(folder for folder in path.parents if folder.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"cannot write {path}: {nearest} is a file")
    for module, extra in _layout(format).NEEDS.items():
        require(module, extra)


def _layout(format: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{format}")


def _detect(path: Path) -> ModuleType | None:
    # Last to first: the HDF5 layouts must open the file to tell, the others go by file names.
    return next((layout for layout in map(_layout, reversed(FORMATS)) if layout.matches(path)), None)
