"""Short, padded windows of consecutive steps, which imitation learning trains on."""

import copy
import operator
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parl_agents.config import COUNT
from parl_agents.data.episodes import Episodes
from parl_agents.data.images import ImageStore
from parl_agents.data.normalizer import Normalizer
from parl_agents.data.source import within
from parl_agents.data.specs import ArraySpec, step_bytes
from parl_agents.errors import InputError
from parl_agents.transforms.images import is_image

Columns = slice | Sequence[int]
CHUNK_BYTES = 32 << 20


def check_horizons(pred_horizon: int, obs_horizon: int, action_horizon: int) -> None:
    given = {"pred_horizon": pred_horizon, "obs_horizon": obs_horizon, "action_horizon": action_horizon}
    for name, value in given.items():
        COUNT.check(name, value)
    if pred_horizon < (needed := obs_horizon - 1 + action_horizon):
        raise InputError(
            f"pred_horizon must be at least obs_horizon - 1 + action_horizon = {needed}, because acting "
            f"starts at the last observed step; got {pred_horizon}"
        )


class WindowDataset:
    """All windows of `pred_horizon` consecutive steps in some episodes, for imitation learning.

    A window is a dict of arrays with time as the first axis. Each episode is padded, by repeating its first
    step `obs_horizon - 1` times and its last step `action_horizon - 1` times. Images are returned
    channel-first and scaled to [0, 1].

    Args:
        episodes: An `Episodes`, or an iterable of dicts of arrays with time as the first axis.
        pred_horizon: The number of steps in a window. It is at least `obs_horizon - 1 + action_horizon`.
        obs_horizon: The number of steps that observations keep, from the start of the window. The other
            fields keep all steps.
        action_horizon: The number of actions that a policy executes before it predicts again.
        fields: The fields to use. The default is every numeric observation and action.
        columns: For some fields, the part of the last axis to keep, as in `{"obs/state": [0, 1]}`.
        images: The fields that are images. By default, their shapes and dtypes decide.
        normalize: Whether to scale the fields that are not images to [-1, 1].
        resolution: The longest side that an image may have, in pixels. Larger images are shrunk.

    Attributes:
        fields: The shape and dtype of one step of each field, as it is returned.
        image_ranges: For each image field, the stored values that are scaled to 0 and to 1.
        too_short: The indices of the episodes that are left out, because they are too short for a window.
        normalizer: The minimum and maximum of each field that is not an image.
    """

    def __init__(
        self,
        episodes: Episodes | Iterable[Mapping[str, ArrayLike]],
        pred_horizon: int = 16,
        obs_horizon: int = 2,
        action_horizon: int = 8,
        *,
        fields: Iterable[str] | None = None,
        columns: Mapping[str, Columns] | None = None,
        images: Iterable[str] | None = None,
        normalize: bool = False,
        resolution: int | None = None,
    ) -> None:
        check_horizons(pred_horizon, obs_horizon, action_horizon)
        self.pred_horizon, self.obs_horizon, self.action_horizon = pred_horizon, obs_horizon, action_horizon
        self._normalize = normalize
        resolution = None if resolution is None else COUNT.check("resolution", resolution)
        episodes = episodes if isinstance(episodes, Episodes) else Episodes(episodes)
        self._lengths = episodes.lengths
        self._ends = np.cumsum(self._lengths)
        usable = self._usable_episodes(episodes)
        self.total_steps = int(self._ends[-1])

        columns = dict(columns or {})
        stored = select_fields(episodes, fields, columns)
        pictures = [name for name in stored if is_image(stored[name])] if images is None else [*images]
        for name in pictures:
            if name not in stored or len(stored[name].shape) < 2:
                raise InputError(f"images names {name!r}, which is not a chosen field with height and width")

        self.fields: dict[str, ArraySpec] = {}
        self._values: dict[str, np.ndarray] = {}
        self._images: dict[str, ImageStore] = {}
        for name, spec in stored.items():
            chunks = partial(_read_chunks, episodes, name, columns.get(name))
            if name in pictures:
                self._images[name] = ImageStore(spec, chunks, resolution)
                self.fields[name] = ArraySpec(self._images[name].shape, np.float32)
            else:
                values = self._values[name] = np.concatenate(list(chunks()))
                self.fields[name] = ArraySpec(spec.shape, np.float32 if normalize else values.dtype)
        self.image_ranges = {name: store.range for name, store in self._images.items()}
        self.image_checksums = {name: store.checksum for name, store in self._images.items()}
        self._use(usable)

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        return self.batch(operator.index(index))

    def batch(self, indices: ArrayLike, fields: Iterable[str] | None = None) -> dict[str, np.ndarray]:
        """Return several windows, as `[batch, time, ...]`. This is much faster than stacking single ones.

        Args:
            indices: The indices of the windows.
            fields: The fields to return. By default all are returned.
        """
        steps = self.steps_of(indices)
        batch = {}
        for name in self.fields if fields is None else fields:
            rows = steps[..., : self.obs_horizon] if within(name, "obs") else steps
            batch[name] = self.take(name, rows)
        return self.normalizer.normalize(batch) if self._normalize else batch

    def steps_of(self, indices: ArrayLike) -> np.ndarray:
        """The steps of these windows, counted over all episodes."""
        return self._steps.take(indices, axis=0)

    def episode_steps(self) -> list[np.ndarray]:
        """The steps of each episode that has windows."""
        return [np.arange(self._ends[at] - self._lengths[at], self._ends[at]) for at in self.episode_indices]

    def is_depth(self, field: str) -> bool:
        """Whether an image field is a depth map: it has one channel, with more levels than a byte holds."""
        return self.fields[field].shape[0] == 1 and not self._images[field].is_exact

    def take(self, field: str, steps: np.ndarray) -> np.ndarray:
        store = self._images.get(field)
        return store.take(steps) if store else self._values[field].take(steps, axis=0)

    def sample(self, batch_size: int, rng: np.random.Generator | None = None) -> dict[str, np.ndarray]:
        """Return a batch of windows that are drawn uniformly, with replacement.

        Args:
            batch_size: The number of windows.
            rng: The random generator to draw with. By default a new, unseeded one is used.
        """
        return self.batch(np.random.default_rng(rng).integers(len(self), size=batch_size))

    def split(self, validation: float = 0.1, seed: int = 0) -> tuple["WindowDataset", "WindowDataset"]:
        """Split by episode into a training set and a validation set, and return them in that order.

        Both use the normaliser of the training set.

        Args:
            validation: The fraction of the episodes to hold out, above 0 and below 1. Each set gets at
                least one episode.
            seed: The seed for choosing those episodes.
        """
        count = len(self.episode_indices)
        if not 0 < validation < 1:
            raise InputError(f"validation is a share of the episodes, above 0 and below 1; got {validation}")
        if count < 2:
            raise InputError("a split by episode needs two usable episodes, and there is one; record more")
        held_out = min(max(round(validation * count), 1), count - 1)
        order = np.random.default_rng(seed).permutation(self.episode_indices)
        return self.holding_out(order[:held_out].tolist())

    def holding_out(self, episodes: Sequence[int]) -> tuple["WindowDataset", "WindowDataset"]:
        """As `split`, with these episodes for validation."""
        training, validating = copy.copy(self), copy.copy(self)
        training._use(np.setdiff1d(self.episode_indices, episodes))
        validating._use(np.sort(episodes))
        validating.normalizer = training.normalizer
        return training, validating

    @property
    def _shortest(self) -> int:
        return max(1, self.pred_horizon - (self.obs_horizon - 1) - (self.action_horizon - 1))

    def _usable_episodes(self, episodes: Episodes) -> np.ndarray:
        if not len(self._lengths):
            raise InputError("the dataset has no episodes; record some first")
        self.too_short: list[int] = np.flatnonzero(self._lengths < self._shortest).tolist()
        if len(self.too_short) == len(self._lengths):
            raise InputError(
                f"every episode is too short: a window needs {self._shortest} steps and the longest has "
                f"{self._lengths.max()}; lower pred_horizon"
            )
        if self.too_short:
            listed = ", ".join(str(episodes.number(index)) for index in self.too_short[:10])
            listed += ", ..." if len(self.too_short) > 10 else ""
            warnings.warn(
                f"{len(self.too_short)} of {len(self._lengths)} episodes are too short to use, "
                f"with fewer than {self._shortest} steps: {listed}",
                stacklevel=3,
            )
        return np.flatnonzero(self._lengths >= self._shortest)

    def _use(self, episodes: np.ndarray) -> None:
        """Index the windows of these episodes, and take statistics from their steps alone."""
        self.episode_indices: list[int] = episodes.tolist()
        lengths, ends = self._lengths[episodes], self._ends[episodes]
        counts = lengths - self.pred_horizon + self.obs_horizon + self.action_horizon - 1
        first, last = np.repeat(ends - lengths, counts), np.repeat(ends - 1, counts)
        position = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        self._steps = (first + position - (self.obs_horizon - 1))[:, None] + np.arange(self.pred_horizon)
        # Padding with an episode's edge is the same as clamping to it.
        np.clip(self._steps, first[:, None], last[:, None], out=self._steps)
        used = np.repeat(np.isin(np.arange(len(self._lengths)), episodes), self._lengths)
        self.normalizer = Normalizer.fit({name: values[used] for name, values in self._values.items()})


