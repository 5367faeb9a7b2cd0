"""Scores a run's policy while it trains, and decides when the task is solved."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from parl_agents.config import RunConfig
from parl_agents.core import Row, State
from parl_agents.envs.outcomes import INFO
from parl_agents.envs.pool import Pool
from parl_agents.envs.task import Task
from parl_agents.nn.device import kernel_fingerprint
from parl_agents.runtime.actor import draw_seeds
from parl_agents.runtime.evaluation import Evaluation, play
from parl_agents.runtime.trained import TrainedAgent

PROOF_EPISODES = 100
# The mean must clear the target by this many standard errors, so that fresh episodes agree with it.
PROOF_MARGIN = 3


class Verdict(NamedTuple):
    scores: Row
    solved: bool
    witness: State | None  # some of its episodes, by which to tell later whether the scores still hold


class Judge:
    """Has its own environments and seeds, so how often it is asked does not change what is learned."""

    def __init__(self, task: Task | None, config: RunConfig) -> None:
        self.task, self.config = task, config
        self.target = task.threshold if task and config.target is None else config.target
        self.pool: Pool | None = None

    def __call__(self, agent: TrainedAgent, position: int, validate: Callable[[], float] | None) -> Verdict:
        scores: Row = {"val_loss": float(validate())} if validate else {}
        if self.task is None:
            return Verdict(scores, False, None)
        played, solved, witness = self._play(self.task, agent.fitted_to(self.task), position)
        return Verdict(scores | played, solved, witness)

    def replay(self, agent: TrainedAgent, witness: State) -> bool | None:
        """Whether the episodes of an earlier verdict score as they did. None if they cannot be compared."""
        assert self.task
        if witness["how"] != self._how(self.task):
            return None
        seeds, result = witness["seeds"].tolist(), Evaluation(self.task.name, scored_by=self.config.score)
        with closing(self.task.episode_pool(len(seeds), training=False)) as pool:
            play(agent.fitted_to(self.task), pool, seeds, result)
            if np.array_equal(result.scores, witness["scores"]):
                return True
            play(agent.fitted_to(self.task), pool, seeds, result)  # or is it just chance?
        return False if result.scores[: len(seeds)] == result.scores[len(seeds) :] else None

    def _how(self, task: Task) -> list[Any]:
        """All else that a score depends on."""
        held_out = task.title if self.config.eval_env or self.config.eval_env_args else None
        return [held_out, bool(task.workers), self.config.threads, kernel_fingerprint()]

    def _play(self, task: Task, agent: TrainedAgent, position: int) -> tuple[Row, bool, State]:
        rng = np.random.default_rng([self.config.seed, 2, position])
        result = Evaluation(task.name, scored_by=self.config.score)
        scores, lanes = result.scores, min(self.config.eval_episodes, 100)
        self.pool = self.pool or task.episode_pool(lanes, training=False)
        seeds = draw_seeds(rng, self.config.eval_episodes)
        play(agent, self.pool, seeds.tolist(), result)
        witness = {"how": self._how(task), "seeds": seeds[:lanes], "scores": np.array(scores[:lanes])}

        target = math.inf if self.target is None else self.target
        # A few good episodes may be luck: play on while the mean holds.
        while self.config.early_stop and len(scores) < PROOF_EPISODES and np.mean(scores) >= target:
            more = min(lanes, PROOF_EPISODES - len(scores))
            play(agent, self.pool, draw_seeds(rng, more).tolist(), result)
        mean, std = float(np.mean(scores)), float(np.std(scores))
        proven = (
            len(scores) >= PROOF_EPISODES and mean - PROOF_MARGIN * std / math.sqrt(len(scores)) >= target
        )
        info = {f"eval_{INFO}{key}": value for key, value in result.info.items()}
        return {"eval_mean": mean, "eval_std": std} | info, proven, witness

    def close(self) -> None:
        if self.pool:
            self.pool.close()
        self.pool = None  # an emulator that is still alive at exit complains
