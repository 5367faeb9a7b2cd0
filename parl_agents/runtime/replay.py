"""A run's own replay. It holds raw steps, and gives them out under the statistics of the moment."""

import math
from collections.abc import Iterator

import paddle

from parl_agents.core import Batch
from parl_agents.data.images import image_shape
from parl_agents.data.replay.n_step import OBSERVATIONS, NStepReplay
from parl_agents.data.specs import spec_bytes
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.task import Task
from parl_agents.nn.tensors import tensor
from parl_agents.resources import require_memory
from parl_agents.runtime.actor import step_spec

# A network's activations and gradients for one row, as a guess.
BYTES_PER_LEARNED_ROW = 4096


class Replay(NStepReplay):
    """Give `add` what `run.build_actor(raw=replay.raw)` collects, and keep it with `run.keep`."""

    def __init__(
        self,
        task: Task,
        encoder: Encoder,
        capacity: int,
        n_step: int,
        gamma: float,
        seed: int,
        priority_exponent: float | None = None,
    ) -> None:
        columns, fields = encoder.columns(), encoder.spaces.fields
        pictures = [
            (columns[name], math.prod(image_shape(fields[name].shape)[1:])) for name in encoder.cameras
        ]
        # A stack of frames repeats all but one.
        new_bytes = encoder.width // (encoder.input_shape[0] if task.stacks_frames else 1)
        super().__init__(
            step_spec(encoder), capacity, n_step, gamma, seed + 1, new_bytes, pictures, priority_exponent
        )
        self.encoder = encoder

    def batches(self, size: int) -> Iterator[Batch]:
        """An endless stream of obs, action, reward, next_obs and discount, under the current statistics."""
        row_bytes = 2 * spec_bytes(step_spec(self.encoder)) + BYTES_PER_LEARNED_ROW
        require_memory(size * row_bytes, f"a batch of {size:,} steps", "lower --batch-size")
        batches = super().batches(size)
        return map(self._normalized, batches) if self.raw else batches

    def _normalized(self, batch: Batch) -> Batch:
        observations = {name: self.encoder.normalize(batch[name]) for name in OBSERVATIONS}
        return batch | observations | {"reward": self.encoder.scale_reward(batch["reward"])}


def as_tensors(batch: Batch) -> list[paddle.Tensor]:
    """obs, action, reward, next_obs and discount. What is one number for each step becomes a column."""
    action = batch["action"]
    return [
        tensor(batch["obs"]),
        tensor(action[:, None], "int64") if action.ndim == 1 else tensor(action),
        tensor(batch["reward"][:, None]),
        tensor(batch["next_obs"]),
        tensor(batch["discount"][:, None]),
    ]
