"""Scaling each column to [-1, 1] by its minimum and maximum, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parl_agents.errors import InputError
from parl_agents.transforms.fields import Affine

VERSION = 1
MIN_RANGE = 1e-4


class Normalizer:
    """Min-max scaling of each column to [-1, 1], and back.

    A column whose range is under 1e-4 counts as constant. It is scaled to 0, and back to that constant.

    Attributes:
        low: For each field, the minimum of each of its columns.
        high: For each field, the maximum of each of its columns.
    """

    def __init__(self, low: Mapping[str, ArrayLike], high: Mapping[str, ArrayLike]) -> None:
        self.low = {name: np.array(values, np.float64) for name, values in low.items()}
        self.high = {name: np.array(high[name], np.float64) for name in low}
        self.affines: dict[str, Affine] = {}
        for name in self.low:
            span = self.high[name] - self.low[name]
            if not np.isfinite(span).all():
                raise InputError(f"{name!r} holds NaN or infinity, so it has no range; drop those steps")
            self.affines[name] = Affine(name, self.low[name] + span / 2, (span >= MIN_RANGE) * span / 2)

    @classmethod
    def fit(cls, columns: Mapping[str, ArrayLike]) -> "Normalizer":
        """Take the statistics of arrays that have one row per step."""
        return cls(
            {name: np.min(values, axis=0) for name, values in columns.items()},
            {name: np.max(values, axis=0) for name, values in columns.items()},
        )

    def normalize(self, batch: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        """Scale a batch. Fields without statistics, such as images, are returned unchanged.

        Args:
            batch: An array for each of some fields, in the dataset's units and with any leading axes.
        """
        result = self._checked(batch)
        for name in result.keys() & self.low.keys():
            result[name] = self.affines[name].apply(result[name])
        return result

    def unnormalize(self, batch: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        """Undo `normalize`, which gives values in the dataset's units.

        Args:
            batch: A scaled array for each of some fields, with any leading axes.
        """
        result = self._checked(batch)
        for name in result.keys() & self.low.keys():
            result[name] = self.affines[name].invert(result[name]).astype(np.float32)
        return result

    def state_dict(self) -> dict[str, Any]:
        return {"version": VERSION, "low": dict(self.low), "high": dict(self.high)}

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> "Normalizer":
        if state["version"] > VERSION:
            raise InputError("these statistics were stored by a later release; upgrade parl-agents")
        return cls(state["low"], state["high"])

    def _checked(self, batch: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
        arrays = {name: np.asarray(values) for name, values in batch.items()}
        for name in arrays.keys() & self.low.keys():
            shape, step = arrays[name].shape, self.low[name].shape
            if step and shape[-len(step) :] != step:
                raise InputError(f"{name!r} has shape {shape}, but must end in {step}, as its statistics do")
        return arrays
