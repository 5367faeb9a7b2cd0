"""Measuring the profile of demonstrations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from parl_agents.data.episodes import Episodes
from parl_agents.data.source import part_labels
from parl_agents.data.trajectories import column_labels
from parl_agents.envs.actions import NO_BOUND
from parl_agents.errors import InputError
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.demonstrations import Demonstrations
from parl_agents.imitation.observing import COLUMNS, state_columns, state_frame
from parl_agents.imitation.profile import Profile
from parl_agents.transforms.finding_rotations import angles_at, find_rotations
from parl_agents.transforms.motion import NONE, Motion, Signal
from parl_agents.transforms.rotations import Angle, Rotation, Rotations
from parl_agents.transforms.sensor_noise import noise_columns

MARGIN = 0.1  # a state may leave a moving column's demonstrated range by at least this share of it


def measure_profile(
    config: ImitationConfig, demonstrations: Demonstrations, episodes: Episodes, earlier: Profile | None
) -> tuple[Profile, list[str]]:
    """Return the profile, and notes for the user. `earlier` is the profile of the --init policy."""
    encoder = demonstrations.encoder
    declared = state_frame(config, demonstrations.encoder)
    state_labels, action_labels = _labels(demonstrations, episodes)
    motion = _motion(config, demonstrations, state_labels, action_labels, earlier)
    # --angles has features of its own.
    rotations = Rotations(each for each in motion.state.rotations if each.start not in declared.angles)
    low, high, noise = _state_range(motion, rotations)
    # A task's own frame may mirror the states, and so leave their range.
    free = declared.angles if config.frame in ("world", "raw") else list(range(len(low)))
    low[free], high[free] = -np.inf, np.inf
    task_places = [len(state_labels)] * len(encoder.tasks)
    targets = np.full(len(action_labels), NONE) if encoder.discrete else motion.targets.copy()
    targets[: len(declared.anchor)] = declared.anchor
    profile = Profile(
        state_rotations=rotations,
        state_low=np.insert(low, task_places, 0),
        state_high=np.insert(high, task_places, 1),
        action_rotations=motion.action.rotations,
        **_action_limits(motion, targets),
        fps=episodes.rate(0),
        names={name: own for name in demonstrations.windows.fields if (own := part_labels(episodes, name))},
        port_names=_port_names(demonstrations, episodes),
    )
    notes = [
        *_in_words(profile.state_rotations, state_labels),
        *_in_words(profile.action_rotations, action_labels),
    ]
    if ignored := [state_labels[at] for at in noise if at < len(state_labels) and at not in free]:
        notes.append(f"Ignored, as they hold only noise: {', '.join(ignored)}.")
    if earlier:
        profile = _with_earlier_ranges(profile, earlier, len(state_labels))
    return profile, notes


def _motion(
    config: ImitationConfig,
    demonstrations: Demonstrations,
    state_labels: Sequence[str],
    action_labels: Sequence[str],
    earlier: Profile | None,
) -> Motion:
    """The demonstrations' Motion, with rotations that are declared, inherited or found in the data."""
    states, actions = zip(*demonstrations.trajectories(), strict=True)
    declared = state_frame(config, demonstrations.encoder)
    in_state = in_action = Rotations()
    if config.frame == "world":
        known: list[Rotation] = [angle for column in declared.angles for angle in angles_at(column)[:2]]
        in_state = find_rotations(
            states, state_labels, known + list(earlier.state_rotations if earlier else ())
        )
    if config.frame == "world" and not demonstrations.encoder.discrete:
        known = [angle for column in _named_actions(config, action_labels) for angle in angles_at(column)[:2]]
        for angle in in_state:  # an action that is relative to an angle is an angle too
            if isinstance(angle, Angle) and angle.start in declared.anchor:
                alike = replace(angle, start=declared.anchor.index(angle.start))
                known += [alike, *(each for each in angles_at(alike.start) if each.turn == alike.turn)]
        in_action = find_rotations(
            actions, action_labels, known + list(earlier.action_rotations if earlier else ())
        )
    return Motion(Signal(states, in_state), Signal(actions, in_action))


def action_space(space: Box, profile: Profile) -> Box:
    """The action space of a run with no environment. The profile limits targets and rotations instead."""
    endless = np.inf if space.dtype.kind == "f" else NO_BOUND
    is_free = (profile.targets != NONE) | np.isinf(profile.action_low)
    low = np.where(is_free, -endless, profile.action_low).reshape(space.shape).astype(space.dtype)
    high = np.where(is_free, endless, profile.action_high).reshape(space.shape).astype(space.dtype)
    return Box(low, high, dtype=space.dtype.type)


