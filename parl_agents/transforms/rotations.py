"""Columns that hold a rotation, and encodings of them that stay continuous where the rotation wraps around.

The last axis holds the columns. An export runs `encode`, `decode` and `nearest` on tensors, so those use only
what NumPy and Paddle share.
"""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations_with_replacement
from typing import Any, ClassVar

import numpy as np

from parl_agents.transforms.arrays import as_float, constant, library
from parl_agents.types import State

RADIANS, DEGREES = 2 * math.pi, 360.0  # one full turn
ROUNDING = 0.005  # how far stored values may lie past a limit, as a share
CLEAR_SIDE = 0.2  # a quaternion whose product with the reference is smaller may be taken for its negative
PAIRS = list(combinations_with_replacement(range(4), 2))


@dataclass(frozen=True)
class Rotation:
    """`size` columns from `start` on, which a network sees as `width` values."""

    start: int
    kind: ClassVar[str]
    size: ClassVar[int]
    width: ClassVar[int]

    @property
    def columns(self) -> range:
        return range(self.start, self.start + self.size)

    @property
    def flip(self) -> float:
        """Two values of a column that are further apart than this may be one rotation, written two ways."""
        raise NotImplementedError

    def of(self, rows: Any) -> Any:
        return rows[..., self.start : self.start + self.size]

    def fits(self, values: np.ndarray) -> bool:
        """Whether all these values could be such rotations."""
        raise NotImplementedError

    def encode(self, values: Any) -> Any:
        raise NotImplementedError

    def decode(self, encoded: Any) -> Any:
        raise NotImplementedError

    def nearest(self, values: Any, other: Any) -> Any:
        """The same rotations, written as near to `other` as they can be."""
        raise NotImplementedError

    def canonical(self, values: Any) -> Any:
        """The same rotations, written as the dataset writes them."""
        raise NotImplementedError


@dataclass(frozen=True)
class Angle(Rotation):
    """An angle from `low` to `low + turn`. The network gets its sine and cosine."""

    low: float
    turn: float
    kind, size, width = "angle", 1, 2

    @property
    def flip(self) -> float:
        return self.turn / 4

    def fits(self, values: np.ndarray) -> bool:
        return bool(np.abs((values - self.low) / self.turn - 0.5).max() <= 0.5 + ROUNDING)

    def encode(self, values: Any) -> Any:
        xp, radians = library(values), values * (RADIANS / self.turn)
        return xp.concat([xp.sin(radians), xp.cos(radians)], axis=-1)

    def decode(self, encoded: Any) -> Any:
        return _atan2(encoded[..., :1], encoded[..., 1:]) * (self.turn / RADIANS)

    def nearest(self, values: Any, other: Any) -> Any:
        return values - self.turn * library(values).floor((values - other) / self.turn + 0.5)

    def canonical(self, values: Any) -> Any:
        return self.nearest(values, self.low + self.turn / 2)


@dataclass(frozen=True)
class Quaternion(Rotation):
    """A quaternion that stays near `reference` or its negative. The network gets the sign nearer to it.

    Nothing here depends on whether the real part comes first or last.
    """

    reference: Sequence[float]
    kind, size, width = "quaternion", 4, 4

    @property
    def flip(self) -> float:
        return 0.5

    def fits(self, values: np.ndarray) -> bool:
        return are_unit(values) and bool(np.abs(values @ self.reference).min() > CLEAR_SIDE)

    def encode(self, values: Any) -> Any:
        return self.nearest(values, constant(np.array(self.reference, np.float32), values))

    def decode(self, encoded: Any) -> Any:
        return self.canonical(encoded)

    def nearest(self, values: Any, other: Any) -> Any:
        return values * (1 - 2 * _is_negative(_total(values * other)))

    def canonical(self, values: Any) -> Any:
        return Quaternion.encode(self, values / length(values))


@dataclass(frozen=True)
class WideQuaternion(Quaternion):
    """A quaternion that turns too far for any choice of sign to be continuous.

    The network gets the products of its parts, which are the same for its negative
    (Peretroukhin et al., 2020).
    """

    width = len(PAIRS)

    def fits(self, values: np.ndarray) -> bool:
        return are_unit(values)

    def encode(self, values: Any) -> Any:
        products = [values[..., i : i + 1] * values[..., j : j + 1] for i, j in PAIRS]
        return library(values).concat(products, axis=-1)

    def decode(self, encoded: Any) -> Any:
        """Each row of the matrix of products is a multiple of the quaternion. Use the largest one."""
        entries = {frozenset(pair): encoded[..., at : at + 1] for at, pair in enumerate(PAIRS)}
        matrix = [[entries[frozenset((i, j))] for j in range(4)] for i in range(4)]
        rows = [library(encoded).concat(row, axis=-1) for row in matrix]
        best, largest = rows[0], matrix[0][0]
        for i in range(1, 4):
            is_larger = as_float(matrix[i][i] > largest)
            best = best + is_larger * (rows[i] - best)
            largest = largest + is_larger * (matrix[i][i] - largest)
        return self.canonical(best)


