"""A replay buffer that checks all of its input before it writes any of it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from parl_agents.config import COUNT
from parl_agents.data.blocks import spans
from parl_agents.data.specs import ArraySpec, spec_bytes
from parl_agents.errors import InputError
from parl_agents.resources import require_memory
from parl_agents.stored_array import StoredArray, stand_in
from parl_agents.types import Batch
from parl_agents.validation import as_numbers, cast_exactly, check_shape

STATE_VERSION = 1


class UniformReplayBuffer:
    """A circular replay buffer that samples its steps uniformly.

    It keeps the last `max_length` steps of each environment. `len(buffer)` counts the steps of all
    environments together. Input is checked before any of it is written.

    Args:
        spec: The name, shape and dtype of each field of one step.
        batch_size: The number of environments that add steps together. It is not the size of a sample.
        max_length: The number of steps that are kept for each environment.
        seed: The seed for sampling. With None, each buffer draws different samples.
    """

    def __init__(
        self,
        spec: Mapping[str, ArraySpec],
        batch_size: int = 1,
        max_length: int = 1000,
        seed: int | None = None,
    ) -> None:
        if not (isinstance(spec, Mapping) and spec and all(map(_is_field, spec.items()))):
            raise InputError(
                f'a spec maps names to ArraySpec, such as {{"obs": ArraySpec((4,), "float32")}}; got {spec!r}'
            )
        self.spec = dict(spec)
        self.batch_size = COUNT.check("batch_size", batch_size)
        self.max_length = COUNT.check("max_length", max_length)
        # Time comes first, so a write is contiguous and the filled part is a prefix.
        self._storage = _allocate(self.spec, (self.max_length, self.batch_size))
        self._row = [(name, stored.shape[1:], stored.dtype) for name, stored in self._storage.items()]
        self._rng = np.random.default_rng(seed)
        self._length = 0  # the steps stored for each environment
        self._cursor = 0  # where the next step goes

    def __len__(self) -> int:
        return self._length * self.batch_size

    def add(self, step: Mapping[str, Any]) -> None:
        """Add one step to a buffer of one environment.

        Args:
            step: A value for each field, in the shape that the spec gives.
        """
        self._require_one_env("add")
        self._write(self._checked(step, (), "add"))

    def add_batch(self, steps: Mapping[str, Any]) -> None:
        """Add one step of every environment.

        Args:
            steps: An array of shape `[batch_size, *shape]` for each field.
        """
        self._write(steps if self._is_exact(steps) else self._checked(steps, (self.batch_size,), "add_batch"))

    def extend(self, steps: Mapping[str, Any]) -> None:
        """Add several consecutive steps to a buffer of one environment.

        Args:
            steps: An array of shape `[n, *shape]` for each field, with the oldest step first.
        """
        self._require_one_env("extend")
        self._check_names(steps, "extend")
        first = next(iter(self.spec))
        shape = as_numbers(first, steps[first]).shape
        count = shape[0] if len(shape) > len(self.spec[first].shape) else 1
        checked = self._checked(steps, (count,), "extend")
        overwritten = max(0, count - self.max_length)
        slots = np.arange(self._cursor + overwritten, self._cursor + count) % self.max_length
        for name, values in checked.items():
            self._storage[name][slots, 0] = values[overwritten:]
        self._advance(count)

    def sample(self, n: int, num_steps: int | None = None) -> Batch:
        """Draw steps, or windows of consecutive steps, with replacement.

        A window stays in one environment and runs forward in time, but it may cross an episode's end.

        Args:
            n: The number of steps or windows to draw.
            num_steps: The length of a window. Each field then has the shape `[n, num_steps, *shape]`.
                With None, single steps are drawn, as `[n, *shape]`.
        """
        n, window = _sample_sizes(n, num_steps, self.max_length)
        if self._length < window:
            raise InputError(
                f"cannot sample {window} consecutive step(s): the buffer holds {self._length} of each "
                "environment. Add more first."
            )
        num_envs = self.batch_size
        rows = self._rng.integers((self._length - window + 1) * num_envs, size=n)
        if num_steps is not None:
            rows = rows[:, None] + np.arange(window) * num_envs
        return self._rows(rows + self._oldest() * num_envs)

    def as_dataset(self, sample_batch_size: int, num_steps: int | None = None) -> Iterator[Batch]:
        """Return an endless iterator of samples. Each is drawn on demand, so it can hold later steps.

        Args:
            sample_batch_size: The number of steps or windows in each sample.
            num_steps: The length of a window, as for `sample`.
        """
        _sample_sizes(sample_batch_size, num_steps, self.max_length)
        return iter(lambda: self.sample(sample_batch_size, num_steps), None)

    def gather_all(self) -> Batch:
        """Return a copy of all stored steps, as `[batch_size, steps, *shape]`, with the oldest first."""
        slots = (self._oldest() + np.arange(self._length)) % self.max_length
        return {name: stored[slots].swapaxes(0, 1) for name, stored in self._storage.items()}

    def clear(self) -> None:
        """Remove every step."""
        self._length = self._cursor = 0

    def state_dict(self, copy: bool = True) -> dict[str, Any]:
        """Return the stored steps and the random state, as arrays and JSON values.

        Args:
            copy: Whether to copy the arrays. Otherwise they are views, which take no memory and are valid
                only until the next step is added.
        """
        filled = {name: stored[: self._length] for name, stored in self._storage.items()}
        return {
            "version": STATE_VERSION,
            "max_length": self.max_length,
            "length": self._length,
            "cursor": self._cursor,
            "random": self._rng.bit_generator.state,
            "steps": {name: values.copy() for name, values in filled.items()} if copy else filled,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue exactly where another buffer left off.

        Args:
            state: The `state_dict()` of a buffer with the same `spec`, `batch_size` and `max_length`.
        """
        rng = np.random.default_rng()
        try:
            if (version := state["version"]) == STATE_VERSION:
                max_length, length, cursor = (int(state[key]) for key in ("max_length", "length", "cursor"))
                rng.bit_generator.state, steps = state["random"], state["steps"]
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"this is not a replay buffer's state_dict(), or is damaged: {error!r}"
            ) from error
        if version != STATE_VERSION:
            raise InputError(f"this replay state has version {version!r}; upgrade parl-agents to load it")
        if max_length != self.max_length:
            raise InputError(
                f"this replay state needs a buffer with max_length={max_length}, not {self.max_length}"
            )
        if not (0 <= cursor < max_length and length in (cursor, max_length)):
            raise InputError(f"this replay state is damaged: cursor {cursor} does not fit length {length}")
        self._check_names(steps, "load_state_dict")
        shaped = {name: stand_in(values) for name, values in steps.items()}
        for name, values in self._checked(shaped, (length, self.batch_size), "load_state_dict").items():
            values = steps[name] if isinstance(steps[name], StoredArray) else values
            for start, stop in spans(length, self._storage[name][0].nbytes):
                self._storage[name][start:stop] = values[start:stop]
        self._length, self._cursor, self._rng = length, cursor, rng

    def _rows(self, rows: np.ndarray) -> Batch:
        return {
            name: stored.reshape(-1, *stored.shape[2:]).take(rows, axis=0, mode="wrap")
            for name, stored in self._storage.items()
        }

    def _oldest(self) -> int:
        return self._cursor if self._length == self.max_length else 0

    def _write(self, checked: Mapping[str, np.ndarray]) -> None:
        for name, value in checked.items():
            self._storage[name][self._cursor] = value
        self._advance(1)

    def _advance(self, count: int) -> None:
        self._cursor = (self._cursor + count) % self.max_length
        self._length = min(self._length + count, self.max_length)

    def _require_one_env(self, method: str) -> None:
        if self.batch_size != 1:
            raise InputError(
                f"{method} is for one environment, and this buffer has batch_size={self.batch_size}. "
                "Use add_batch, with one row per environment."
            )

    def _check_names(self, values: Mapping[str, Any], method: str) -> None:
        if not isinstance(values, dict | Mapping):
            raise InputError(
                f"{method} takes a dict with fields {list(self.spec)}, got {type(values).__name__}"
            )
        if values.keys() != self.spec.keys():
            missing = [name for name in self.spec if name not in values]
            unknown = [name for name in values if name not in self.spec]
            faults = [
                f"{kind} {names}" for kind, names in [("missing", missing), ("unknown", unknown)] if names
            ]
            raise InputError(f"{method} takes exactly the fields {list(self.spec)}: {', '.join(faults)}")

    def _is_exact(self, steps: Mapping[str, Any]) -> bool:
        """Whether `steps` has exactly the right arrays. This is the fast path of `add_batch`."""
        if type(steps) is not dict or len(steps) != len(self._row):
            return False
        for name, shape, dtype in self._row:
            value = steps.get(name)
            if type(value) is not np.ndarray or value.shape != shape or value.dtype is not dtype:
                return False
        return True

    def _checked(self, values: Mapping[str, Any], leading: tuple[int, ...], method: str) -> Batch:
        """Every field as an array of its spec's dtype and of shape [*leading, *shape]."""
        self._check_names(values, method)
        checked = {}
        for name, spec in self.spec.items():
            given = values[name]
            array = given if type(given) is np.ndarray else as_numbers(name, given)
            if array.shape != leading + spec.shape:
                advice = _shape_advice(name, array.shape, spec.shape, leading, method)
                check_shape(f"{method}: field {name!r}", array.shape, leading + spec.shape, advice)
            checked[name] = (
                array if array.dtype == spec.dtype else cast_exactly(name, given, array, spec.dtype)
            )
        return checked


