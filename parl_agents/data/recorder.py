"""Recording episodes from the user's own control loop."""

import os
import warnings
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.config import POSITIVE
from parl_agents.data.episode_cache import EpisodeCache, EpisodeWriter
from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import ConversionWarning, check_destination, save
from parl_agents.data.source import TEXT, check_names, spec_of, within
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError
from parl_agents.files import StrPath, free_name, user_path
from parl_agents.transforms.images import is_image
from parl_agents.validation import as_numbers, cast_exactly, check_finite, check_shape

RECORDED = ("zarr", "lerobot", "aloha")
UNSTORED = "The step is not stored."


class Recorder:
    """Records episodes from your own control loop, one step at a time.

    Call `add` for each step and `end_episode` after the last. Once `end_episode` returns, the episode is
    on disk and survives a crash. The first step sets the fields, unless the dataset has episodes already.

    Args:
        path: The dataset's folder.
        format: `"zarr"`, `"lerobot"` or `"aloha"`.
        append: Whether to add to a dataset that is at `path` already. Otherwise such a dataset is an error.
        env_id: The environment's id, for the metadata.
        fps: The steps per second, for the metadata.
        video: Whether LeRobot stores cameras as lossy MP4. The default is lossless PNG. An existing dataset
            keeps its own choice.
    """

    def __init__(
        self,
        path: StrPath,
        format: str,
        append: bool = False,
        *,
        env_id: str | None = None,
        fps: float | None = None,
        video: bool | None = None,
    ) -> None:
        from filelock import FileLock, Timeout

        from parl_agents.data.formats.appending import GrowingDataset

        if format not in RECORDED:
            raise InputError(
                f"a Recorder writes {', '.join(RECORDED)}, not {format!r}; data convert makes the rest"
            )
        check_destination(path, format)
        self.path = path = Path(os.path.abspath(user_path(path)))
        if path.suffix.lower() == ".zip":
            raise InputError(f"a zip cannot grow safely; record to {path.with_suffix('')} and convert that")
        given = {"env_id": env_id, "fps": None if fps is None else POSITIVE.check("fps", fps)}
        path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0, thread_local=False)
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"another Recorder is writing {path}; close that one first") from None
        try:
            self._metadata = {key: value for key, value in given.items() if value is not None}
            self._dataset = GrowingDataset(path, format, append, self._metadata, video)
            self._warned: set[str] = set()
            self._begin()
        except BaseException:
            self._lock.release()
            raise

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        """The number of finished episodes in the dataset."""
        return self._dataset.count

    @property
    def steps(self) -> int:
        """The number of steps in the current episode."""
        return self._episode.steps

    def add(self, step: Mapping[str, Any]) -> None:
        """Check one step and add a copy of it to the current episode. A step that is refused is not stored.

        Args:
            step: A number, an array or a string for each field. Nested dicts are flattened, so
                `{"obs": {"top": frame}}` gives the field `obs/top`.
        """
        self._check_open()
        if not isinstance(step, Mapping) or not (given := dict(_flattened(step, ""))):
            raise InputError("a step is a dict, such as {'obs': obs, 'action': action}")
        fields = self._cache.fields
        if not fields:
            check_names(given)
        elif given.keys() != fields.keys():
            problems = [f"lacks {name!r}" for name in fields if name not in given]
            problems += [f"has {name!r}, which the others lack" for name in given if name not in fields]
            raise InputError(f"this step {' and '.join(problems)}; all must have the same fields. {UNSTORED}")
        self._episode.add(
            {name: self._checked(name, given[name], fields.get(name)) for name in fields or given}
        )

    def end_episode(self) -> None:
        """Write the current episode to the dataset, and begin the next.

        If the write fails, as on a full disk, the steps are kept and you can call this again.
        """
        self._check_open()
        if not self.steps:
            raise InputError("this episode has no steps; call add before end_episode")
        self._episode.keep()
        try:
            notes = self._dataset.add(Episodes(self._cache))
        finally:
            self._cache.episodes.clear()
        self.discard()
        for note in [note for note in notes if note not in self._warned]:
            self._warned.add(note)
            warnings.warn(note, ConversionWarning, stacklevel=2)

    def discard(self) -> None:
        """Drop the steps of the current episode."""
        self._check_open()
        self._rescue_at_exit.detach()
        self._cache.delete()
        self._begin()

    def close(self) -> None:
        """Stop recording. An unfinished episode is saved beside the dataset, as `NAME-unfinished.npz`."""
        if self._lock.is_locked:
            _rescue(self._cache, self._episode, self.path, self._metadata)
            self._rescue_at_exit.detach()
            self._lock.release()

    def _begin(self) -> None:
        self._cache = EpisodeCache(self.path, self._dataset.fields)
        self._episode = EpisodeWriter(self._cache)
        # Saves the steps if the program ends without `close`, as on an exception outside a `with` block.
        self._rescue_at_exit = weakref.finalize(
            self, _rescue, self._cache, self._episode, self.path, self._metadata
        )

    def _check_open(self) -> None:
        if not self._lock.is_locked:
            raise InputError("this Recorder is closed; go on with Recorder(path, format, append=True)")

    def _checked(self, name: str, given: Any, spec: ArraySpec | None) -> np.ndarray:
        value = as_numbers(name, given)
        is_text = value.dtype.kind == "U"
        if (is_text and (value.ndim or "\0" in given)) or value.dtype.kind not in "biufU" or not value.size:
            raise InputError(f"{name!r} must be numbers or one text, not {given!r:.60}. {UNSTORED}")
        if spec is None:
            spec = spec_of(
                value.shape, float if name == "reward" and value.dtype.kind in "biu" else value.dtype
            )
        check_shape(repr(name), value.shape, spec.shape, UNSTORED, "but the steps before it have")
        if is_text != (spec.dtype == TEXT):
            raise InputError(f"{name!r} is text in some steps and numbers in others. {UNSTORED}")
        if is_text:
            return value
        if is_image(spec):  # the dtype sets a frame's scale; NaN is allowed, for depth cameras
            if (value.dtype.kind == "f") != (spec.dtype.kind == "f"):
                raise InputError(f"{name!r} is {value.dtype}, and its frames so far {spec.dtype}. {UNSTORED}")
        elif not within(name, "info"):
            check_finite(repr(name), value, UNSTORED)
        if value.dtype.kind == "f" != spec.dtype.kind and not self._dataset.count:
            return value  # an earlier step had 0 for 0.0, so the cache widens the field to floats
        return value if value.dtype == spec.dtype else cast_exactly(name, given, value, spec.dtype)


def _rescue(cache: EpisodeCache, episode: EpisodeWriter, dataset: Path, metadata: Mapping[str, Any]) -> None:
    """Save an unfinished episode outside the dataset, so that no policy learns from half a motion."""
    cache.stop_thread()
    if not episode.steps:
        cache.delete()
        return
    cache.episodes.clear()
    episode.keep()
    path = free_name(dataset.with_suffix(".npz"), "unfinished")
    save(Episodes(cache, metadata), path, "npz", warn=False)
    cache.delete()
    warnings.warn(
        f"no end_episode() followed the last {episode.steps:,} steps, so they are in {path}. To keep them, "
        f"join that file and {dataset.name} with `parl-agents data convert`",
        stacklevel=3,
    )


def _flattened(step: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in step.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}/")
        else:
            yield f"{prefix}{name}", value
