"""Scores a run's policy while it trains, and decides when the task is solved.

Sets of episodes are kept apart, so that luck in one does not carry over. Every evaluation plays the same
selection episodes, which choose the best policy, and at the end a playoff sets that against the last one.
New episodes confirm that a policy solves the task. Test episodes give the score of an unsolved run.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from parl_agents.config import OnlineConfig, RunConfig
from parl_agents.core import Row, State
from parl_agents.envs.native import NativePool
from parl_agents.envs.outcomes import INFO, flags_in
from parl_agents.envs.pool import Pool
from parl_agents.envs.reference import RecordingPool
from parl_agents.envs.task import Task
from parl_agents.runtime.actor import draw_seeds
from parl_agents.runtime.evaluation import Evaluation, play
from parl_agents.runtime.policies import Policy, SampledPolicy
from parl_agents.runtime.trained import TrainedAgent

PROOF_EPISODES = 100
# The mean must clear the target by this many standard errors, so that fresh episodes agree with it.
PROOF_MARGIN = 3
MOST_LANES = 100
FIRST_GAP, LAST_GAP = 1 << 11, 1 << 16  # between evaluations, if the settings leave it open
SELECTION, TEST, CONFIRMATION, PLAYOFF = 2, 3, 4, 7  # streams of seeds
PLAYOFF_ROUNDS, PLAYOFF_MARGIN = 4, 3  # it ends sooner once one policy leads by this many standard errors


class Verdict(NamedTuple):
    scores: Row
    confirmed_score: float | None = None  # on the episodes that showed the task to be solved
    reference: list[State] | None = None  # by which to tell later whether the environment has changed
    flags: Sequence[str] = ()  # those of `scores` that are the share of episodes with a flag

    @property
    def solved(self) -> bool:
        return self.confirmed_score is not None


class Judge:
    """Has its own environments and seeds, so how often it is asked does not change what is learned."""

    def __init__(self, task: Task | None, config: RunConfig) -> None:
        self.task, self.config = task, config
        self.target = config.target
        if self.target is None and task and config.score == "return":
            self.target = task.threshold
        self._lanes = min(config.eval_episodes, MOST_LANES)
        self._pools: dict[int, Pool] = {}  # by their lanes

    def __call__(self, agent: TrainedAgent, steps: int, validate: Callable[[], float] | None) -> Verdict:
        scores: Row = {"val_loss": float(validate())} if validate else {}
        if self.task is None:
            return Verdict(scores)
        policy, pool = agent.fitted_to(self.task), self._pool(self._lanes)
        # Only the environment of training is checked on resume, and plain CartPole cannot change.
        is_checked = not (self.config.eval_env or self.config.eval_env_args or isinstance(pool, NativePool))
        recorder = RecordingPool(pool) if is_checked else None
        played = self._play(policy, recorder or pool, SELECTION)
        scores |= {"eval_mean": played.score, "eval_std": float(np.std(played.scores))}
        scores |= {f"eval_{INFO}{key}": value for key, value in played.info.items()}
        flags = [f"eval_{INFO}{key}" for key in flags_in(played.infos)]
        confirmed_score = self._confirm(policy, steps) if self._may_be_solved(played.scores) else None
        return Verdict(scores, confirmed_score, recorder.reference() if recorder else None, flags)

    def test(self, agent: TrainedAgent, sample: bool = False) -> Evaluation:
        """On episodes that had no part in choosing the policy."""
        assert self.task
        policy = agent.fitted_to(self.task)
        return self._play(SampledPolicy(policy) if sample else policy, self._pool(self._lanes), TEST)

    def wins_playoff(self, challenger: TrainedAgent, holder: TrainedAgent) -> bool:
        """The highest of many evaluations is partly lucky, so both policies play the same new episodes."""
        assert self.task
        policies = [agent.fitted_to(self.task) for agent in (challenger, holder)]
        gains: list[float] = []
        for number in range(PLAYOFF_ROUNDS):
            first, second = (self._play(each, self._pool(self._lanes), PLAYOFF, number) for each in policies)
            gains += np.subtract(first.scores, second.scores).tolist()
            if abs(np.mean(gains)) >= PLAYOFF_MARGIN * np.std(gains) / math.sqrt(len(gains)):
                break
        return bool(np.mean(gains) > 0)

    def is_due(self, before: int, now: int) -> bool:
        """If `eval_every` is unset, the interval grows with training: 1/6 to 1/3 of the steps so far."""
        gap = self.config.eval_every or min(max(1 << (before // 6).bit_length(), FIRST_GAP), LAST_GAP)
        return now // gap > before // gap

    def proves_solved(self, scores: list[float]) -> bool:
        return len(scores) >= PROOF_EPISODES and self._clears_target(scores)

    def close(self) -> None:
        while self._pools:  # an emulator that is still alive at exit complains
            self._pools.popitem()[1].close()

    def _play(self, policy: Policy, pool: Pool, *stream: int) -> Evaluation:
        result = Evaluation("", scored_by=self.config.score)
        seeds = draw_seeds(np.random.default_rng([self.config.seed, *stream]), self.config.eval_episodes)
        play(policy, pool, seeds.tolist(), result)
        return result

    def _may_be_solved(self, scores: list[float]) -> bool:
        """With a standard error to spare, as the selection episodes may be hard ones."""
        if self.target is None or not self.config.early_stop:
            return False
        return bool(np.mean(scores) + np.std(scores) / math.sqrt(len(scores)) >= self.target)

    def _confirm(self, policy: Policy, steps: int) -> float | None:
        """Play new episodes for as long as they are on course to clear the target."""
        rng = np.random.default_rng([self.config.seed, CONFIRMATION, steps])
        copies = self.config.num_envs if isinstance(self.config, OnlineConfig) else 1
        lanes = min(max(self._lanes, copies), MOST_LANES)
        result = Evaluation("", scored_by=self.config.score)
        while (left := PROOF_EPISODES - len(result.returns)) > 0:
            play(policy, self._pool(lanes), draw_seeds(rng, min(lanes, left)).tolist(), result)
            if not self._clears_target(result.scores):
                return None
        return result.score

    def _clears_target(self, scores: list[float]) -> bool:
        """By the margin of a whole proof, if fewer episodes have been played."""
        error = np.std(scores) / math.sqrt(max(len(scores), PROOF_EPISODES))
        return self.target is not None and bool(np.mean(scores) - PROOF_MARGIN * error >= self.target)

    def _pool(self, lanes: int) -> Pool:
        assert self.task
        if lanes not in self._pools:
            self._pools[lanes] = self.task.episode_pool(lanes, training=False)
        return self._pools[lanes]