def _shape_advice(
    name: str, actual: tuple[int, ...], step: tuple[int, ...], leading: tuple[int, ...], method: str
) -> str:
    if method == "load_state_dict":
        return "Make the buffer with the spec and batch_size that the state was saved with."
    if actual == step and leading == (1,):
        return f"The batch axis is missing: use add(step) for a single step, or pass step[{name!r}][None]."
    if method == "add":
        if actual == (1, *step):
            return "It already has a batch axis: use add_batch."
        return "add takes one step, shaped exactly as the spec."
    if method == "extend":
        return f"Give every field the same number of rows, each of the spec's shape {step}."
    advice = f"Stack one step of the spec's shape {step} for each of batch_size={leading[0]} environments."
    if leading == (1,) and actual[1:] == step:
        advice += " To add several consecutive steps, use extend."
    return advice


def _is_field(item: tuple[Any, Any]) -> bool:
    return isinstance(item[0], str) and isinstance(item[1], ArraySpec)


def _sample_sizes(n: int, num_steps: int | None, max_length: int) -> tuple[int, int]:
    window = 1 if num_steps is None else COUNT.check("num_steps", num_steps)
    if window > max_length:
        raise InputError(f"num_steps={window} can never fit in a buffer of max_length={max_length}")
    return COUNT.check("the sample size", n), window


def _allocate(spec: Mapping[str, ArraySpec], leading: tuple[int, int]) -> Batch:
    steps = math.prod(leading)
    what = f"this replay buffer ({steps:,} steps of {spec_bytes(spec):,} bytes)"
    require_memory(steps * spec_bytes(spec), what, "make it shorter, or store images as uint8")
    return {name: np.zeros(leading + field.shape, field.dtype) for name, field in spec.items()}
