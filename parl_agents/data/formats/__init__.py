"""Reading and writing episode datasets."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from parl_agents.config import COUNT
from parl_agents.data.editing import resample
from parl_agents.data.episodes import Episodes
from parl_agents.data.formats.layouts import layout
from parl_agents.data.views import refuse_conflicts
from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.files import StrPath, atomic, refuse_existing, user_path
from parl_agents.redaction import safe_errors, safe_message
from parl_agents.space_dicts import describe

__all__ = ["FORMATS", "ConversionWarning", "check_writable", "load", "save"]

FORMATS = ("robomimic", "aloha", "minari", "zarr", "lerobot", "rlds", "d4rl", "npz")
"""The formats that `save` can write."""


class ConversionWarning(UserWarning):
    """Warns that writing a dataset dropped something, lost precision, or filled in a missing value."""


@safe_errors()
def load(
    path: StrPath | Sequence[StrPath],
    split: str | None = None,
    *,
    fields: Iterable[str] | None = None,
    rename: Mapping[Any, str] | None = None,
    episode_length: int | str | None = None,
    fold_last_step: bool = False,
    fill_missing_chunks: bool = False,
) -> Episodes:
    """Open a dataset, or several as one. The format is detected, and values are read only on demand.

    Args:
        path: A file, a folder or a URL. A list of them is joined into one dataset, in that order.
        split: The name of an RLDS or LeRobot split, or of a robomimic mask. By default all episodes are
            read, except in RLDS, where the default is `train`, or else the first split.
        fields: The fields or groups to keep, such as `["obs", "action"]`, by their names after `rename`.
            By default all are kept.
        rename: A dict from old names to new ones. A tuple of old names, as in `{("x", "y"): "obs"}`, joins
            those columns into one vector.
        episode_length: For a flat table (CSV, npz or D4RL), the number of steps after which an episode is
            cut. With `"all"`, the whole table is one episode.
        fold_last_step: Whether to use the last step of an RLDS episode only as its final observation.
        fill_missing_chunks: Whether a missing Zarr chunk reads as the array's fill value. Otherwise it is
            an error.
    """
    from parl_agents.data.formats.opening import open_several
    from parl_agents.data.formats.reading import ReadOptions
    from parl_agents.data.formats.selection import Selection

    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    if not paths:
        raise InputError("load needs at least one path")
    if episode_length not in (None, "all"):
        episode_length = COUNT.check("episode_length", episode_length)
    selection = Selection(fields, rename)
    options = ReadOptions(split, fold_last_step, fill_missing_chunks, episode_length, selection)
    episodes = open_several(paths, options)
    selection.check_used()
    return episodes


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
    """Write episodes as a dataset, a block of steps at a time.

    Args:
        episodes: An `Episodes`, or an iterable of dicts of arrays with time as the first axis.
        path: The file or folder to write. It appears only when the write is complete.
        format: One of `FORMATS`.
        overwrite: Whether to replace what is at `path`. A folder is replaced only if it holds nothing but
            a dataset that this package wrote.
        env_id: The environment's id, for the metadata.
        fps: The steps per second, for the metadata. Episodes with a higher rate are resampled to it, and
            those with a lower rate are refused.
        observation_space: The Gymnasium observation space, for the metadata.
        action_space: The Gymnasium action space, for the metadata.
        video: Whether LeRobot stores cameras as lossy MP4 (True) or lossless PNG (False). By default, only
            the cameras that were video already become MP4.
        progress: Whether to show a progress bar.
        warn: Whether to issue each returned note as a `ConversionWarning` too.

    Returns:
        A sentence for each thing that was dropped, lost precision or was filled in.
    """
    from parl_agents.data.formats.replacing import check_replaceable
    from parl_agents.data.formats.writing import Plan

    check_writable(path, format, overwrite)
    path = user_path(path)
    if not isinstance(episodes, Episodes):
        episodes = Episodes(episodes)
    if any(origin.resolve().is_relative_to(path.resolve()) for origin in episodes.source.origins):
        raise InputError(f"{path} holds the dataset being read; choose another destination")
    if fps is not None and any(episodes.rate(index) not in (None, fps) for index in range(len(episodes))):
        episodes = resample(episodes, fps)
    refuse_conflicts(episodes)
    given = {
        "env_id": env_id,
        "fps": fps,
        "observation_space": describe(observation_space),
        "action_space": describe(action_space),
    }
    metadata = episodes.metadata | {key: value for key, value in given.items() if value is not None}
    plan = Plan(episodes, format, metadata, video, progress)
    with atomic(path, overwrite, check_folder=check_replaceable) as draft:
        layout(format).write(plan, draft)
    for note in plan.notes if warn else []:
        warnings.warn(safe_message(note), ConversionWarning, stacklevel=2)
    return plan.notes


def check_writable(path: StrPath, format: str, overwrite: bool = False) -> None:
    """Check a destination before any long work, and raise the error that `save` would raise for it.

    This finds an unknown format, a path that is taken, and a missing optional dependency.

    Args:
        path: The file or folder that will be written.
        format: One of `FORMATS`.
        overwrite: Whether `save` will be allowed to replace what is at `path`.
    """
    from parl_agents.data.formats.replacing import check_replaceable

    check_destination(path, format)
    path = Path(os.path.abspath(user_path(path)))
    refuse_existing(path, overwrite)
    if path.is_dir():
        check_replaceable(path)


def check_destination(path: StrPath, format: str) -> None:
    """The part of `check_writable` that does not depend on what is at `path` already."""
    from parl_agents.data.formats.url import is_url

    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; choose one of {', '.join(FORMATS)}")
    if is_url(path):
        raise InputError(f"{path} is a URL, which is only read; write to a folder, and upload that")
    path = Path(os.path.abspath(user_path(path)))
    nearest = next(folder for folder in path.parents if folder.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"cannot write {path}: {nearest} is a file")
    for module, extra in layout(format).NEEDS.items():
        require(module, extra)