def select_fields(
    episodes: Episodes, fields: Iterable[str] | None, columns: Mapping[str, Columns]
) -> dict[str, ArraySpec]:
    """One step of each chosen field, cut to its chosen columns. Nothing is read."""
    numeric = [name for name, spec in episodes.fields.items() if spec.dtype.kind in "biuf"]
    if fields is None:
        fields = [name for name in numeric if within(name, "obs") or within(name, "action")]
    chosen = {}
    for name in [fields] if isinstance(fields, str) else fields:
        if name not in numeric:
            raise InputError(f"the dataset has no numeric field {name!r}; choose from {', '.join(numeric)}")
        chosen[name] = episodes.fields[name]
    if not chosen:
        raise InputError(f"no observation or action was found or chosen; choose from {', '.join(numeric)}")
    for name, wanted in columns.items():
        if name not in chosen:
            raise InputError(f"columns names {name!r}, which is not among the fields {', '.join(chosen)}")
        shape = chosen[name].shape
        if not shape or not (width := _count_columns(wanted, shape[-1])):
            raise InputError(f"{name!r} has shape {shape}, so it has no columns {wanted}; choose others")
        chosen[name] = ArraySpec((*shape[:-1], width), chosen[name].dtype)
    return chosen


def _count_columns(wanted: Any, width: int) -> int:
    """How many columns `wanted` picks: none if it reaches past the last."""
    if isinstance(wanted, slice):
        return 0 if (wanted.stop or 0) > width else len(range(width)[wanted])
    index = np.asarray(wanted)
    valid = index.ndim == 1 and index.dtype.kind in "iu" and ((-width <= index) & (index < width)).all()
    return len(index) if valid else 0


def _read_chunks(episodes: Episodes, name: str, columns: Columns | None) -> Iterator[np.ndarray]:
    """A whole field, a bounded piece at a time, with floats as float32."""
    rows = max(1, CHUNK_BYTES // step_bytes(episodes.fields[name]))
    for episode, length in enumerate(episodes.lengths.tolist()):
        for start in range(0, length, rows):
            values = episodes.read(episode, [name], slice(start, start + rows))[name]
            if columns is not None:
                values = values[..., columns if isinstance(columns, slice) else list(columns)]
            if values.dtype.kind == "f":
                with np.errstate(over="ignore"):
                    values = values.astype(np.float32, copy=False)
                if not (finite := np.isfinite(values)).all():
                    raise InputError(
                        f"{name!r} holds NaN or infinity at step {start + np.argwhere(~finite)[0, 0]} of "
                        f"episode {episodes.number(episode)}; mend or exclude it, or leave the field out"
                    )
            yield values
