"""How a loop with replay takes turns between playing and learning."""

import math
import warnings
from collections.abc import Sized

from parl_agents.config import ReplayConfig
from parl_agents.envs.encoder import Encoder
from parl_agents.runtime.actor import check_rollout_fits
from parl_agents.runtime.learner import Learner
from parl_agents.runtime.progress import Progress


class Rounds:
    """In each, every lane takes `steps_per_lane` steps, which makes `steps`, and `updates` follow."""

    def __init__(self, config: ReplayConfig, encoder: Encoder, lanes: int, progress: Progress) -> None:
        self._config, self._progress = config, progress
        # Many lanes overshoot train_every, so keep the ratio of updates to steps.
        self.steps_per_lane = math.ceil(config.train_every / lanes)
        self.steps = self.steps_per_lane * lanes
        self.updates = round(config.gradient_steps * self.steps / config.train_every)
        check_rollout_fits(encoder, self.steps_per_lane, lanes, "lower --train-every")
        if config.steps and config.steps <= config.learning_starts:
            self._warn()

    @property
    def is_warming_up(self) -> bool:
        """Whether to play at random. A policy from --init plays for itself."""
        return self._progress.steps < self._config.learning_starts and not self._config.init

    def learn(self, learner: Learner, replay: Sized) -> float | None:
        """After this round's steps: the mean loss of its updates, or None while it is too soon for any."""
        is_due = self._progress.steps + self.steps > self._config.learning_starts and len(replay)
        return learner.run(self.updates) if is_due else None

    def finish(self, learner: Learner) -> None:
        if self._config.episodes and self._progress.episodes >= self._config.episodes and not learner.updates:
            self._warn()

    def _warn(self) -> None:
        warnings.warn(
            f"the budget ends within --learning-starts {self._config.learning_starts:,} steps, so the policy "
            "stays untrained; raise the budget or lower that",
            stacklevel=1,
        )
