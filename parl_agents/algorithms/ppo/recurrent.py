"""A memory for PPO. It is the last columns of each encoded observation, so a rollout holds it too."""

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
    """A GRU before any PPO Model, its `head`, which gets the observation's features and the new memory.

    It takes rows, [N, shape], or sequences, [time, N, shape], whose results are rows in that order.
    """

    def __init__(self, encoder: Encoder, features: int) -> None:
        super().__init__()
        self.width, self.size, self.model_shape = encoder.width, encoder.memory, list(encoder.model_shape)
        self.sight = feature_extractor(encoder, features, GAIN)
        seen = features if self.sight else encoder.width
        self.embed = linear(seen, self.size, GAIN)
        self.from_input, self.from_memory = (linear(self.size, 3 * self.size, 1.0) for _ in range(2))
        self.head_shape = (seen + self.size,)

    @property
    def log_std(self) -> Any:
        return getattr(self.head, "log_std", None)

    def forward(self, rows: paddle.Tensor) -> paddle.Tensor:
        return self.head(self._for_head(rows))

    def policy_and_value(self, rows: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        return self.head.policy_and_value(self._for_head(rows))

    def next_memory(self, rows: paddle.Tensor) -> paddle.Tensor:
        """The memory after this step."""
        return self._step(self._gates(self._features(rows)), rows[:, -self.size :])

    def _for_head(self, rows: paddle.Tensor) -> paddle.Tensor:
        flat = rows if rows.ndim == 2 else rows.flatten(0, 1)
        features = self._features(flat)
        gates, before = self._gates(features), flat[:, -self.size :]
        memory = self._step(gates, before) if rows.ndim == 2 else self._unroll(gates, before, len(rows))
        has_mask = flat.shape[1] > self.width + self.size
        return paddle.concat(
            [features, memory] + ([flat[:, self.width : -self.size]] if has_mask else []), axis=1
        )

    def _unroll(self, gates: paddle.Tensor, played: paddle.Tensor, steps: int) -> paddle.Tensor:
        """From the memory that the first step was played with. One that was all zeros began an episode."""
        goes_on = (played != 0).any(axis=1, keepdim=True).expand_as(played).split(steps)
        blank = paddle.zeros([len(played) // steps, self.size])
        memories = [played.split(steps)[0]]
        for step_gates, keep in zip(gates.split(steps), goes_on, strict=True):
            memories.append(self._step(step_gates, paddle.where(keep, memories[-1], blank)))
        return paddle.concat(memories[1:])

    def _features(self, rows: paddle.Tensor) -> paddle.Tensor:
        obs = rows[:, : self.width]
        return obs if self.sight is None else self.sight(obs.reshape([-1, *self.model_shape]))

    def _gates(self, features: paddle.Tensor) -> paddle.Tensor:
        return self.from_input(paddle.tanh(self.embed(features)))

    def _step(self, gates: paddle.Tensor, memory: paddle.Tensor) -> paddle.Tensor:
        sizes = [2 * self.size, self.size]
        (given, new), (kept, old) = gates.split(sizes, 1), self.from_memory(memory).split(sizes, 1)
        reset, update = paddle.sigmoid(given + kept).split(2, 1)
        candidate = paddle.tanh(new + reset * old)
        return candidate + update * (memory - candidate)


def sequences(
    steps: Batch, valid: np.ndarray, num_envs: int, length: int, size: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Endless minibatches of about `size` steps, in runs of `length`. Only "obs" keeps the time axis.

    It also keeps the steps that are not `valid`, and "kept" then says which of them the rest belongs to.
    """
    time = len(steps["obs"]) // num_envs
    length = min(length, time)
    starts = np.minimum(np.arange(0, time, length), time - length)  # the last overlaps, so that none is short
    firsts = (starts[:, None] * num_envs + np.arange(num_envs)).ravel()
    while True:
        for chosen in np.array_split(
            rng.permutation(firsts), min(math.ceil(time * num_envs / size), len(firsts))
        ):
            rows = chosen + num_envs * np.arange(length)[:, None]
            kept = np.flatnonzero(valid[rows])
            batch = {name: v[rows if name == "obs" else rows.ravel()[kept]] for name, v in steps.items()}
            if len(kept):
                yield batch if len(kept) == rows.size else batch | {"kept": kept}
