"""An action space as a network sees it: discrete choices first, then continuous values near unit scale."""

import math
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary

from parl_agents.data.specs import ArraySpec
from parl_agents.envs.spaces import Spaces, assemble
from parl_agents.transforms.arrays import as_float, constant, flat, joined, library
from parl_agents.transforms.fields import Affine
from parl_agents.types import Fields, State
from parl_agents.validation import choice_counts

NO_BOUND = 2**31 - 1  # people write the largest number of a dtype for a bound that is not there
# For a batch: one array, or for a Dict or Tuple an array for each "action/NAME".
Action = np.ndarray | Fields


class Actions:
    """`counts` has the number of options of each choice, and `low` and `high` the bounds of each value.

    A network has one output for each option, then one for each value. A policy's action is a row with the
    index of each choice, then the values; for a plain Discrete it is that index alone. `scaling` maps the
    environment's values to the network's.
    """

    def __init__(self, spaces: Spaces) -> None:
        self.space = spaces.action
        self.parts = spaces.action_fields
        self.discrete = isinstance(self.space, Discrete)
        self.is_box = isinstance(self.space, Box)
        self.is_nested = "action" not in self.parts
        self.choosing = {name: part for name, part in self.parts.items() if not isinstance(part, Box)}
        self.boxes = {name: part for name, part in self.parts.items() if isinstance(part, Box)}
        self.counts: list[int] = [n for part in self.choosing.values() for n in option_counts(part)]
        self.spans = list(pairwise(accumulate(self.counts, initial=0)))  # of each choice's options
        self.starts = np.array([start for start, _ in self.spans], np.int64)
        boxes = self.boxes.values()
        self.low = np.concatenate([[], *(box.low.ravel() for box in boxes)], dtype=np.float64)
        self.high = np.concatenate([[], *(box.high.ravel() for box in boxes)], dtype=np.float64)
        self.whole = np.array([box.dtype.kind != "f" for box in boxes for _ in box.low.flat], bool)
        self._firsts = np.array([first for part in self.choosing.values() for first in _firsts(part)])
        self.load_state_dict({})
        self.options = sum(self.counts)
        self.outputs = sum(self.counts) + len(self.low)

        self.columns = dict[str, slice]()  # of each part in a policy's action
        end = 0
        for name, part in (self.choosing | self.boxes).items():
            start, end = end, end + math.prod(part.shape)
            self.columns[name] = slice(start, end)
        self.spec = ArraySpec(() if self.discrete else (end,), "float32" if self.boxes else "int64")

    @property
    def is_scaled(self) -> bool:
        return bool(self.scaling.shift.any() or (self.scaling.scale != 1).any())

    @property
    def is_bounded(self) -> np.ndarray:
        return (self.low > -NO_BOUND) & (self.high < NO_BOUND)

    def unit_range(self) -> Affine:
        """Return the scaling that maps the bounds to -1 and 1.

        A missing bound is taken to be -1 or 1, or to lie 2 away from the other bound.
        """
        has_low, has_high = self.low > -NO_BOUND, self.high < NO_BOUND
        low = np.where(has_low, self.low, np.where(has_high, np.minimum(self.high - 2, -1), -1))
        high = np.where(has_high, self.high, np.maximum(low + 2, 1))
        low, high = np.where(has_high, low, np.maximum(low, -1)), np.where(has_low, high, np.minimum(high, 1))
        return Affine("action", (low + high) / 2, np.where(low == high, 1, (high - low) / 2))

    def decode(self, chosen: Any) -> Action:
        """Convert a batch of a policy's actions to the environment's. An export's tensors stay float32."""
        if self.discrete:
            return chosen + self._firsts.item()
        rows = flat(chosen)
        xp = library(chosen)
        parts = []
        if self.counts:
            parts.append(rows[:, : len(self.counts)] + constant(self._firsts, rows))
        if self.boxes:
            values = self.scaling.invert(rows[:, len(self.counts) :])
            values = xp.minimum(xp.maximum(values, constant(self.low, rows)), constant(self.high, rows))
            if self.whole.any():
                whole = constant(self.whole, rows)
                values = whole * xp.floor(values + 0.5) + (1 - whole) * values
            parts.append(values)
        rows = joined(parts)
        fields = {}
        for name, part in self.parts.items():
            numbers = rows[:, self.columns[name]].reshape([-1, *part.shape])
            fields[name] = numbers.astype(part.dtype) if xp is np else as_float(numbers)
        return fields if self.is_nested else fields["action"]

    def named(self, action: Action) -> Fields:
        return action if isinstance(action, dict) else {"action": action}

    def rows(self, action: Action) -> list[Any]:
        """Each row as `step` takes it. They are copies, as an environment may change its action."""
        if not isinstance(action, dict):
            return _copies(action, self.space)
        columns = [_copies(action[name], part) for name, part in self.parts.items()]
        return [
            assemble(self.space, dict(zip(self.parts, row, strict=True)), "action")
            for row in zip(*columns, strict=True)
        ]

    def are_allowed(self, action: Action, mask: np.ndarray) -> Any:
        """Return for each row whether the mask allows its action."""
        fields = self.named(action)
        indices = [
            (fields[name] - first_option(part)).reshape(len(fields[name]), -1)
            for name, part in self.choosing.items()
        ]
        return np.take_along_axis(mask, np.concatenate(indices, axis=1) + self.starts, axis=1).all(axis=1)

    def random(self, rng: np.random.Generator, rows: int = 1, allowed: np.ndarray | None = None) -> Action:
        """Draw uniform actions in the environment's form, from the `allowed` options and within bounds."""
        allowed = np.zeros((rows, self.options)) + (0 if allowed is None else allowed)
        return self.decode(self.random_choice(rng, allowed))

    def random_choice(self, rng: np.random.Generator, allowed: np.ndarray) -> np.ndarray:
        """Draw a uniform action in a policy's form, for each row of `allowed`."""
        draws = rng.random(allowed.shape) + allowed  # adding 1 lifts allowed options above all others
        if self.discrete:
            return draws.argmax(1)
        choices = [draws[:, start:stop].argmax(1, keepdims=True) for start, stop in self.spans]
        values = rng.uniform(*self._sampling_bounds, (len(draws), len(self.low)))
        values = (values - self.scaling.shift) / self.scaling.scale
        return np.hstack([*choices, values]).astype(self.spec.dtype)

    @cached_property
    def _sampling_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        is_bounded = self.is_bounded
        unit = self.unit_range()
        low = np.where(is_bounded, self.low, unit.shift - unit.scale)
        return low, np.where(is_bounded, self.high, unit.shift + unit.scale)

    def state_dict(self) -> State:
        return {"centre": self.scaling.shift, "radius": self.scaling.scale} if self.is_scaled else {}

    def load_state_dict(self, state: State) -> None:
        size = len(self.low)
        self.scaling = Affine(
            "action", state.get("centre", np.zeros(size)), state.get("radius", np.ones(size))
        )


def option_counts(space: Any) -> list[int]:
    return [2] * math.prod(space.shape) if isinstance(space, MultiBinary) else choice_counts(space).tolist()


def first_option(space: Any) -> Any:
    return 0 if isinstance(space, MultiBinary) else space.start


def _firsts(space: Any) -> np.ndarray:
    return np.broadcast_to(first_option(space), space.shape).ravel()


def _copies(values: np.ndarray, space: Any) -> list[Any]:
    return values.tolist() if isinstance(space, Discrete) else [np.array(row) for row in values]
