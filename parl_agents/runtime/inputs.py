"""Checking what a user gives to `predict`."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Tuple

from parl_agents.envs.spaces import Spaces
from parl_agents.errors import InputError
from parl_agents.transforms.images import BYTES, UNIT, Range, image_shape
from parl_agents.types import Fields
from parl_agents.validation import check_finite, check_shape

TASKS_SHOWN = 50
STANDARDIZED = 4  # a standardised pixel is within this many standard deviations of the mean
OVERSHOOT = 0.5  # the fraction by which resized or depth frames may exceed the range of training


def as_batch(spaces: Spaces, names: Sequence[str], obs: Any) -> tuple[Fields, bool]:
    """Return the named fields of `obs` with a batch axis, and whether `obs` was a single observation."""
    fields, leading = _fields(spaces, names, obs, 1, "Give one observation or a batch.")
    return {name: value if leading else value[None] for name, value in fields.items()}, not leading


def as_histories(spaces: Spaces, names: Sequence[str], obs: Any, steps: int) -> tuple[Fields, bool]:
    """Return the steps of all histories as consecutive rows, and whether `obs` was a batch of histories."""
    if isinstance(obs, list | deque) and obs and isinstance(obs[0], Mapping | tuple):
        each = [_fields(spaces, names, step, 0, "Each of the list is one observation.")[0] for step in obs]
        obs = {name: np.stack([step[name] for step in each]) for name in names}
    fields, leading = _fields(
        spaces, names, obs, 2, f"Give the last {steps} observations, or a batch of such."
    )
    if leading and leading[-1] != steps:
        raise InputError(
            f"this policy plans from the last {steps} observations, and is given {leading[-1]}; a batch "
            "needs both axes, [batch, steps, ...]"
        )
    shapes = {name: spaces.fields[name].shape for name in names}
    rows = {name: value.reshape(-1, *shapes[name]) for name, value in fields.items()}
    histories = rows if leading else {name: value.repeat(steps, axis=0) for name, value in rows.items()}
    return histories, len(leading) == 2


def one_hot_tasks(tasks: Any, known: Sequence[str], rows: int) -> np.ndarray:
    """Encode the text of a task, or one text for each row, as one-hot rows."""
    tasks = known[0] if tasks is None and len(known) == 1 else tasks
    if np.shape(tasks) not in ((), (rows,)):
        raise InputError(f"a batch of {rows} observations takes one task or {rows}, not {np.size(tasks)}")
    each = np.broadcast_to(np.array(tasks, object), rows)
    marks = each[:, None] == np.array(known, object)
    for unknown in each[~marks.any(axis=1)]:
        listed = ", ".join(map(repr, known[:TASKS_SHOWN])) + (", ..." if len(known) > TASKS_SHOWN else "")
        problem = "needs a task" if unknown is None else f"does not know the task {unknown!r}"
        raise InputError(f"this policy {problem}; give --task or task= one of: {listed}")
    return marks.astype(np.float32)


def as_row_flags(rows: Any, size: int) -> np.ndarray:
    """Return a boolean for each row, given booleans or indices.

    Repeated indices are an error, because they are probably flags that were written as 0 and 1.
    """
    given = np.atleast_1d(rows)
    flags = np.zeros(size, bool)
    if given.dtype == bool and given.shape == (size,):
        return given
    is_unique = given.dtype.kind in "iu" and given.ndim == 1 and len(set(given.tolist())) == len(given)
    if given.size and not (is_unique and given.min() >= -size and given.max() < size):
        raise InputError(
            f"rows takes {size} booleans, one for each row of the last batch, or distinct indices; "
            f"got {rows!r:.80}"
        )
    flags[given.astype(int)] = True
    return flags


def _fields(
    spaces: Spaces, names: Sequence[str], obs: Any, most_axes: int, advice: str
) -> tuple[Fields, tuple[int, ...]]:
    """Return the fields of `obs`, and the leading axes (batch or time) that they share."""
    is_flat = isinstance(obs, Mapping) and all(name in obs for name in names)  # as a dataset has them
    fields = {
        name: _array(spaces, name, obs[name] if is_flat else _part(spaces, obs, name)) for name in names
    }
    leading = set()
    for name, value in fields.items():
        shape = spaces.fields[name].shape
        extra = value.ndim - len(shape) if 0 <= value.ndim - len(shape) <= most_axes else 0
        check_shape(name, value.shape[extra:], shape, advice, "but this agent takes")
        check_finite(name, value, "Mend the observation.")
        leading.add(value.shape[:extra])
    if len(leading) > 1:
        shapes = ", ".join(f"{name} {value.shape}" for name, value in fields.items())
        raise InputError(
            f"the parts of a batch of observations must all have the same number of rows: {shapes}"
        )
    return fields, leading.pop()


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
            if isinstance(obs, Mapping):
                has = f"has {', '.join(map(repr, obs))}"
            else:
                has = f"is a {type(obs).__name__}"
            raise InputError(
                f"the observation lacks {key!r}, for {name}: it {has}, and this agent takes observations of "
                f"{spaces.describe()}"
            ) from None
    return obs


def _array(spaces: Spaces, name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biuf":
            return array
        if array.dtype == object and value is not None:  # such as a row of a table with mixed types
            return array.astype(np.float64)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{name} must be one array of numbers of shape {spaces.fields[name].shape}, "
        f"not this {type(value).__name__}"
    )


def to_training_scale(name: str, frames: np.ndarray, trained: Range | None) -> np.ndarray:
    """Return frames on the scale that training used. They are converted only if their scale is certain."""
    black, white = trained or UNIT
    if frames.dtype == np.uint8 and (black, white) == BYTES:
        return frames
    is_colour = image_shape(frames.shape[1:])[0] % 3 == 0  # one channel may be depth, in any unit
    low = float(frames.min())
    high = float(frames.max())
    slack = OVERSHOOT * (white - black)
    if frames.dtype == np.uint8 and (black, white) == UNIT:
        return frames / np.float32(255) if is_colour or high > 1 else frames  # 0s and 1s are a mask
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
