"""Which columns of a dataset hold rotations."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from parl_agents.transforms.rotations import (
    DEGREES,
    RADIANS,
    Angle,
    Quaternion,
    Rotation,
    Rotations,
    RotationVector,
    WideQuaternion,
    are_unit,
    length,
)

QUATERNION_NAME = re.compile(r"quat|(\b|_)q[._]?[wxyz]\b|orientation[._/]?[wxyz]\b", re.IGNORECASE)


def find_rotations(
    episodes: Sequence[np.ndarray], labels: Sequence[str], known: Sequence[Rotation] = ()
) -> Rotations:
    """Find the rotations in episodes of [steps, columns]. Those in `known` take priority if they fit."""
    values = np.concatenate(episodes)
    # For each pair of consecutive rows, whether both are in the same episode.
    is_inner = np.concatenate([np.arange(len(rows)) > 0 for rows in episodes])[1:]
    found: list[Rotation] = []
    for rotation in [
        *known,
        *_quaternions(values, is_inner, labels),
        *_rotation_vectors(values, is_inner),
        *_angles(values, is_inner),
    ]:
        is_free = not set(rotation.columns) & set(Rotations(found).columns)
        if is_free and rotation.columns.stop <= values.shape[1] and rotation.fits(rotation.of(values)):
            found.append(rotation)
    return Rotations(sorted(found, key=lambda rotation: rotation.start))


def angles_at(column: int) -> list[Angle]:
    """The angles that a column could hold: radians and then degrees, each centred on 0 or starting at 0."""
    return [Angle(column, low, turn) for turn in (RADIANS, DEGREES) for low in (-turn / 2, 0.0)]


def _quaternions(values: np.ndarray, is_inner: np.ndarray, labels: Sequence[str]) -> Iterator[Rotation]:
    for start in range(values.shape[1] - 3):
        parts = values[:, start : start + 4]
        if not (are_unit(parts[:1]) and are_unit(parts)):
            continue
        fractional = np.flatnonzero((parts != np.rint(parts)).any(axis=0))
        is_named = all(map(QUATERNION_NAME.search, labels[start : start + 4]))
        if len(fractional) < 2 and not is_named:  # a one-hot vector has a length of 1 too
            continue
        reference = np.linalg.eigh(parts.T.astype(float) @ parts)[1][:, -1]
        reference *= 1 if np.sign(parts @ reference).sum() >= 0 else -1
        yield Quaternion(start, reference.tolist())
        # Without further evidence, the columns may be a sine and a cosine beside two unused ones.
        products = (parts[1:] * parts[:-1]).sum(axis=1)[is_inner]
        changes_sign = (products < 0).any() and (np.abs(products) > 0.9).all()
        if is_named or fractional[-1] - fractional[0] == 3 or changes_sign:
            yield WideQuaternion(start, reference.tolist())


def _rotation_vectors(values: np.ndarray, is_inner: np.ndarray) -> Iterator[Rotation]:
    """Triples of columns that flip their sign at half a turn, as a rotation vector does."""
    is_jump = (np.abs(np.diff(values, axis=0)) > math.pi) & is_inner[:, None]
    for start in range(values.shape[1] - 2):
        vector = RotationVector(start)
        if (jumps := np.flatnonzero(vector.of(is_jump).any(axis=1))).size:
            before, after = vector.of(values)[jumps], vector.of(values)[jumps + 1]
            if length(vector.nearest(after, before) - before).max() < RADIANS / 12:
                yield vector


def _angles(values: np.ndarray, is_inner: np.ndarray) -> Iterator[Rotation]:
    """Columns with values on both sides of the wrap-around point, and no jump unlike an angle's."""
    for column, series in enumerate(values.T):
        span = np.ptp(series)
        for angle in angles_at(column):
            if not 0.75 < span / angle.turn < 1.1:
                continue
            steps = np.abs(np.diff(series)[is_inner]) / angle.turn
            wraps = (steps > 0.75).any() and not ((steps > 0.25) & (steps <= 0.75)).any()
            from_middle = np.abs((series - angle.low) / angle.turn - 0.5)
            stays_at_ends = from_middle.min() > 0.25 and span / angle.turn > 0.97
            if (wraps or stays_at_ends) and (series != np.rint(series)).any():
                yield angle