@dataclass(frozen=True)
class RotationVector(Rotation):
    """An axis times an angle of at most half a turn, where it changes sign. It is learnt as a quaternion."""

    kind, size, width = "rotation vector", 3, WideQuaternion.width
    quaternion: ClassVar = WideQuaternion(0, (0, 0, 0, 1))

    @property
    def flip(self) -> float:
        return RADIANS / 4

    def fits(self, values: np.ndarray) -> bool:
        return bool(length(values).max() <= math.pi * (1 + ROUNDING))

    def encode(self, values: Any) -> Any:
        xp, angle = library(values), length(values)
        parts = [values / angle * xp.sin(angle / 2), xp.cos(angle / 2)]
        return self.quaternion.encode(xp.concat(parts, axis=-1))

    def decode(self, encoded: Any) -> Any:
        quaternion = self.quaternion.decode(encoded)
        axis, cosine = quaternion[..., :3], quaternion[..., 3:]
        return axis / length(axis) * 2 * _atan2(length(axis), cosine)

    def nearest(self, values: Any, other: Any) -> Any:
        turned = values - values / length(values) * RADIANS
        return values + as_float(length(turned - other) < length(values - other)) * (turned - values)

    def canonical(self, values: Any) -> Any:
        return self.nearest(values, 0)


KINDS = {kind.__name__: kind for kind in (Angle, Quaternion, WideQuaternion, RotationVector)}


class Rotations(tuple[Rotation, ...]):
    """The rotations in a row of columns, from left to right. Each method leaves the other columns alone."""

    @property
    def extra_width(self) -> int:
        return sum(rotation.width - rotation.size for rotation in self)

    @property
    def columns(self) -> list[int]:
        return [column for rotation in self for column in rotation.columns]

    def encode(self, rows: Any) -> Any:
        """Encode each rotation in place. Its extra values go at the end, so that no other column moves."""
        encoded = [rotation.encode(rotation.of(rows)) for rotation in self]
        in_place = [values[..., : each.size] for each, values in zip(self, encoded, strict=True)]
        more = [
            values[..., each.size :]
            for each, values in zip(self, encoded, strict=True)
            if each.width > each.size
        ]
        return self._replace(rows, in_place, more)

    def decode(self, encoded: Any) -> Any:
        width = end = encoded.shape[-1] - self.extra_width
        decoded = []
        for rotation in self:
            start, end = end, end + rotation.width - rotation.size
            parts = [rotation.of(encoded)] + ([encoded[..., start:end]] if end > start else [])
            decoded.append(rotation.decode(library(encoded).concat(parts, axis=-1)))
        return self._replace(encoded[..., :width], decoded)

    def nearest(self, rows: Any, other: Any) -> Any:
        return self._replace(rows, [each.nearest(each.of(rows), each.of(other)) for each in self])

    def canonical(self, rows: Any) -> Any:
        return self._replace(rows, [each.canonical(each.of(rows)) for each in self])

    def to_state(self) -> list[State]:
        return [{"class": type(rotation).__name__, **asdict(rotation)} for rotation in self]

    @classmethod
    def from_state(cls, state: Sequence[State]) -> "Rotations":
        return cls(
            KINDS[each["class"]](**{name: value for name, value in each.items() if name != "class"})
            for each in state
        )

    def _replace(self, rows: Any, values: Sequence[Any], more: Sequence[Any] = ()) -> Any:
        if not self:
            return rows
        parts, end = [], 0
        for rotation, own in zip(self, values, strict=True):
            parts += [rows[..., end : rotation.start], own] if end < rotation.start else [own]
            end = rotation.start + rotation.size
        parts += [rows[..., end:]] if end < rows.shape[-1] else []
        return library(rows).concat([*parts, *more], axis=-1)


def are_unit(values: np.ndarray) -> bool:
    return bool(np.abs(length(values) - 1).max() < 4 * ROUNDING)


def _atan2(y: Any, x: Any) -> Any:
    """From -90 to 270 degrees. paddle2onnx cannot convert Paddle's own."""
    return library(y).atan(y / (x + 1e-20)) + math.pi * _is_negative(x)


def _is_negative(values: Any) -> Any:
    return as_float(values < constant(0, values))  # paddle2onnx cannot compare with a plain number


def _total(values: Any) -> Any:
    return values.sum(-1)[..., None]


def length(values: Any) -> Any:
    return library(values).sqrt(_total(values * values) + 1e-20)
