"""The latest observation of each environment, copied at once, because some environments reuse one buffer."""

import math
import warnings
from typing import Any

import numpy as np

from parl_agents.envs.spaces import Spaces
from parl_agents.errors import EnvFault, NotFinite
from parl_agents.types import Fields
from parl_agents.validation import check_finite, check_shape


class Observations:
    def __init__(self, spaces: Spaces, size: int) -> None:
        self._spaces = spaces
        self._columns = {name: np.zeros((size, *s.shape), s.dtype) for name, s in spaces.fields.items()}

    def store(self, index: int | slice, obs: Any) -> None:
        """One environment's, or with `slice(None)` a batch of all."""
        for name, value in (("obs", obs),) if "obs" in self._columns else self._parts(obs):
            column = self._columns[name]
            value = np.asarray(value)
            shape = column.shape if isinstance(index, slice) else column.shape[1:]
            if value.shape != shape:
                value = _reshaped(name, value, shape, math.prod(column.shape[1:]) == 1)
            if value.dtype != column.dtype:
                column = self._wide_enough(name, value)
            column[index] = value

    def check(self, index: int | slice = slice(None)) -> None:
        for name, column in self._columns.items():
            check_finite(name, column[index], "Mend the environment's observations", NotFinite)

    def copy(self) -> Fields:
        self.check()
        return {name: column.copy() for name, column in self._columns.items()}

    def _parts(self, obs: Any) -> Any:
        try:
            return self._spaces.split(obs).items()
        except (LookupError, TypeError) as error:
            raise EnvFault(
                f"the environment's observation lacks a part of its observation_space ({error!r}). Make the "
                "two agree."
            ) from error

    def _wide_enough(self, name: str, value: np.ndarray) -> np.ndarray:
        """The field's column, as floats from now on if its declared dtype would change this value."""
        column = self._columns[name]
        if value.dtype.kind not in "biuf":
            raise EnvFault(f"the environment's {name} is {value.tolist()!r:.60}; it must hold numbers")
        if column.dtype.kind != "f":
            with np.errstate(invalid="ignore"):
                changed = value.astype(column.dtype) != value
            if changed.any():
                warnings.warn(
                    f"the environment's {name} holds values that do not fit its declared {column.dtype}. "
                    "They are used as they are; declare a dtype that holds them, such as float32",
                    stacklevel=1,
                )
                column = self._columns[name] = column.astype(np.float64)
        return column


def _reshaped(name: str, value: np.ndarray, shape: tuple[int, ...], is_one_number: bool) -> np.ndarray:
    if not (is_one_number and value.size == math.prod(shape)):
        label = f"the environment's {name}"
        by = "but its observation_space says"
        check_shape(label, value.shape, shape, "Make the two agree.", by, EnvFault)
    return value.reshape(shape)
