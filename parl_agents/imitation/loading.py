"""A dataset, checked against the environment and cut into the windows that an agent learns from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from parl_agents.data.episodes import Episodes
from parl_agents.data.specs import ArraySpec
from parl_agents.data.windows import WindowDataset
from parl_agents.envs.encoder import Encoder, value_range
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.masks import KEY as MASK_KEY
from parl_agents.envs.spaces import Spaces
from parl_agents.errors import InputError
from parl_agents.imitation import matching
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.demonstrations import CHUNK, Demonstrations, join_actions
from parl_agents.imitation.fingerprint import fingerprint
from parl_agents.imitation.observing import COLUMNS
from parl_agents.imitation.task_texts import read_tasks
from parl_agents.transforms.images import BYTES, UNIT, Range, image_shape, is_image, shrunk_shape
from parl_agents.types import Fields

MAX_BATCH_BYTES = 1 << 30


def load_demonstrations(
    config: ImitationConfig, episodes: Episodes, task: EnvFactory | None, stored: Encoder | None = None
) -> Demonstrations:
    """`stored` is the encoder of a run that this one resumes or starts from."""
    if task and (task.normalize_obs or task.reward_discount is not None):
        raise InputError("the dataset's own statistics scale the input; leave out ObsNorm and RewardNorm")
    spaces = task.spaces if task else None
    if spaces and not isinstance(spaces.action, Box | Discrete):
        raise InputError(
            f"demonstrations can teach Discrete or Box actions, not {spaces.action}; use --algo ppo"
        )
    sources = matching.match_observations(episodes, config.observe, spaces)
    actions = matching.action_fields(episodes, spaces)
    _check_named_fields(config, sources)
    needs_task = config.task is not None or (stored and stored.tasks and "task" in episodes.fields)
    by_task = True if needs_task and config.by_task is None else config.by_task
    tasks, task_of_step = read_tasks(episodes, by_task)
    windows = _cut_windows(config, episodes, sources, actions)
    if spaces:
        _check_values(windows, sources, list(actions), spaces)
    else:
        spaces = _own_spaces(windows, sources, actions, episodes.metadata, stored)
    ranges = {
        name: _pixel_range(spaces.fields[name], windows.image_ranges[source.field])
        for name, source in sources.items()
        if source.field in windows.image_ranges
    }
    vectors = {name: value_range(spaces.fields[name]) for name in sources if name not in ranges}
    has_mask = task.masked if task else f"obs/{MASK_KEY}" in sources and config.mask is None
    masked = bool(has_mask or config.mask) and isinstance(spaces.action, Discrete)
    encoder = Encoder(spaces, observed=vectors | ranges, cameras=list(ranges), tasks=tasks, masked=masked)
    marks = fingerprint(windows, _low_dimensional(windows), tasks, task_of_step)
    marks["has_video"] = bool(episodes.metadata.get("videos"))
    return Demonstrations(windows, encoder, sources, list(actions), marks, config.seen_steps, task_of_step)


def _cut_windows(
    config: ImitationConfig,
    episodes: Episodes,
    sources: Mapping[str, matching.FieldSource],
    actions: Mapping[str, ArraySpec],
) -> WindowDataset:
    fields = {source.field: episodes.fields[source.field] for source in sources.values()}
    if not config.imitates and all(
        episodes.fields.get(f"next_{name}") == spec for name, spec in fields.items()
    ):
        fields |= {f"next_{name}": spec for name, spec in fields.items()}
    images = [name for name, spec in fields.items() if is_image(spec)]
    pixels = sum(
        math.prod(shrunk_shape(image_shape(fields[name].shape), config.resolution)) for name in images
    )
    size = 4 * config.seen_steps * pixels  # the bytes of one window's frames, as float32
    if size * config.batch_size > MAX_BATCH_BYTES:
        raise InputError(
            f"a batch of {', '.join(images)} would pass the limit of {MAX_BATCH_BYTES >> 30} GiB; use "
            f"--batch-size {max(MAX_BATCH_BYTES // size, 1)} or less, a lower --resolution, or fewer cameras"
        )
    horizons = config.pred_horizon, config.obs_horizon, config.action_horizon
    return WindowDataset(
        episodes, *horizons, fields=[*fields, *actions], images=images, resolution=config.resolution
    )


def _own_spaces(
    windows: WindowDataset,
    sources: Mapping[str, matching.FieldSource],
    actions: Mapping[str, ArraySpec],
    metadata: Mapping[str, Any],
    stored: Encoder | None,
) -> Spaces:
    """Infer the spaces from the dataset, for a run with no environment."""
    low, high = (
        np.concatenate([bound[name].ravel() for name in actions])
        for bound in (windows.normalizer.low, windows.normalizer.high)
    )
    specs = list(actions.values())
    shape = specs[0].shape if len(specs) == 1 and specs[0].shape else (-1,)
    whole = all(spec.dtype.kind != "f" for spec in specs)
    # Depth in metres also lies between 0 and 255, and must not be taken for bytes.
    ranges = {name: span for name, span in windows.image_ranges.items() if not windows.is_depth(name)}
    spaces = matching.infer_spaces(sources, ranges, low.reshape(shape), high.reshape(shape), whole)
    if not stored or stored.spaces.describe() != spaces.describe():  # an earlier run keeps its own
        with suppress(InputError):  # the data contradicts what it declares
            declared = matching.with_declared(spaces, metadata)
            _check_values(windows, sources, list(actions), declared)
            return declared
    return spaces


def _check_named_fields(config: ImitationConfig, sources: Mapping[str, matching.FieldSource]) -> None:
    """Check that --relative-to and --angles name fields that `state_frame` will resolve correctly."""
    vectors = {name: source for name, source in sources.items() if not is_image(source.spec)}
    whole = [source.field for source in vectors.values() if source.columns is None]
    for match in filter(None, map(COLUMNS.fullmatch, [config.relative_to or "", *config.state_angles])):
        is_paired = any(text.endswith(f"={match[1]}") for text in config.observe)
        if match[1] not in vectors and not (match[1] in whole and (len(vectors) == 1 or is_paired)):
            raise InputError(
                f"--relative-to and --angles take a field that the policy sees as numbers, not {match[1]!r}; "
                f"it has {', '.join(vectors) or 'none'}"
            )


def _low_dimensional(windows: WindowDataset) -> Iterator[Fields]:
    fields = [name for name in windows.fields if name not in windows.image_ranges]
    for start in range(0, len(windows), CHUNK):
        yield windows.batch(np.arange(start, min(start + CHUNK, len(windows))), fields)


def _check_values(
    windows: WindowDataset,
    sources: Mapping[str, matching.FieldSource],
    actions: Sequence[str],
    spaces: Spaces,
) -> None:
    for raw in _low_dimensional(windows):
        action = join_actions(raw, actions)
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
