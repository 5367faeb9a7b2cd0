"""Off-policy learning: a run's replay buffer, and the schedule of environment steps and updates."""

import math
import warnings
from collections.abc import Iterator, Sized

import paddle

from parl_agents.config import ReplayConfig
from parl_agents.data.replay.n_step import OBSERVATIONS, NStepReplay
from parl_agents.data.specs import spec_bytes
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.factory import EnvFactory
from parl_agents.nn.tensors import tensor
from parl_agents.resources import require_memory
from parl_agents.runtime.actor import check_rollout_fits, step_spec
from parl_agents.runtime.learner import Learner
from parl_agents.runtime.progress import Progress
from parl_agents.types import Batch

# An estimate of the memory for a network's activations and gradients, for one row of a batch.
BYTES_PER_LEARNED_ROW = 4096


class Replay(NStepReplay):
    """A run's replay buffer. It stores raw steps, and normalises them when they are sampled.

    `run.build_replay` makes one and saves it with the run. Pass to its `add` what the actor from
    `run.build_actor(raw=replay.raw)` collects.

    Args:
        task: The run's environment, `run.task`.
        encoder: The agent's encoder, whose current statistics normalise each batch.
        capacity: The greatest number of transitions that it holds.
        n_step: The number of rewards that each transition sums, for n-step returns.
        gamma: The discount factor.
        seed: The seed for sampling.
        priority_exponent: The exponent of prioritised replay. With None, sampling is uniform.
    """

    def __init__(
        self,
        task: EnvFactory,
        encoder: Encoder,
        capacity: int,
        n_step: int,
        gamma: float,
        seed: int,
        priority_exponent: float | None = None,
    ) -> None:
        pictures = [
            (encoder.flatten.columns[name], math.prod(encoder.pictures[name].output_shape[1:]))
            for name in encoder.cameras
        ]
        frames = (encoder.spaces.observation.shape or (1,))[0] if task.stacks_frames else 1
        new_bytes = encoder.width // frames  # a stack of frames repeats all but one
        super().__init__(
            step_spec(encoder), capacity, n_step, gamma, seed + 1, new_bytes, pictures, priority_exponent
        )
        self.encoder = encoder

    def batches(self, size: int) -> Iterator[Batch]:
        """Return an endless stream of batches of obs, action, reward, next_obs and discount.

        The discount is the factor for the value of next_obs. It is 0 after termination.

        Args:
            size: The number of transitions in each batch.
        """
        row_bytes = 2 * spec_bytes(step_spec(self.encoder)) + BYTES_PER_LEARNED_ROW
        require_memory(size * row_bytes, f"a batch of {size:,} steps", "lower --batch-size")
        batches = super().batches(size)
        return map(self._normalized, batches) if self.raw else batches

    def _normalized(self, batch: Batch) -> Batch:
        observations = {name: self.encoder.normalize(batch[name]) for name in OBSERVATIONS}
        scale = self.encoder.reward_scale
        reward = scale.for_replay(batch["reward"], batch["discount"]) if scale else batch["reward"]
        return batch | observations | {"reward": reward}


def as_tensors(batch: Batch) -> list[paddle.Tensor]:
    """Return obs, action, reward, next_obs and discount. A field with one number a step becomes a column."""
    action = batch["action"]
    return [
        tensor(batch["obs"]),
        tensor(action[:, None], "int64") if action.ndim == 1 else tensor(action),
        tensor(batch["reward"][:, None]),
        tensor(batch["next_obs"]),
        tensor(batch["discount"][:, None]),
    ]


class UpdateSchedule:
    """How collecting and learning alternate.

    In each round, every environment takes `steps_per_env` steps, which is `steps` in total. Then the learner
    makes `updates` updates.
    """

    def __init__(self, config: ReplayConfig, encoder: Encoder, num_envs: int, progress: Progress) -> None:
        self._config = config
        self._progress = progress
        # Many environments overshoot train_every, so keep the ratio of updates to steps.
        self.steps_per_env = math.ceil(config.train_every / num_envs)
        self.steps = self.steps_per_env * num_envs
        self.updates = round(config.gradient_steps * self.steps / config.train_every)
        check_rollout_fits(encoder, self.steps_per_env, num_envs, "lower --train-every")
        self._is_too_short = bool(config.steps and config.steps <= config.learning_starts)
        if self._is_too_short:
            self._warn()

    @property
    def is_warming_up(self) -> bool:
        """Whether to act at random. A policy that was loaded with --init acts from the start."""
        return self._progress.own_steps < self._config.learning_starts and not self._config.init

    def learn(self, learner: Learner, replay: Sized) -> float | None:
        """Make this round's updates and return their mean loss, or None if learning has not started."""
        is_due = self._progress.own_steps + self.steps > self._config.learning_starts and len(replay)
        return learner.run(self.updates) if is_due else None

    def finish(self, learner: Learner) -> None:
        if not (learner.updates or self._is_too_short) and self._config.is_spent(vars(self._progress)):
            self._warn()

    def _warn(self) -> None:
        warnings.warn(
            f"the budget ends within --learning-starts {self._config.learning_starts:,} steps, so the policy "
            "stays untrained; raise the budget or lower that",
            stacklevel=1,
        )
