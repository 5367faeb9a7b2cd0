"""From encoded observations to what a network takes: a state, cameras, and the frame that it works in."""

import re

import numpy as np
from gymnasium.spaces import Box

from parl_agents.data.images import channel_first, image_shape, shrunk_shape
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Fields
from parl_agents.errors import InputError
from parl_agents.imitation.cameras import encoder_kind
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.frames import Frame, RelativeFrame
from parl_agents.nn.observer import Observer

COLUMNS = re.compile(r"(.+?)(?::(\d{1,9})-(\d{1,9}))?")


def split(encoder: Encoder, encoded: np.ndarray) -> Fields:
    """Encoded observations as "state", [batch, columns], and each camera, channel-first.

    The state ends with the task, one-hot, if the policy is told that.
    """
    parts = {name: encoded[:, columns] for name, columns in encoder.columns().items()}
    cameras = {
        name: channel_first(parts.pop(name).reshape(-1, *encoder.spaces.fields[name].shape))
        for name in encoder.cameras
    }
    return {"state": np.concatenate([*parts.values(), encoded[:, encoder.width :]], axis=1), **cameras}


def state_columns(encoder: Encoder) -> dict[str, slice]:
    """Where each field that is no camera lies in the state."""
    places, start = {}, 0
    for name, columns in encoder.columns().items():
        if name not in encoder.cameras:
            places[name] = slice(start, start := start + columns.stop - columns.start)
    return places


def feature_width(config: ImitationConfig, encoder: Encoder, frame: Frame) -> int:
    width = sum(columns.stop - columns.start for columns in state_columns(encoder).values()) + len(
        encoder.tasks
    )
    frame.check(width, None if encoder.discrete else encoder.act_dim)
    return frame.features(np.zeros((1, config.obs_horizon, width), np.float32)).shape[1]


def build_observer(config: ImitationConfig, encoder: Encoder, frame: Frame) -> Observer:
    features = feature_width(config, encoder, frame)
    shapes = [
        shrunk_shape(image_shape(encoder.spaces.fields[name].shape), config.resolution)
        for name in encoder.cameras
    ]
    return Observer(features, shapes, config.seen_steps, encoder_kind(config), config.fourier)


def relative_frame(config: ImitationConfig, encoder: Encoder) -> Frame:
    """`relative_to` may call a field as the policy does, or as the dataset did."""
    match = COLUMNS.fullmatch(config.relative_to or "")
    assert match
    places = state_columns(encoder)
    paired = {field: name for name, _, field in (text.partition("=") for text in config.observe)}
    name = match[1] if match[1] in places else paired.get(match[1], next(iter(places), ""))
    space = encoder.spaces.fields.get(name)
    if encoder.discrete or name not in places or not isinstance(space, Box) or encoder.observed[name]:
        raise InputError(f"--relative-to needs continuous actions, and {match[1]!r} to hold real numbers")
    width = places[name].stop - places[name].start
    first, last = (int(match[2]), int(match[3])) if match[2] else (0, width - 1)
    if not first <= last < width or last - first >= encoder.act_dim:
        raise InputError(
            f"--relative-to {config.relative_to} must name at most {encoder.act_dim} columns, one for each of the "
            f"first actions, among its {width}; choose them as {match[1]}:0-{min(width, encoder.act_dim) - 1}"
        )
    return RelativeFrame(slice(places[name].start + first, places[name].start + last + 1), encoder.act_dim)
