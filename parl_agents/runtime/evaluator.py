"""Evaluates a run's policy during training, and decides when the task is solved.

Four sets of episodes have separate seeds, so that luck in one does not carry over to another. Selection
episodes are the same at every evaluation, and choose the best policy. Playoff episodes compare that policy
with the last one, when the run ends. Confirmation episodes check that a policy solves the task. Test episodes
give the score of an unsolved run.
"""

import math
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from parl_agents.config import OnlineConfig, RunConfig
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.outcomes import INFO, flags_in
from parl_agents.envs.reference import MOST_EPISODES, ReferenceWriter
from parl_agents.envs.vector.base import VecEnv
from parl_agents.errors import ENV_FAILURES
from parl_agents.generators import draw_seeds
from parl_agents.runtime.evaluation import Evaluation, play
from parl_agents.runtime.multi_agent.team import Trained, as_policy
from parl_agents.runtime.policies import Policy
from parl_agents.runtime.progress import Progress
from parl_agents.types import Row, State

CONFIRMATION_EPISODES = 100
# The mean must clear the target by this many standard errors, so that fresh episodes agree with it.
CONFIRMATION_MARGIN = 3
MOST_ENVS = 100
# If `eval_every` is unset: the bounds of the interval, and the least training for each evaluated step.
FIRST_GAP, LAST_GAP = 1 << 11, 1 << 16
TRAINING_PER_EVALUATED_STEP = 2
SELECTION, TEST, CONFIRMATION, PLAYOFF = 2, 3, 4, 7  # streams of seeds
PLAYOFF_ROUNDS = 4
PLAYOFF_MARGIN = 3  # a playoff ends early once one policy leads by this many standard errors


class EvaluationResult(NamedTuple):
    scores: Row
    confirmed_score: float | None = None  # on the episodes that showed the task to be solved
    reference: list[State] | None = None  # recorded episodes, to detect a changed environment on resume
    flags: Sequence[str] = ()  # the names in `scores` that are the fraction of episodes with a flag
    min_interval: int = 0  # the steps of training that must come before the next evaluation

    @property
    def solved(self) -> bool:
        return self.confirmed_score is not None


