"""A dataset, checked against the environment and cut into the windows that an agent learns from."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from parl_agents.core import State
from parl_agents.data.episodes import Episodes
from parl_agents.data.images import BYTES, UNIT, Range, is_image
from parl_agents.data.windows import WindowDataset
from parl_agents.envs.encoder import Encoder, value_range
from parl_agents.envs.spaces import Fields, Spaces
from parl_agents.envs.task import Task
from parl_agents.errors import InputError
from parl_agents.imitation import matching
from parl_agents.imitation.config import ImitationConfig

CHUNK = 4096
VALIDATION_WINDOWS = 4096
MAX_BATCH_BYTES = 1 << 30


@dataclass
class Demonstrations:
    """Batches hold "state" and the encoder's cameras with a time axis, and "action"."""

    windows: WindowDataset
    encoder: Encoder
    sources: Mapping[str, matching.Source]
    action_fields: Sequence[str]
    fingerprint: str  # so that a run is not resumed on others

    def sample(self, batch_size: int, rng: np.random.Generator) -> Fields:
        return self._encode(self.windows.sample(batch_size, rng))

    def without_images(self) -> Iterator[Fields]:
        """Every window once, for statistics."""
        return map(self._encode, _low_dimensional(self.windows))

    def spread(self, batch_size: int) -> Iterator[Fields]:
        """Always the same, evenly spaced windows, for a validation loss."""
        indices = np.arange(0, len(self.windows), math.ceil(len(self.windows) / VALIDATION_WINDOWS))
        for start in range(0, len(indices), batch_size):
            yield self._encode(self.windows.batch(indices[start : start + batch_size]))

    def state_dict(self) -> State:
        return {"fingerprint": self.fingerprint}

    def load_state_dict(self, state: State) -> None:
        if state["fingerprint"] != self.fingerprint:
            raise InputError(
                "these are not the demonstrations that the run began with; "
                "name the original ones with --dataset, or start a new run"
            )

    def _encode(self, raw: Fields) -> Fields:
        encoder, action = self.encoder, _join_actions(raw, self.action_fields)
        space: Any = encoder.spaces.action
        size, steps = len(action), self.windows.obs_horizon
        batch, vectors = {}, {}
        for name, source in self.sources.items():
            if name not in encoder.cameras:
                vectors[name] = source.take(raw).reshape(size * steps, *encoder.spaces.fields[name].shape)
            elif source.field in raw:
                batch[name] = raw[source.field]
        names = [name for name in encoder.observed if name in vectors]
        state = encoder.join(vectors, names) if names else np.empty((size * steps, 0), np.float32)
        batch["state"] = state.reshape(size, steps, state.shape[1])
        batch["action"] = action[..., 0].astype(np.int64) - space.start if encoder.discrete else action
        return batch


