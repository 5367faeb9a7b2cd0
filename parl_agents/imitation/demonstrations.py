"""A dataset as the batches that an agent learns from."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_agents.data.episodes import Episodes
from parl_agents.data.windows import WindowDataset
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.imitation import matching
from parl_agents.imitation.fingerprint import are_the_same
from parl_agents.imitation.frozen import Features
from parl_agents.transforms.arrays import as_float, joined
from parl_agents.transforms.fields import transformed
from parl_agents.transforms.images import channels_last
from parl_agents.types import Fields, State

CHUNK = 4096  # windows read at once in a pass over the dataset
VALIDATION_WINDOWS = 4096


@dataclass
class Demonstrations:
    """Batches hold "state" and the encoder's cameras with a time axis, and "action"."""

    windows: WindowDataset
    encoder: Encoder
    sources: Mapping[str, matching.FieldSource]
    action_fields: Sequence[str]
    fingerprint: State  # detects a resume with different demonstrations
    camera_steps: int
    task_of_step: np.ndarray | None = None
    before_batch: Callable[[], None] | None = None  # it may set `features`
    features: Features | None = None

    def sample(self, batch_size: int, rng: np.random.Generator) -> Fields:
        return self.batch(self.windows.steps_of(rng.integers(len(self.windows), size=batch_size)), rng)

    def without_images(self) -> Iterator[Fields]:
        """Every window once, for statistics."""
        for start in range(0, len(self.windows), CHUNK):
            steps = self.windows.steps_of(np.arange(start, min(start + CHUNK, len(self.windows))))
            yield {"state": self._state(steps[:, : self.windows.obs_horizon]), "action": self._action(steps)}

    def trajectories(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each episode, the states without their task, and the actions."""
        for steps in self.windows.episode_steps():
            states = self._state(steps[:, None])[:, 0]
            actions = as_float(self._action(steps[:, None])).reshape(len(steps), -1)
            yield states[:, : states.shape[1] - len(self.encoder.tasks)], actions

    def spread(self, batch_size: int, most: int = VALIDATION_WINDOWS) -> Iterator[Fields]:
        """Batches of at most `most` evenly spaced windows in all. They are the same on every call."""
        indices = np.arange(0, len(self.windows), math.ceil(len(self.windows) / most))
        for start in range(0, len(indices), batch_size):
            yield self.batch(self.windows.steps_of(indices[start : start + batch_size]), None)

    def batch(self, steps: np.ndarray, rng: np.random.Generator | None) -> Fields:
        return self.observed(steps[:, : self.windows.obs_horizon], rng) | {"action": self._action(steps)}

    def observed(self, steps: np.ndarray, rng: np.random.Generator | None, prefix: str = "") -> Fields:
        """The observations at `steps`, or the next ones with `prefix="next_"`. Training passes `rng`."""
        batch = {"state": self._state(steps, prefix)}
        seen = steps[:, -self.camera_steps :]
        if rng and self.before_batch:
            self.before_batch()
        for name in self.encoder.cameras:
            stored = prefix + self.sources[name].field
            batch[name] = (
                self.features.take(name, stored, seen, rng)
                if self.features and rng
                else self.windows.take(stored, seen)
            )
            picture = self.encoder.pictures[name]
            if batch[name].ndim > 2 and picture.are_last != channels_last(picture.shape):
                # A run from an earlier release keeps the channel axis that it was trained with.
                batch[name] = np.moveaxis(batch[name], *((-1, -3) if picture.are_last else (-3, -1)))
        return batch

    def state_dict(self) -> State:
        return self.fingerprint

    def load_state_dict(self, state: State) -> None:
        if not are_the_same(state, self.fingerprint):
            raise InputError(
                "these are not the demonstrations that the run began with; "
                "name the original ones with --dataset, or start a new run"
            )

    def _state(self, steps: np.ndarray, prefix: str = "") -> np.ndarray:
        encoder = self.encoder
        flat = steps.ravel()
        vectors = {}
        for name in [name for name in encoder.observed if name not in encoder.cameras]:
            source = self.sources[name]
            values = source.take({source.field: self.windows.take(prefix + source.field, flat)})
            vectors[name] = values.reshape(len(flat), *encoder.spaces.fields[name].shape)
        numbers = transformed(vectors, [each for each in encoder.to_numbers if each.name in vectors])
        state = joined([np.empty((len(flat), 0), np.float32), *map(as_float, numbers.values())])
        if self.task_of_step is not None:  # a window's task is that of its last observed step
            tasks = self.task_of_step[steps[:, -1]].repeat(steps.shape[1])
            state = np.hstack([state, tasks[:, None] == np.arange(len(encoder.tasks))])
        return state.reshape(*steps.shape, state.shape[1])

    def _action(self, steps: np.ndarray) -> np.ndarray:
        action = join_actions(
            {name: self.windows.take(name, steps) for name in self.action_fields}, self.action_fields
        )
        space: Any = self.encoder.spaces.action
        return action[..., 0].astype(np.int64) - space.start if self.encoder.discrete else action


def join_actions(raw: Fields, fields: Sequence[str]) -> np.ndarray:
    return np.concatenate(
        [raw[name].reshape(*raw[name].shape[:2], -1) for name in fields], -1, dtype=np.float32
    )


def identifying_fields(
    encoder: Encoder, sources: Mapping[str, matching.FieldSource], actions: Sequence[str]
) -> list[str]:
    """The fields that identify an episode. Frames are left out, as video compression changes them."""
    return [*actions, *(source.field for name, source in sources.items() if name not in encoder.cameras)]


def checksum(episodes: Episodes, index: int, fields: Sequence[str]) -> int:
    """A checksum of an episode's fields that does not depend on their stored layout or dtype."""
    values = episodes.read(index, fields).values()
    return zlib.crc32(b"".join(rows.astype(np.float32).tobytes() for rows in values))