class Evaluator:
    """Evaluates with its own environments and seeds, so evaluating more often does not change training."""

    def __init__(self, task: EnvFactory | None, config: RunConfig, progress: Progress) -> None:
        self.task = task
        self.config = config
        self._progress = progress
        self.target = config.target
        if self.target is None and task and config.score == "return":
            self.target = task.threshold
        self._size = min(config.eval_episodes, MOST_ENVS)
        self._open: dict[int, VecEnv] = {}  # by their size
        self._may_change_episodes = progress.evaluation_failed
        self._seed_salt: list[int] = []  # changes every seed

    def __call__(self, agent: Trained, steps: int, validate: Callable[[], float] | None) -> EvaluationResult:
        scores: Row = {"val_loss": float(validate())} if validate else {}
        if self.task is None:
            return EvaluationResult(scores)
        policy = agent.fitted_to(self.task)
        reference = list[State]()
        played = self._play(policy, SELECTION, reference=reference if self._is_checked_on_resume else None)
        min_interval = 0 if self.config.eval_every else TRAINING_PER_EVALUATED_STEP * sum(played.lengths)
        if self.task.is_vector and self.task.shared:  # evaluating has cut training's episodes short
            min_interval = 2 * max(played.lengths) * self._envs(self._size).size
        scores |= {"eval_mean": played.score, "eval_std": float(np.std(played.scores))}
        scores |= {f"eval_{INFO}{key}": value for key, value in played.info.items()}
        flags = [f"eval_{INFO}{key}" for key in flags_in(played.infos)]
        confirmed_score = self._confirm(policy, steps) if self._may_be_solved(played.scores) else None
        return EvaluationResult(scores, confirmed_score, reference or None, flags, min_interval)

    def test(self, agent: Trained, sample: bool = False) -> Evaluation:
        """Evaluate on the test episodes, which played no part in choosing the policy."""
        assert self.task
        return self._play(as_policy(agent, self.task, sample), TEST)

    def is_better(self, agent: Trained, best: Callable[[], Trained], is_highest: bool, is_last: bool) -> bool:
        """Whether the agent replaces the `best` so far, given whether its evaluation was the highest."""
        return is_highest or (is_last and self.task is not None and self._wins_playoff(agent, best()))

    def _wins_playoff(self, challenger: Trained, holder: Trained) -> bool:
        """Compare two policies on the same new episodes, as the best of many scores is partly luck."""
        assert self.task
        policies = [agent.fitted_to(self.task) for agent in (challenger, holder)]
        gains: list[float] = []
        for number in range(PLAYOFF_ROUNDS):
            first, second = (self._play(each, PLAYOFF, number) for each in policies)
            gains += np.subtract(first.scores, second.scores).tolist()
            if abs(np.mean(gains)) >= PLAYOFF_MARGIN * np.std(gains) / math.sqrt(len(gains)):
                break
        return bool(np.mean(gains) > 0)

    def is_due(self, before: int, now: int) -> bool:
        """If `eval_every` is unset, the interval grows with training: 1/6 to 1/3 of the steps so far."""
        gap = self.config.eval_every or min(max(1 << (before // 6).bit_length(), FIRST_GAP), LAST_GAP)
        return now // gap > before // gap and self._progress.steps >= self._progress.next_evaluation

    def confirms_solved(self, scores: list[float]) -> bool:
        return len(scores) >= CONFIRMATION_EPISODES and self._clears_target(scores)

    def close(self) -> None:
        while self._open:  # an emulator that is still alive at exit complains
            self._open.popitem()[1].close()

    @property
    def _is_checked_on_resume(self) -> bool:
        """Whether to record reference episodes: only in the training environment, with a seed for each."""
        assert self.task
        is_other = self.config.eval_env or self.config.eval_env_args
        return not (is_other or self.task.fastest_form(self._size, whole_episodes=True).is_vector)

    def _play(self, policy: Policy, *stream: int, reference: list[State] | None = None) -> Evaluation:
        result = Evaluation("", scored_by=self.config.score)
        rng = np.random.default_rng([self.config.seed, *stream, *self._seed_salt])
        seeds = draw_seeds(rng, self.config.eval_episodes)
        recorded = seeds[:MOST_EPISODES]

        def record(seed: int) -> ReferenceWriter | None:
            if reference is None or seed not in recorded:
                return None
            size = self._envs(self._size).size
            return ReferenceWriter(reference, seed, self.config.seed + size, recorded.index(seed) % size)

        if self._play_seeds(policy, self._size, seeds, result, record):
            return result
        if reference:
            reference.clear()
        return self._play(policy, *stream, reference=reference)

    def _play_seeds(
        self, policy: Policy, size: int, seeds: list[int], result: Evaluation, *record: Any
    ) -> bool:
        """Add these seeds' episodes to `result`, and return whether that worked.

        A failure of the environment is raised, except once in a run that was resumed after a failed
        evaluation. The seeds then change and this returns False, so that the run can get past that failure.
        """
        try:
            self._play_in(self._envs(size), policy, seeds, result, *record)
        except ENV_FAILURES:
            self._progress.evaluation_failed = True
            if not self._may_change_episodes:
                raise
            self._may_change_episodes = False
            # Random, because an attempt that fails at once writes no checkpoint that could count it.
            self._seed_salt = [secrets.randbits(32)]
            with suppress(Exception):  # it has failed, so closing it may fail too
                self.close()
            return False
        return True

    def _play_in(self, envs: VecEnv, policy: Any, seeds: list[int], result: Evaluation, *record: Any) -> None:
        play(policy, envs, seeds, result, *record)

    def _may_be_solved(self, scores: list[float]) -> bool:
        """Whether the mean is at most one standard error short, as the selection episodes may be hard."""
        if self.target is None or not self.config.early_stop:
            return False
        return bool(np.mean(scores) + np.std(scores) / math.sqrt(len(scores)) >= self.target)

    def _confirm(self, policy: Policy, steps: int) -> float | None:
        """Return the score on the confirmation episodes, or None as soon as it falls short of the target."""
        rng = np.random.default_rng([self.config.seed, CONFIRMATION, steps, *self._seed_salt])
        copies = self.config.num_envs if isinstance(self.config, OnlineConfig) else 1
        size = min(max(self._size, copies), MOST_ENVS)
        result = Evaluation("", scored_by=self.config.score)
        while (left := CONFIRMATION_EPISODES - len(result.returns)) > 0:
            is_played = self._play_seeds(policy, size, draw_seeds(rng, min(size, left)), result)
            if is_played and not self._clears_target(result.scores):
                return None
        return result.score

    def _clears_target(self, scores: list[float]) -> bool:
        """Whether the mean clears the target by the margin, computed for at least a full confirmation."""
        error = np.std(scores) / math.sqrt(max(len(scores), CONFIRMATION_EPISODES))
        return self.target is not None and bool(np.mean(scores) - CONFIRMATION_MARGIN * error >= self.target)

    def _envs(self, size: int) -> VecEnv:
        assert self.task
        size = self.task.fixed_size or size
        if size not in self._open:
            factory = self.task.fastest_form(size, whole_episodes=True)
            self._open[size] = factory.make(size, training=False, seed=self.config.seed + size)
        return self._open[size]
