"""The state of a policy that acts in chunks: each row's recent observations and pending actions."""

import math

import numpy as np

from parl_agents.transforms.rotations import Rotations
from parl_agents.types import Fields


class ChunkState:
    """`history` has the last observations, [rows, steps, ...].

    A row gets a new chunk after `replan_every` steps. Where that is before the last one ends, the chunks that
    cover a step are blended.
    """

    def __init__(
        self, rows: int, observed_steps: int, chunk_steps: int, replan_every: int, rotations: Rotations
    ) -> None:
        self.rows = rows
        self._observed_steps = observed_steps
        self._chunk_steps = chunk_steps
        self._replan_every = replan_every
        self._rotations = rotations
        self.history: Fields = {}
        self._chunks = np.empty(0)  # [rows, chunks, steps, columns], the newest first
        # [rows, chunks]: how many steps of each chunk have been taken.
        self._taken = np.full((rows, math.ceil(chunk_steps / replan_every)), chunk_steps)
        self._is_new = np.ones(rows, bool)

    @property
    def needs_chunk(self) -> np.ndarray:
        return self._taken[:, 0] >= self._replan_every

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
        if not self._chunks.size:
            self._chunks = np.zeros((*self._taken.shape, *chunk.shape[1:]), chunk.dtype)
        self._chunks[rows, 1:] = self._chunks[rows, :-1]
        self._taken[rows, 1:] = self._taken[rows, :-1]
        self._chunks[rows, 0] = chunk
        self._taken[rows, 0] = 0

    def take(self) -> np.ndarray:
        """Each row's next action."""
        taken = self._taken
        self._taken = taken + 1
        steps = np.minimum(taken, self._chunk_steps - 1)
        actions = np.take_along_axis(self._chunks, steps[:, :, None, None], axis=2)[:, :, 0]
        return actions[:, 0] if actions.shape[1] == 1 else self._blend(actions, taken)

    def _blend(self, actions: np.ndarray, taken: np.ndarray) -> np.ndarray:
        """Temporal ensembling (Zhao et al., 2023), with weights that fade each chunk in and out."""
        fade = np.minimum(taken + 1, self._chunk_steps - taken).clip(min=0)
        weights = fade[:, :, None].repeat(actions.shape[2], axis=2)
        for rotation in self._rotations:  # never average across a rotation's wrap-around point
            is_near = np.abs(rotation.of(actions - actions[:, :1])).max(axis=2, keepdims=True) < rotation.flip
            weights[:, :, rotation.columns] *= is_near
        return np.average(actions, axis=1, weights=weights).astype(actions.dtype)
