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

FORMATS = ("robomimic", "aloha", "minari", "zarr", "lerobot", "rlds", "d4rl", "npz")  # that `save` writes


class ConversionWarning(UserWarning):
    """`save` dropped, narrowed or filled in something."""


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
    """Open a dataset by its path or URL, or several as one. Values stay where they are until they are read.

    `rename` maps old names to new ones; several old ones, as in {("x", "y"): "obs"}, make one vector.
    `fields` then chooses fields or groups, such as "obs", and the others are not touched.
    `episode_length`, a number or "all", cuts a flat table that does not mark its episodes.
    `fold_last_step` takes the last step of an RLDS episode as its final observation only.
    `fill_missing_chunks` reads an absent Zarr chunk as the array's fill value.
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
    """Write `episodes` to `path`, a block at a time, and return what was dropped, narrowed or filled in.

    Each sentence returned is also a `ConversionWarning`, unless `warn` is false. `env_id`, `fps` and the
    Gymnasium spaces are added to the episodes' metadata; episodes of a higher rate are resampled to `fps`.
    `video` says whether LeRobot cameras become MP4 or lossless PNG; by default only those that were video
    already do.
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
    """Raise now what `save` would raise for an unknown format, a taken destination or a missing extra."""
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
