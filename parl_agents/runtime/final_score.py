"""The score that a run reports, from episodes that were not used to choose its best policy."""

import math
import warnings
from pathlib import Path

import numpy as np

from parl_agents.envs.outcomes import INFO
from parl_agents.reporting.log import read_metrics
from parl_agents.runtime.checkpointer import Checkpointer
from parl_agents.runtime.evaluation import Evaluation
from parl_agents.runtime.evaluator import Evaluator
from parl_agents.storage.folder import LAST, METRICS

# Sampling counts as far better if its gain exceeds both of these.
GAIN_IN_ERRORS = 3  # standard errors
GAIN_IN_SCORE = 0.2  # a fraction of the greedy score


def final_score(evaluator: Evaluator, checkpointer: Checkpointer) -> tuple[float | None, bool]:
    """The best policy's score, and whether that solves the task."""
    if evaluator.task is None or not checkpointer.best:
        return None, False
    if checkpointer.confirmed_score is not None:
        return checkpointer.confirmed_score, True
    greedy = evaluator.test(checkpointer.best_policy())
    if greedy.scored_by.startswith(INFO) and greedy.scored_by.removeprefix(INFO) not in greedy.info:
        warnings.warn(
            f"no test episode ended with {greedy.scored_by}, so it counts as a flag that was false; the "
            f"last info holds: {', '.join(greedy.info) or 'no numbers'}",
            stacklevel=1,
        )
    if _latest_training_return(checkpointer.folder.location) > greedy.mean:
        sampled = evaluator.test(checkpointer.snapshot(), sample=True)
        _compare_with_sampling(greedy, sampled, checkpointer.folder.path)
    return greedy.score, evaluator.confirms_solved(greedy.scores)


def _latest_training_return(folder: Path) -> float:
    returns = read_metrics(folder)["train_return"][1] if (folder / METRICS).exists() else []
    return returns[-1] if returns else -math.inf


def _compare_with_sampling(greedy: Evaluation, sampled: Evaluation, folder: Path) -> None:
    """Warn if sampling scores far better. Where states look alike, a greedy policy can loop for ever."""
    gains = np.subtract(sampled.scores, greedy.scores)
    if len(gains) < 2:
        return
    error = gains.std(ddof=1) / math.sqrt(len(gains))
    if gains.mean() > max(GAIN_IN_ERRORS * error, GAIN_IN_SCORE * abs(greedy.score)):
        warnings.warn(
            f"the last policy scores {sampled.score:.4g} when it samples its actions, far above the "
            f"{greedy.score:.4g} of the best greedy one. To play it so, evaluate {folder / LAST} with "
            "--sample, and call agent.sample in place of agent.predict",
            stacklevel=1,
        )
