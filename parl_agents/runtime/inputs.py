"""Checking what a user gives to `predict`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Tuple

from parl_agents.data.fields import check_finite, check_shape
from parl_agents.data.images import BYTES, UNIT, Range, image_shape
from parl_agents.envs.spaces import Fields, Spaces
from parl_agents.errors import InputError

STANDARDIZED = 4  # no pixel is further from the mean, in deviations
OVERSHOOT = 0.5  # of the range; resizing and depth go somewhat past what training saw


def as_batch(spaces: Spaces, obs: Any) -> tuple[Fields, bool]:
    """The fields of one observation or of a batch, with a batch axis, and whether it was one."""
    is_flat = isinstance(obs, Mapping) and all(name in obs for name in spaces.fields)  # as a dataset has them
    fields = {
        name: _array(spaces, name, obs[name] if is_flat else _part(spaces, obs, name))
        for name in spaces.fields
    }
    for name, space in spaces.fields.items():
        value = fields[name]
        row = value.shape[1:] if value.ndim == len(space.shape) + 1 else value.shape
        check_shape(name, row, space.shape, "Give one observation or a batch.", "but this agent takes")
        check_finite(name, value, "Mend the observation.")
    rows = {value.shape[: value.ndim - len(spaces.fields[name].shape)] for name, value in fields.items()}
    if len(rows) > 1:
        shapes = ", ".join(f"{name} {value.shape}" for name, value in fields.items())
        raise InputError(
            f"the parts of a batch of observations must all have the same number of rows: {shapes}"
        )
    single = rows == {()}
    return {name: value[None] if single else value for name, value in fields.items()}, single


def _part(spaces: Spaces, obs: Any, name: str) -> Any:
    space: Any = spaces.observation
    rest = name.removeprefix("obs")
    while isinstance(space, Dict | Tuple):
        keys = space.spaces if isinstance(space, Dict) else range(len(space))
        key: Any = max(
            (key for key in keys if f"{rest}/".startswith(f"/{key}/")), key=lambda key: len(str(key))
        )
        try:
            space, obs, rest = space[key], obs[key], rest.removeprefix(f"/{key}")
        except (LookupError, TypeError, ValueError):
            has = (
                f"has {', '.join(map(repr, obs))}"
                if isinstance(obs, Mapping)
                else f"is a {type(obs).__name__}"
            )
            raise InputError(
                f"the observation lacks {key!r}, for {name}: it {has}, and this agent takes observations of "
                f"{spaces.describe()}"
            ) from None
    return obs


def _array(spaces: Spaces, name: str, value: Any) -> np.ndarray:
    try:
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return array
    except ValueError:
        pass
    raise InputError(
        f"{name} must be one array of numbers of shape {spaces.fields[name].shape}, "
        f"not this {type(value).__name__}"
    )


def on_scale(name: str, frames: np.ndarray, trained: Range | None) -> np.ndarray:
    """A batch of frames on the scale of training. They are converted only if their own is certain."""
    black, white = trained or UNIT
    if frames.dtype == np.uint8 and (black, white) == BYTES:
        return frames
    is_colour = image_shape(frames.shape[1:])[0] % 3 == 0  # one channel may be depth, in any unit
    low, high, slack = float(frames.min()), float(frames.max()), OVERSHOOT * (white - black)
    if frames.dtype == np.uint8 and (black, white) == UNIT:
        return frames / np.float32(255) if is_colour or high > 1 else frames  # or else a mask
    if (black, white) == BYTES:
        were_bytes = frames.dtype.kind == "f" and 0 < high <= 1 and _is_whole(frames * 255)
        if were_bytes and low >= 0 and not _is_whole(frames):
            return np.rint(frames * 255)
        is_small = frames.dtype.kind == "f" and (0 < high <= 1 or (low < 0 and high <= STANDARDIZED))
        is_off = were_bytes or (is_colour and (is_small or low < -slack or high > white + slack))
    else:
        slack *= 1 if is_colour else 20
        is_off = low < black - slack or high > white + slack or frames.dtype == np.uint8
    if is_off:
        raise InputError(
            f"{name} holds {frames.dtype} from {low:g} to {high:g}, and the policy was trained on frames "
            f"from {black:g} to {white:g}; give them on that scale"
        )
    return frames


def _is_whole(values: np.ndarray) -> bool:
    return np.allclose(values, np.rint(values), rtol=0, atol=1e-3)
