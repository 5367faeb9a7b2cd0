"""From encoded observations to what a network takes: a state, cameras, and the frame that it works in."""

import re

import numpy as np
from gymnasium.spaces import Box

from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.imitation.cameras import encoder_kind
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.frames import Frame, StateFrame
from parl_agents.nn.vision import FeatureExtractor
from parl_agents.transforms.arrays import as_float, joined
from parl_agents.transforms.images import shrunk_shape
from parl_agents.types import Fields

COLUMNS = re.compile(r"(.+?)(?::(\d{1,9})(?:-(\d{1,9}))?)?")


def split(encoder: Encoder, encoded: np.ndarray) -> tuple[Fields, np.ndarray | None]:
    """Split encoded observations into the fields of `state_and_cameras`, and their mask or None."""
    parts = encoder.pack.invert(encoded)
    fields = state_and_cameras(encoder, parts | encoder.flatten.invert(parts["obs"]))
    return {"state": encoded[:, :0]} | fields, parts.get("mask")


def state_and_cameras(encoder: Encoder, fields: Fields) -> Fields:
    """Each camera, channel-first, and "state", which joins the other fields and any one-hot task."""
    names = [name for name in encoder.observed if name not in encoder.cameras]
    names += ["task"] if encoder.tasks else []
    state = {"state": joined([as_float(fields[name]) for name in names])} if names else {}
    return state | {name: encoder.pictures[name].apply(fields[name]) for name in encoder.cameras}


def state_columns(encoder: Encoder) -> dict[str, slice]:
    """The columns of the state that each field takes. Cameras are not part of the state."""
    places = {}
    start = 0
    for name, columns in encoder.flatten.columns.items():
        if name not in encoder.cameras:
            stop = start + columns.stop - columns.start
            places[name] = slice(start, stop)
            start = stop
    return places


def feature_width(config: ImitationConfig, encoder: Encoder, frame: Frame) -> int:
    width = sum(columns.stop - columns.start for columns in state_columns(encoder).values())
    width += len(encoder.tasks)
    frame.check(width, None if encoder.discrete else encoder.act_dim)
    return frame.features(np.zeros((1, config.obs_horizon, width), np.float32)).shape[1]


def action_width(encoder: Encoder, frame: Frame) -> int:
    """The number of network outputs for one action."""
    return encoder.act_dim + frame.action_rotations.extra_width


def build_observer(config: ImitationConfig, encoder: Encoder, frame: Frame) -> FeatureExtractor:
    features = feature_width(config, encoder, frame)
    shapes = [
        shrunk_shape(encoder.pictures[name].output_shape, config.resolution) for name in encoder.cameras
    ]
    return FeatureExtractor(features, shapes, config.seen_steps, encoder_kind(config))


def state_frame(config: ImitationConfig, encoder: Encoder) -> StateFrame:
    anchor = (
        _named_columns("--relative-to", config.relative_to, config, encoder)
        if config.relative_to
        else range(0)
    )
    if anchor and encoder.discrete:
        raise InputError("--relative-to needs continuous actions; leave it out")
    if len(anchor) > encoder.act_dim:
        raise InputError(
            f"--relative-to names {len(anchor)} columns for {encoder.act_dim} actions; choose one for each "
            f"of the first actions, as in FIELD:0-{encoder.act_dim - 1}"
        )
    angles = {at for text in config.state_angles for at in _named_columns("--angles", text, config, encoder)}
    return StateFrame(anchor, list(angles), encoder.act_dim)


def _named_columns(flag: str, text: str, config: ImitationConfig, encoder: Encoder) -> range:
    """The state columns that `text` names. It may use the policy's name for a field, or the dataset's."""
    match = COLUMNS.fullmatch(text)
    places = state_columns(encoder)
    assert match
    paired = {field: name for name, _, field in (text.partition("=") for text in config.observe)}
    name = match[1] if match[1] in places else paired.get(match[1], next(iter(places)))
    if not isinstance(encoder.spaces.fields[name], Box) or encoder.observed[name]:
        raise InputError(f"{flag} needs real numbers, and {match[1]!r} holds choices or bytes")
    columns = range(places[name].start, places[name].stop)
    first, last = (int(match[2]), int(match[3] or match[2])) if match[2] else (0, len(columns) - 1)
    if not first <= last < len(columns):
        raise InputError(f"{flag} {text} names no columns of that field, which has 0 to {len(columns) - 1}")
    return columns[first : last + 1]
