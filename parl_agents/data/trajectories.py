"""A dataset's states and actions as plain numbers over time."""

import math
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np

from parl_agents.data.source import Readable, part_labels, within
from parl_agents.errors import InputError
from parl_agents.transforms.finding_rotations import find_rotations
from parl_agents.transforms.images import is_image
from parl_agents.transforms.motion import Motion, Signal
from parl_agents.types import Batch

CLOCKS = ("timestamp", "timestamps", "time", "source_timestamp")
MOST_COLUMNS, SAMPLED_EPISODES = 256, 200


def is_clock(field: str) -> bool:
    return field.rpartition("/")[2].lower() in CLOCKS


class Trajectories:
    """States and actions as matrices. Images, timestamps and long vectors (embeddings) are left out."""

    def __init__(self, episodes: Readable) -> None:
        self._episodes = episodes
        self.widths = {
            name: math.prod(spec.shape)
            for name, spec in sorted(episodes.fields.items())
            if spec.dtype.kind in "biuf" and not is_image(spec) and math.prod(spec.shape) <= MOST_COLUMNS
            if not is_clock(name)
        }
        self.states = [name for name in self.widths if within(name, "obs")]
        self.actions = [name for name in self.widths if within(name, "action")]

    def read(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.split(self._episodes.read(index, self.states + self.actions))

    def split(self, episode: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The states and the actions, each [steps, columns]. What is not finite reads as 0."""
        steps = max(map(len, episode.values()), default=0)

        def side_by_side(names: list[str]) -> np.ndarray:
            parts = [np.empty((steps, 0)), *(episode[name].reshape(steps, -1) for name in names)]
            return np.nan_to_num(np.hstack(parts), posinf=0, neginf=0)

        return side_by_side(self.states), side_by_side(self.actions)

    def labels(self, names: Iterable[str]) -> list[str]:
        """A label for each column of these fields: the field's name, then the column's."""
        return [f"{name} {label}" for name in names for label in column_labels(self._episodes, name)]

    def sample(self, most: int) -> list[Batch]:
        """Up to `most` evenly spaced episodes. A damaged one is skipped, and reported when it is used."""
        found = []
        for index in range(0, len(self._episodes), len(self._episodes) // most + 1):
            with suppress(InputError):
                found.append(self._episodes.read(index, self.states + self.actions))
        return found

    def sample_fields(self, most: int) -> Batch:
        """The episodes of `sample`, concatenated, as [steps, columns] for each field."""
        sample = self.sample(most)
        return {
            name: np.concatenate([each[name] for each in sample], dtype=float).reshape(-1, self.widths[name])
            for name in (sample[0] if sample else ())
        }

    @cached_property
    def motion(self) -> Motion | None:
        sample = list(map(self.split, self.sample(SAMPLED_EPISODES))) if self.actions else []
        if not sample:
            return None
        pairs = zip(zip(*sample, strict=True), [self.states, self.actions], strict=True)
        return Motion(*(Signal(rows, find_rotations(rows, self.labels(names))) for rows, names in pairs))

    def idle_steps(self, index: int) -> int:
        return self.motion.idle_steps(*self.read(index)) if self.motion else 0


def column_labels(episodes: Readable, name: str) -> list[str]:
    width, labels = math.prod(episodes.fields[name].shape), part_labels(episodes, name)
    return labels if len(labels) == width else list(map(str, range(width)))
