"""An action space as a network sees it: some choices, then some values near unit scale."""

import math
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary

from parl_agents.core import State
from parl_agents.data.fields import choice_counts
from parl_agents.data.specs import ArraySpec
from parl_agents.envs.spaces import Fields, Spaces, assemble

# For a batch: one array, or for a Dict or Tuple an array for each "action/NAME".
Action = np.ndarray | Fields
NO_BOUND = 2**31 - 1  # people write the largest number of a dtype for a bound that is not there


class Actions:
    """`counts` has the number of options of each choice, and `low` and `high` the bounds of each value.

    A network has one output for each option, then one for each value. A policy's action is a row with the
    index of each choice, then the values; for a plain Discrete it is that index alone.
    """

    def __init__(self, spaces: Spaces) -> None:
        self.space, self.parts = spaces.action, spaces.action_fields
        self.discrete, self.is_box = isinstance(self.space, Discrete), isinstance(self.space, Box)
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
        self.centre, self.radius = np.zeros(len(self.low)), np.ones(len(self.low))
        self.options, self.outputs = sum(self.counts), sum(self.counts) + len(self.low)

        self.columns, end = dict[str, slice](), 0  # of each part in a policy's action
        for name, part in (self.choosing | self.boxes).items():
            start, end = end, end + math.prod(part.shape)
            self.columns[name] = slice(start, end)
        self.spec = ArraySpec(() if self.discrete else (end,), "float32" if self.boxes else "int64")

    @property
    def is_scaled(self) -> bool:
        return bool(self.centre.any() or (self.radius != 1).any())

    @property
    def is_bounded(self) -> np.ndarray:
        return (self.low > -NO_BOUND) & (self.high < NO_BOUND)

    def own_range(self) -> tuple[np.ndarray, np.ndarray]:
        """The centre and radius that put -1 and 1 at the bounds. A range near that already is left alone."""
        has_low, has_high = self.low > -NO_BOUND, self.high < NO_BOUND
        low = np.where(has_low, self.low, np.where(has_high, np.minimum(self.high - 2, -1), -1))
        high = np.where(has_high, self.high, np.maximum(low + 2, 1))
        low, high = np.where(has_high, low, np.maximum(low, -1)), np.where(has_low, high, np.minimum(high, 1))
        centre, radius = (low + high) / 2, (high - low) / 2
        is_near = (abs(centre) < 0.1 * radius) & (radius >= 0.5) & (radius <= 2)
        return np.where(is_near, 0, centre), np.where(is_near | (radius == 0), 1, radius)

    def decode(self, chosen: np.ndarray) -> Action:
        """A batch of a policy's actions as the environment's."""
        if self.discrete:
            return chosen + self.space.start  # type: ignore[attr-defined]
        rows = chosen.reshape(len(chosen), -1)
        values = rows[:, len(self.counts) :] * self.radius + self.centre
        values = np.minimum(np.maximum(values, self.low), self.high)
        if self.whole.any():
            values = np.where(self.whole, np.floor(values + 0.5), values)
        if self.counts:
            values = np.concatenate([rows[:, : len(self.counts)], values], axis=1)
        fields = {}
        for name, part in self.parts.items():
            numbers = values[:, self.columns[name]].reshape(len(rows), *part.shape)
            numbers = numbers if name in self.boxes else numbers + first_option(part)
            fields[name] = numbers.astype(part.dtype)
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

    def chosen_options(self, action: Action) -> np.ndarray:
        """For each row, the columns of a mask that must allow it."""
        fields = self.named(action)
        indices = [
            (fields[name] - first_option(part)).reshape(len(fields[name]), -1)
            for name, part in self.choosing.items()
        ]
        return np.concatenate(indices, axis=1) + self.starts

    def random(self, rng: np.random.Generator, allowed: np.ndarray | None = None) -> Action:
        """One action, in a batch of its own: any option that is `allowed`, and any value within bounds."""
        luck = rng.random(self.options) + (0 if allowed is None else allowed)
        if self.discrete:
            return self.decode(luck.argmax(0, keepdims=True))
        choices = [luck[start:stop].argmax() for start, stop in self.spans]
        row = np.concatenate([choices, (rng.uniform(*self._span) - self.centre) / self.radius])
        return self.decode(row.astype(self.spec.dtype).reshape(1, *self.spec.shape))

    @cached_property
    def _span(self) -> tuple[np.ndarray, np.ndarray]:
        is_bounded, (centre, radius) = self.is_bounded, self.own_range()
        low = np.where(is_bounded, self.low, centre - radius)
        return low, np.where(is_bounded, self.high, centre + radius)

    def state_dict(self) -> State:
        return {"centre": self.centre, "radius": self.radius} if self.is_scaled else {}

    def load_state_dict(self, state: State) -> None:
        self.centre = state.get("centre", np.zeros(len(self.low)))
        self.radius = state.get("radius", np.ones(len(self.low)))


def option_counts(space: Any) -> list[int]:
    return [2] * math.prod(space.shape) if isinstance(space, MultiBinary) else choice_counts(space).tolist()


def first_option(space: Any) -> Any:
    return 0 if isinstance(space, MultiBinary) else space.start


def _copies(values: np.ndarray, space: Any) -> list[Any]:
    return values.tolist() if isinstance(space, Discrete) else [np.array(row) for row in values]
