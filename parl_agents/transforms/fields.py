"""The Transform interface, and the transforms that never change during a run."""

from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from parl_agents.errors import InputError
from parl_agents.transforms.arrays import as_float, constant, flat, joined, library
from parl_agents.types import Fields


class Transform:
    """Maps named fields to named fields, with a row for each environment. It never modifies its input."""

    def __call__(self, fields: Fields) -> Fields:
        raise NotImplementedError


def transformed(fields: Fields, transforms: Iterable[Transform]) -> Fields:
    for transform in transforms:
        fields = transform(fields)
    return fields


class FieldTransform(Transform):
    """Changes the field `name`, and passes the others on."""

    name: str

    def __call__(self, fields: Fields) -> Fields:
        return {**fields, self.name: self.apply(fields[self.name])}

    def apply(self, values: Any) -> Any:
        raise NotImplementedError

    def invert(self, values: Any) -> Any:
        raise NotImplementedError


class Affine(FieldTransform):
    """`(values - shift) / scale` as float32, within plus and minus `limit`. A scale of 0 gives 0."""

    def __init__(self, name: str, shift: Any, scale: Any, limit: float | None = None) -> None:
        self.name = name
        self.shift = np.asarray(shift)
        self.scale = np.asarray(scale)
        self.limit = limit
        has_zeros = np.count_nonzero(self.scale) < self.scale.size
        self._divisor = np.where(self.scale == 0, np.inf, self.scale) if has_zeros else self.scale
        self._has_shift = bool(np.count_nonzero(self.shift))

    def apply(self, values: Any) -> Any:
        if isinstance(values, np.ndarray):
            values = np.asarray((values - self.shift if self._has_shift else values) / self._divisor)
        else:
            values = as_float(values)
            if self._has_shift:  # in two parts, as one float32 is too coarse for a small spread far from zero
                coarse = self.shift.astype(np.float32)
                values = values - constant(coarse, values) - constant(self.shift - coarse, values)
            values = values * constant(1 / self._divisor, values)
        return as_float(values.clip(-self.limit, self.limit) if self.limit else values)

    def invert(self, values: Any) -> Any:
        return values * constant(self.scale, values) + constant(self.shift, values)


class OneHot(FieldTransform):
    """One-hot encodes integer columns. Column i has `counts[i]` possible values, starting at `starts[i]`."""

    def __init__(self, name: str, starts: np.ndarray, counts: np.ndarray) -> None:
        self.name = name
        self._counts = counts
        self._columns = np.arange(len(counts)).repeat(counts)
        self._options = np.concatenate(
            [start + np.arange(n) for start, n in zip(starts, counts, strict=True)]
        )

    def apply(self, values: Any) -> Any:
        rows = flat(values)
        if not isinstance(rows, np.ndarray):
            paddle = library(rows)
            each = paddle.index_select(rows.astype("int64"), paddle.assign(self._columns), axis=1)
            return as_float(each == paddle.assign(self._options.astype(np.int64)))
        marks = rows[:, self._columns] == self._options
        if np.count_nonzero(marks) != rows.size:
            is_known = np.logical_or.reduceat(marks, np.cumsum(self._counts) - self._counts, axis=1)
            raise InputError(
                f"{self.name} holds {rows[~is_known][0]:g}, which is outside its space. Make the two agree."
            )
        return as_float(marks)

    def invert(self, values: np.ndarray) -> np.ndarray:
        return self._options[np.nonzero(values)[1]].reshape(len(values), -1)


class Flatten(Transform):
    """Concatenates the fields named in `widths` into the field "obs"."""

    def __init__(self, widths: Mapping[str, int]) -> None:
        edges = list(accumulate(widths.values(), initial=0))
        self.columns = {name: slice(*span) for name, span in zip(widths, pairwise(edges), strict=True)}
        self.width = edges[-1]

    def __call__(self, fields: Fields) -> Fields:
        fields = dict(fields)
        fields["obs"] = joined([as_float(fields.pop(name)) for name in self.columns])
        return fields

    def invert(self, rows: Any) -> Fields:
        return {name: rows[:, columns] for name, columns in self.columns.items()}
