"""Scores a run's policy while it trains, and decides when the task is solved."""

import math
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from parl_agents.config import OnlineConfig, RunConfig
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
FIRST_GAP, LAST_GAP = 1 << 11, 1 << 16  # between evaluations, if the settings leave it open


class Verdict(NamedTuple):
    scores: Row
    solved: bool
    witness: State | None  # some of its episodes, by which to tell later whether the scores still hold


class Judge:
    """Has its own environments and seeds, so how often it is asked does not change what is learned."""

    def __init__(self, task: Task | None, config: RunConfig) -> None:
        self.task, self.config = task, config
        self.target = task.threshold if task and config.target is None else config.target
        self._pools: dict[int, Pool] = {}  # by their lanes

    def __call__(self, agent: TrainedAgent, position: int, validate: Callable[[], float] | None) -> Verdict:
        scores: Row = {"val_loss": float(validate())} if validate else {}
        if self.task is None:
            return Verdict(scores, False, None)
        played, solved, witness = self._play(self.task, agent.fitted_to(self.task), position)
        return Verdict(scores | played, solved, witness)

    def is_due(self, before: int, now: int) -> bool:
        """An open gap is a sixth to a third of the run so far, so no task waits long or pays much."""
        gap = self.config.eval_every or min(max(1 << (before // 6).bit_length(), FIRST_GAP), LAST_GAP)
        return now // gap > before // gap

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
        seeds = draw_seeds(rng, self.config.eval_episodes)
        play(agent, self._pool(task, lanes), seeds.tolist(), result)
        witness = {"how": self._how(task), "seeds": seeds[:lanes], "scores": np.array(scores[:lanes])}

        # A few good episodes may be luck: play on while a proof is in sight, in as many lanes as training.
        lanes = min(max(lanes, self.config.num_envs if isinstance(self.config, OnlineConfig) else 1), 100)
        while self.config.early_stop and len(scores) < PROOF_EPISODES and self._clears_target(scores):
            more = min(lanes, PROOF_EPISODES - len(scores))
            play(agent, self._pool(task, lanes), draw_seeds(rng, more).tolist(), result)
        mean, std = float(np.mean(scores)), float(np.std(scores))
        proven = len(scores) >= PROOF_EPISODES and self._clears_target(scores)
        info = {f"eval_{INFO}{key}": value for key, value in result.info.items()}
        return {"eval_mean": mean, "eval_std": std} | info, proven, witness

    def _clears_target(self, scores: list[float]) -> bool:
        """By the margin of a whole proof, if fewer episodes have been played."""
        error = np.std(scores) / math.sqrt(max(len(scores), PROOF_EPISODES))
        return self.target is not None and bool(np.mean(scores) - PROOF_MARGIN * error >= self.target)

    def _pool(self, task: Task, lanes: int) -> Pool:
        if lanes not in self._pools:
            self._pools[lanes] = task.episode_pool(lanes, training=False)
        return self._pools[lanes]

    def close(self) -> None:
        while self._pools:  # an emulator that is still alive at exit complains
            self._pools.popitem()[1].close()
