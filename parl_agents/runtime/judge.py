"""Scores a run's policy while it trains, and decides when the task is solved."""

import math
from typing import Any, NamedTuple

import numpy as np

from parl_agents.envs.pool import Pool
from parl_agents.envs.task import Task
from parl_agents.runtime.actor import draw_seeds
from parl_agents.runtime.config import RunConfig
from parl_agents.runtime.evaluation import Evaluation, play

PROOF_EPISODES = 100
# The mean must clear the target by this many standard errors, so that fresh episodes agree with it.
PROOF_MARGIN = 3


class Verdict(NamedTuple):
    mean: float
    std: float
    episodes: int
    solved: bool


class Judge:
    """Has its own environments and seeds, so how often it is asked does not change what is learned."""

    def __init__(self, task: Task, config: RunConfig) -> None:
        self.task, self.config = task, config
        self.target = task.threshold if config.target is None else config.target
        self.pool: Pool | None = None

    def __call__(self, agent: Any, position: int) -> Verdict:
        rng = np.random.default_rng([self.config.seed, 2, position])
        result = Evaluation(self.task.name, scored_by=self.config.score)
        scores = result.scores
        self.pool = self.pool or self.task.episode_pool(min(self.config.eval_episodes, 100), training=False)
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
        return Verdict(mean, std, len(scores), proven)

    def close(self) -> None:
        if self.pool:
            self.pool.close()
