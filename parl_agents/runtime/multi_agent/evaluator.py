"""Choosing the best policy when agents compete, so that their mean return does not measure progress."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from parl_agents.config import RunConfig
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.multi_agent.roster import Rewards
from parl_agents.envs.vector.base import VecEnv
from parl_agents.runtime.evaluation import Evaluation
from parl_agents.runtime.evaluator import PLAYOFF, Evaluator
from parl_agents.runtime.multi_agent.lineup import Lineup, play_each_seat
from parl_agents.runtime.multi_agent.self_play import SelfPlay
from parl_agents.runtime.progress import Progress

POOL_OPPONENTS = 2  # from the pool's newer half


def evaluator_for(task: EnvFactory | None, config: RunConfig, progress: Progress) -> Evaluator:
    roster = task and task.roster
    if roster and roster.is_game:
        return GameEvaluator(task, config, progress)
    if roster and roster.rewards is Rewards.OPPOSED and config.score == "return":
        return OpposedEvaluator(task, config, progress)
    return Evaluator(task, config, progress)


class OpposedEvaluator(Evaluator):
    """One side's score falls as the other learns, so the latest policy is taken to be the best."""

    def is_better(self, agent: Any, best: Callable[[], Any], is_highest: bool, is_last: bool) -> bool:
        return True


class GameEvaluator(Evaluator):
    """Scores against a random opponent, which never changes. The policy takes each seat in turn."""

    self_play: SelfPlay

    def __init__(self, task: EnvFactory | None, config: RunConfig, progress: Progress) -> None:
        super().__init__(task, config, progress)
        assert task and task.roster
        self._opponent = self._at_random = Lineup.at_random(task.roster)
        self._size = math.ceil(self._size / len(task.roster.spaces))

    def is_better(self, agent: Any, best: Callable[[], Any], is_highest: bool, is_last: bool) -> bool:
        """True unless the best so far clearly beats it in the same games against random and the pool."""
        policies = [each.fitted_to(self.task) for each in (agent, best())]
        members = self.self_play.pool[len(self.self_play.pool) // 2 :]
        chosen = np.unique(np.linspace(0, len(members) - 1, POOL_OPPONENTS).astype(int))
        gains: list[float] = []
        try:
            for opponent in [self._at_random, *(self.self_play.lineup(members[at]) for at in chosen)]:
                self._opponent = opponent
                ours, theirs = (self._play(each, PLAYOFF, self._progress.steps) for each in policies)
                gains += np.subtract(ours.scores, theirs.scores).tolist()
        finally:
            self._opponent = self._at_random
        return bool(np.mean(gains) >= -np.std(gains) / math.sqrt(len(gains)))

    @property
    def _is_checked_on_resume(self) -> bool:
        return False

    def _play_in(self, envs: VecEnv, policy: Any, seeds: list[int], result: Evaluation, *record: Any) -> None:
        play_each_seat(policy, self._opponent, envs, seeds, result)
