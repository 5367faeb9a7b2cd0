"""Scores a run's policy while it trains, and decides when the task is solved."""

import math
from collections.abc import Callable

import numpy as np

from parl_agents.config import RunConfig
from parl_agents.core import Row
from parl_agents.envs.pool import Pool
from parl_agents.envs.task import Task
from parl_agents.runtime.actor import draw_seeds
from parl_agents.runtime.evaluation import Evaluation, play
from parl_agents.runtime.trained import TrainedAgent

PROOF_EPISODES = 100
# The mean must clear the target by this many standard errors, so that fresh episodes agree with it.
PROOF_MARGIN = 3


class Judge:
    """Has its own environments and seeds, so how often it is asked does not change what is learned."""

    def __init__(self, task: Task | None, config: RunConfig) -> None:
        self.task, self.config = task, config
        self.target = task.threshold if task and config.target is None else config.target
        self.pool: Pool | None = None

    def __call__(
        self, agent: TrainedAgent, position: int, validate: Callable[[], float] | None
    ) -> tuple[Row, bool]:
        """The scores for the log, and whether they prove the task solved."""
        scores: Row = {"val_loss": float(validate())} if validate else {}
        if self.task is None:
            return scores, False
        mean, std, solved = self._play(self.task, agent, position)
        return scores | {"eval_mean": mean, "eval_std": std}, solved

    def _play(self, task: Task, agent: TrainedAgent, position: int) -> tuple[float, float, bool]:
        rng = np.random.default_rng([self.config.seed, 2, position])
        result = Evaluation(task.name, scored_by=self.config.score)
        scores = result.scores
        self.pool = self.pool or task.episode_pool(min(self.config.eval_episodes, 100), training=False)
        play(agent, self.pool, draw_seeds(rng, self.config.eval_episodes).tolist(), result)

        target = math.inf if self.target is None else self.target
        # A few good episodes may be luck: play on while the mean holds.
        while self.config.early_stop and len(scores) < PROOF_EPISODES and np.mean(scores) >= target:
            more = min(self.pool.size, PROOF_EPISODES - len(scores))
            play(agent, self.pool, draw_seeds(rng, more).tolist(), result)
        mean, std = float(np.mean(scores)), float(np.std(scores))
        proven = (
            len(scores) >= PROOF_EPISODES and mean - PROOF_MARGIN * std / math.sqrt(len(scores)) >= target
        )
        return mean, std, proven

    def close(self) -> None:
        if self.pool:
            self.pool.close()
