"""Replay that draws each step in proportion to priority ** exponent (Schaul et al., 2016)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from parl_agents.config import COUNT, FRACTION
from parl_agents.data.replay.uniform import UniformReplayBuffer
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError
from parl_agents.types import Batch
from parl_agents.validation import as_numbers

FLOOR = 1e-6  # added to each priority, so that every step can still be drawn
FAN = 32  # children of a node; with many, a draw takes few NumPy calls


class PrioritizedReplayBuffer(UniformReplayBuffer):
    """Prioritised experience replay (Schaul et al., 2016), in its proportional variant.

    A new step gets the largest priority so far. Steps are added as for a `UniformReplayBuffer`.

    Args:
        spec: The name, shape and dtype of each field of one step. No field may be called `index`.
        batch_size: The number of environments that add steps together. It is not the size of a sample.
        max_length: The number of steps that are kept for each environment.
        seed: The seed for sampling. With None, each buffer draws different samples.
        exponent: The paper's alpha, from 0 to 1. A step is drawn in proportion to `priority ** exponent`,
            so 0 samples uniformly.
    """

    def __init__(
        self,
        spec: Mapping[str, ArraySpec],
        batch_size: int = 1,
        max_length: int = 1000,
        seed: int | None = None,
        exponent: float = 0.6,
    ) -> None:
        super().__init__(spec, batch_size, max_length, seed)
        if "index" in self.spec:
            raise InputError(
                'samples of a prioritised buffer have a field "index"; rename the one in the spec'
            )
        self.exponent = FRACTION.check("exponent", exponent)
        self._largest = 1.0  # the largest priority ** exponent so far
        self._tree = _SumTree(self.max_length * self.batch_size)

    def sample(self, n: int, num_steps: int | None = None) -> Batch:
        """Draw steps with replacement. An extra field, `index`, says where each is in the buffer.

        Args:
            n: The number of steps to draw.
            num_steps: Must be None, because this buffer does not sample windows.
        """
        if num_steps is not None:
            raise InputError("a prioritised buffer gives single steps; leave out num_steps")
        if not len(self):
            raise InputError("cannot sample from an empty buffer. Add more first.")
        index = self._tree.find(self._rng.random(COUNT.check("the sample size", n)))
        return self._rows(index) | {"index": index}

    def weights(self, index: Any, correction: float) -> np.ndarray:
        """Return the importance-sampling weights of some steps.

        A weight is `(len(buffer) * probability) ** -correction`, divided by the largest among these steps.

        Args:
            index: The `index` field of a sample.
            correction: The paper's beta, from 0 to 1. At 1, the weights fully correct the sampling bias.
        """
        chances = self._tree.leaves[self._checked_index(index)]
        return ((chances.min() / chances) ** FRACTION.check("correction", correction)).astype(np.float32)

    def update_priorities(self, index: Any, priorities: Any) -> None:
        """Set the priorities of some steps. Call this before adding more, which may overwrite them.

        Args:
            index: The `index` field of a sample.
            priorities: A finite, non-negative number for each index, usually the absolute TD error.
        """
        index, priorities = self._checked_index(index), as_numbers("priorities", priorities)
        if priorities.shape != index.shape:
            raise InputError(f"give one priority for each index, {index.shape}; got {priorities.shape}")
        if not (priorities.min() >= 0 and np.isfinite(priorities.max())):
            raise InputError("priorities must be finite and at least 0; pass the errors' absolute values")
        chances = (priorities.astype(np.float64) + FLOOR) ** self.exponent
        self._largest = max(self._largest, float(chances.max()))
        self._tree.set(index, chances)

    def clear(self) -> None:
        super().clear()
        self._tree, self._largest = _SumTree(self.max_length * self.batch_size), 1.0

    def state_dict(self, copy: bool = True) -> dict[str, Any]:
        chances = self._tree.leaves[: len(self)].copy()
        return super().state_dict(copy) | {"chances": chances, "largest": self._largest}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The state of a uniform buffer loads with equal priorities."""
        if isinstance(state, Mapping) and "chances" in state:
            chances = np.append(state["chances"], state.get("largest", 0))
            if (
                len(chances) - 1 != state.get("length", 0) * self.batch_size
                or not 0 < chances.min() <= chances.max() < np.inf
            ):
                raise InputError("this replay state is damaged: its priorities do not fit its steps")
        super().load_state_dict(state)
        self._tree, self._largest = _SumTree(self.max_length * self.batch_size), state.get("largest", 1.0)
        self._tree.set(np.arange(len(self)), state.get("chances", 1.0))

    def _advance(self, count: int) -> None:
        slots = np.arange(self._cursor * self.batch_size, (self._cursor + count) * self.batch_size)
        self._tree.set(slots % (self.max_length * self.batch_size), self._largest)
        super()._advance(count)

    def _checked_index(self, index: Any) -> np.ndarray:
        index = np.asarray(index)
        is_list = index.ndim == 1 and index.size and index.dtype.kind in "iu"
        if not (is_list and index.min() >= 0 and index.max() < len(self)):
            raise InputError(f'an index is the "index" of a sample: whole numbers below {len(self)}')
        return index


class _SumTree:
    """A sum tree. Sums are recomputed, never adjusted, so the leaves alone restore it bit for bit."""

    def __init__(self, size: int) -> None:
        self._levels = [np.zeros((-(-size // FAN), FAN))]
        while len(self._levels[-1]) > 1:
            self._levels.append(np.zeros((-(-len(self._levels[-1]) // FAN), FAN)))

    @property
    def leaves(self) -> np.ndarray:
        return self._levels[0].reshape(-1)

    def set(self, index: np.ndarray, values: Any) -> None:
        for level in self._levels:
            level.reshape(-1)[index] = values
            index = np.unique(index // FAN)
            values = level[index].sum(axis=1)

    def find(self, shares: np.ndarray) -> np.ndarray:
        """For each share from 0 to 1, the leaf where the cumulative sum reaches that share of the total."""
        index, rows = np.zeros(len(shares), np.int64), np.arange(len(shares))
        for level in reversed(self._levels):
            children = level[index]
            ends = children.cumsum(axis=1)
            # Stay just below 1, so that rounding never leads past the last child with a nonzero sum.
            reached = shares.clip(0, 1 - 1e-15) * ends[:, -1]
            child = (ends <= reached[:, None]).sum(axis=1)
            shares = 1 - (ends[rows, child] - reached) / children[rows, child]
            index = index * FAN + child
        return index
