"""What a policy that acts in chunks keeps for each row of a batch, within an episode."""

import numpy as np

from parl_agents.types import Fields


class ChunkState:
    """`history` has the last observations, [rows, steps, ...]. `chunk` has what each row is to do next."""

    def __init__(self, rows: int, observed_steps: int, chunk_steps: int) -> None:
        self.rows, self._observed_steps, self._chunk_steps = rows, observed_steps, chunk_steps
        self.history: Fields = {}
        self._chunk = np.empty(0)
        self._taken = np.full(rows, chunk_steps)  # of each row's chunk
        self._is_new = np.ones(rows, bool)

    @property
    def needs_chunk(self) -> np.ndarray:
        return self._taken == self._chunk_steps

    def reset(self, rows: np.ndarray) -> None:
        self._is_new |= rows
        self.drop_chunk(rows)

    def drop_chunk(self, rows: np.ndarray) -> None:
        self._taken[rows] = self._chunk_steps

    def history_with(self, obs: Fields) -> Fields:
        """With `obs` as the newest step. An episode's history starts as repeats of its first observation."""
        history = {name: values[:, None].repeat(self._observed_steps, axis=1) for name, values in obs.items()}
        for name, before in self.history.items():
            history[name][~self._is_new, :-1] = before[~self._is_new, 1:]
        return history

    def observe(self, obs: Fields) -> None:
        self.history = self.history_with(obs)
        self._is_new[:] = False

    def set_chunk(self, rows: np.ndarray, chunk: np.ndarray) -> None:
        if rows.all():
            self._chunk = chunk
        else:
            self._chunk[rows] = chunk
        self._taken[rows] = 0

    def take(self) -> np.ndarray:
        self._taken += 1
        return self._chunk[np.arange(self.rows), self._taken - 1]