def _state_range(motion: Motion, rotations: Rotations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lowest and highest of each encoded column, and the columns that are noise.

    A column may go as far past the data as it usually travels in an episode, unless it is parked.
    """
    state = Signal([rotations.encode(rows) for rows in motion.state.episodes], Rotations())
    noise = noise_columns(Motion(state, motion.action))
    low, high = state.values.min(axis=0), state.values.max(axis=0)
    margin = np.maximum(np.median(state.travel, axis=0), MARGIN * (high - low))
    low, high = low - margin * ~state.is_parked, high + margin * ~state.is_parked
    low[noise] = high[noise] = state.values[:, noise].mean(axis=0, dtype=np.float64)
    return low.astype(np.float32), high.astype(np.float32), noise


def _action_limits(motion: Motion, targets: np.ndarray) -> dict[str, np.ndarray]:
    action = motion.action
    is_target = targets != NONE
    low, high = action.values.min(axis=0), action.values.max(axis=0)
    low[action.rotations.columns], high[action.rotations.columns] = -np.inf, np.inf
    positions = action.values.copy()
    positions[:, is_target] = motion.state.values[:, targets[is_target]]
    gap = np.abs(action.difference(action.values, positions)).max(axis=0)
    step = np.abs(action.steps).max(axis=0) if len(action.steps) else gap
    return {
        "action_low": low,
        "action_high": high,
        "targets": targets,
        "max_gap": np.where(is_target, gap, np.inf),
        "max_step": np.where(is_target, step, np.inf),
    }


def _with_earlier_ranges(profile: Profile, earlier: Profile, state_width: int) -> Profile:
    """Widen the ranges to the earlier policy's, so that fine-tuning on a few episodes keeps them wide."""
    ranges: dict[str, Any] = {}
    for kind, width in {"state": state_width, "action": len(profile.targets)}.items():
        low, high = (getattr(profile, f"{kind}_{end}").copy() for end in ("low", "high"))
        old_low, old_high = (getattr(earlier, f"{kind}_{end}")[:width] for end in ("low", "high"))
        # A far wider earlier range is probably in other units.
        alike = np.flatnonzero((old_low < old_high) & (old_high - old_low < 20 * (high - low)[:width]))
        low[alike] = np.minimum(low[alike], old_low[alike])
        high[alike] = np.maximum(high[alike], old_high[alike])
        ranges |= {f"{kind}_low": low, f"{kind}_high": high}
    return replace(profile, **ranges)


def _labels(demonstrations: Demonstrations, episodes: Episodes) -> tuple[list[str], list[str]]:
    """For each column of the state and of the action, its field and its name or number there."""
    states = []
    for name, columns in state_columns(demonstrations.encoder).items():
        source = demonstrations.sources[name]
        width = columns.stop - columns.start
        own = column_labels(episodes, source.field)[source.columns or slice(None)]
        states += [f"{source.field}:{label}" for label in (own if len(own) == width else range(width))]
    fields = demonstrations.action_fields
    return states, [f"{name}:{label}" for name in fields for label in column_labels(episodes, name)]


def _port_names(demonstrations: Demonstrations, episodes: Episodes) -> dict[str, list[str]]:
    names = {
        name: labels[source.columns or slice(None)]
        for name, source in demonstrations.sources.items()
        if (labels := part_labels(episodes, source.field))
    }
    fields = demonstrations.action_fields
    if len(fields) > 1:
        return names | {"action": _labels(demonstrations, episodes)[1]}
    return names | ({"action": labels} if (labels := part_labels(episodes, fields[0])) else {})


def _named_actions(config: ImitationConfig, labels: Sequence[str]) -> Iterator[int]:
    """The action columns that --angles names."""
    for match in filter(None, map(COLUMNS.fullmatch, config.action_angles)):
        own = [at for at, label in enumerate(labels) if label.startswith((f"{match[1]}:", f"{match[1]}/"))]
        first, last = (int(match[2]), int(match[3] or match[2])) if match[2] else (0, len(own) - 1)
        if not first <= last < len(own):
            raise InputError(
                f"--angles {match[0]} names no columns of the action, which has {', '.join(labels)}"
            )
        yield from own[first : last + 1]


def _in_words(rotations: Sequence[Rotation], labels: Sequence[str]) -> Iterator[str]:
    for rotation in rotations:
        yield f"Learnt as one {rotation.kind}: {', '.join(labels[at] for at in rotation.columns)}."