def load_demonstrations(
    config: ImitationConfig, episodes: Episodes, task: Task | None, stored: Encoder | None = None
) -> tuple[Demonstrations, Demonstrations | None]:
    """The training windows and, if any episodes are held out, the validation windows."""
    if task is None and not config.validation:
        raise InputError("there is nothing to score the policy by; give --env, or a --validation above 0")
    if task and (task.normalize_obs or task.reward_discount is not None):
        raise InputError("the dataset's own statistics scale the input; leave out ObsNorm and RewardNorm")
    spaces = task.spaces if task else None
    if spaces and not isinstance(spaces.action, Box | Discrete):
        raise InputError(
            f"demonstrations can teach Discrete or Box actions, not {spaces.action}; use --algo ppo"
        )
    sources = matching.match_observations(episodes, config.observe, spaces)
    actions = matching.numeric_fields(episodes, "action")
    width = sum(math.prod(spec.shape) for spec in actions.values())
    if spaces and width != (wanted := math.prod(spaces.action.shape or ())):
        raise InputError(
            f"the dataset does not fit the environment: a step of {', '.join(map(repr, actions))} has "
            f"{width} values, and {spaces.action} takes {wanted}. Check --env"
        )
    fields = {source.field: episodes.fields[source.field] for source in sources.values()}
    images = [name for name, spec in fields.items() if is_image(spec)]
    pixels = sum(math.prod(fields[name].shape) for name in images)
    if (size := 4 * config.obs_horizon * pixels) * config.batch_size > MAX_BATCH_BYTES:
        raise InputError(
            f"a batch of {', '.join(images)} would pass the limit of {MAX_BATCH_BYTES >> 30} GiB; "
            f"use --batch-size {max(MAX_BATCH_BYTES // size, 1)} or less, or fewer cameras with --observe"
        )
    horizons = config.pred_horizon, config.obs_horizon, config.action_horizon
    windows = WindowDataset(episodes, *horizons, fields=[*fields, *actions], images=images)

    if spaces:
        _check_values(windows, sources, list(actions), spaces)
    else:
        low, high = (
            np.concatenate([bound[name].ravel() for name in actions])
            for bound in (windows.normalizer.low, windows.normalizer.high)
        )
        specs = list(actions.values())
        shape = specs[0].shape if len(specs) == 1 and specs[0].shape else (-1,)
        whole = all(spec.dtype.kind != "f" for spec in specs)
        spaces = matching.infer_spaces(
            sources, windows.image_ranges, low.reshape(shape), high.reshape(shape), whole
        )
        declared = matching.with_declared(spaces, episodes.metadata)
        if not stored or stored.spaces.describe() != spaces.describe():  # an earlier run keeps its own
            with suppress(InputError):  # the data contradicts what it declares
                _check_values(windows, sources, list(actions), declared)
                spaces = declared
    ranges = {
        name: _pixel_range(spaces.fields[name], windows.image_ranges[source.field])
        for name, source in sources.items()
        if source.field in images
    }
    vectors = {name: value_range(spaces.fields[name]) for name in sources if name not in ranges}
    encoder = Encoder(spaces, observed=vectors | ranges, cameras=list(ranges))
    whole_set = Demonstrations(windows, encoder, sources, list(actions), _fingerprint(windows))
    if not config.validation or (task and len(windows.episode_indices) == 1):
        return whole_set, None
    training, validation = windows.split(config.validation, config.seed)
    return replace(whole_set, windows=training), replace(whole_set, windows=validation)


def _low_dimensional(windows: WindowDataset) -> Iterator[Fields]:
    fields = [name for name in windows.fields if name not in windows.image_ranges]
    for start in range(0, len(windows), CHUNK):
        yield windows.batch(np.arange(start, min(start + CHUNK, len(windows))), fields)


def _join_actions(raw: Fields, fields: Sequence[str]) -> np.ndarray:
    return np.concatenate(
        [raw[name].reshape(*raw[name].shape[:2], -1) for name in fields], -1, dtype=np.float32
    )


def _check_values(
    windows: WindowDataset, sources: Mapping[str, matching.Source], actions: Sequence[str], spaces: Spaces
) -> None:
    for raw in _low_dimensional(windows):
        action = _join_actions(raw, actions)
        matching.check_values(", ".join(actions), action.reshape(-1, action.shape[-1]), spaces.action)
        for name, source in sources.items():
            # The bounds of a Box observation are too often wrong to refuse data by.
            if isinstance(space := spaces.fields[name], Discrete | MultiDiscrete):
                matching.check_values(source.field, source.take(raw).reshape(-1, space.start.size), space)


def _pixel_range(space: Any, stored: Range) -> Range:
    """The environment may give as bytes what the dataset holds as 0 to 1, or the other way round."""
    if space.dtype == np.uint8 and space.high.max() > 1:
        return BYTES
    return UNIT if space.dtype.kind == "f" and space.low.min() == 0 and space.high.max() == 1 else stored


def _fingerprint(windows: WindowDataset) -> str:
    """A hash of all but the images, which a layout that stores video would change."""
    digest = hashlib.sha256()
    for raw in _low_dimensional(windows):
        for values in raw.values():
            digest.update(values.astype(np.float32).tobytes())
    return digest.hexdigest()
