"""Recurrent PPO. The hidden state is the last columns of each encoded observation, so rollouts store it."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import paddle

from parl_agents.algorithms.ppo.model import GAIN
from parl_agents.compat import parl
from parl_agents.envs.encoder import Encoder
from parl_agents.nn.extractors import feature_extractor
from parl_agents.nn.layers import linear
from parl_agents.types import Batch


class Recurrent(parl.Model):
    """A GRU in front of any PPO Model. That Model, `head`, gets the features and the new hidden state.

    The input is a batch, [N, width], or sequences, [time, N, width], whose outputs have time * N rows.
    """

    def __init__(self, encoder: Encoder, features: int) -> None:
        super().__init__()
        self.width = encoder.width
        self.size = encoder.memory
        self.model_shape = list(encoder.model_shape)
        self.sight = feature_extractor(encoder, features, GAIN)
        feature_width = features if self.sight else encoder.width
        self.embed = linear(feature_width, self.size, GAIN)
        self.from_input, self.from_memory = (linear(self.size, 3 * self.size, 1.0) for _ in range(2))
        self.head_shape = (feature_width + self.size,)

    @property
    def log_std(self) -> Any:
        return getattr(self.head, "log_std", None)

    def forward(self, rows: paddle.Tensor) -> paddle.Tensor:
        return self.head(self._for_head(rows))

    def policy_and_value(self, rows: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        return self.head.policy_and_value(self._for_head(rows))

    def next_memory(self, rows: paddle.Tensor) -> paddle.Tensor:
        """The hidden state after this step."""
        return self._step(self._gates(self._features(rows)), rows[:, -self.size :])

    def _for_head(self, rows: paddle.Tensor) -> paddle.Tensor:
        flat = rows if rows.ndim == 2 else rows.flatten(0, 1)
        features = self._features(flat)
        gates = self._gates(features)
        before = flat[:, -self.size :]
        memory = self._step(gates, before) if rows.ndim == 2 else self._unroll(gates, before, len(rows))
        has_mask = flat.shape[1] > self.width + self.size
        return paddle.concat(
            [features, memory] + ([flat[:, self.width : -self.size]] if has_mask else []), axis=1
        )

    def _unroll(self, gates: paddle.Tensor, stored: paddle.Tensor, steps: int) -> paddle.Tensor:
        """Run the GRU along the sequences, from the hidden state that was stored with their first step.

        A stored state of all zeros marks the start of an episode, so the state is reset there.
        """
        continues = (stored != 0).any(axis=1, keepdim=True).expand_as(stored).split(steps)
        zeros = paddle.zeros([len(stored) // steps, self.size])
        memories = [stored.split(steps)[0]]
        for step_gates, keep in zip(gates.split(steps), continues, strict=True):
            memories.append(self._step(step_gates, paddle.where(keep, memories[-1], zeros)))
        return paddle.concat(memories[1:])

    def _features(self, rows: paddle.Tensor) -> paddle.Tensor:
        obs = rows[:, : self.width]
        return obs if self.sight is None else self.sight(obs.reshape([-1, *self.model_shape]))

    def _gates(self, features: paddle.Tensor) -> paddle.Tensor:
        return self.from_input(paddle.tanh(self.embed(features)))

    def _step(self, gates: paddle.Tensor, memory: paddle.Tensor) -> paddle.Tensor:
        """One GRU step. `gates` holds the input's terms for the reset gate, update gate and candidate."""
        sizes = [2 * self.size, self.size]
        input_gates, input_candidate = gates.split(sizes, 1)
        memory_gates, memory_candidate = self.from_memory(memory).split(sizes, 1)
        reset, update = paddle.sigmoid(input_gates + memory_gates).split(2, 1)
        candidate = paddle.tanh(input_candidate + reset * memory_candidate)
        return candidate + update * (memory - candidate)


def sequences(
    steps: Batch, valid: np.ndarray, num_envs: int, length: int, size: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Yield endless minibatches of about `size` steps, made of sequences of `length` steps.

    Only "obs" keeps the time axis. It also keeps the steps that are not `valid`, which the other fields
    drop. If there are such steps, "kept" holds the indices of the valid ones.
    """
    time = len(steps["obs"]) // num_envs
    length = min(length, time)
    starts = np.minimum(np.arange(0, time, length), time - length)  # the last overlaps, so that none is short
    firsts = (starts[:, None] * num_envs + np.arange(num_envs)).ravel()
    num_batches = min(math.ceil(time * num_envs / size), len(firsts))
    while True:
        for chosen in np.array_split(rng.permutation(firsts), num_batches):
            rows = chosen + num_envs * np.arange(length)[:, None]
            kept = np.flatnonzero(valid[rows])
            batch = {name: v[rows if name == "obs" else rows.ravel()[kept]] for name, v in steps.items()}
            if len(kept):
                yield batch if len(kept) == rows.size else batch | {"kept": kept}
