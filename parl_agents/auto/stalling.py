"""Whether a run has stopped improving, early enough for another algorithm to have a chance."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.config import spent_share
from parl_agents.reporting.log import read_metrics

PATIENCE = 0.25  # the share of the budget that may pass without a new best evaluation
LATEST = 0.6  # after this share of the budget, it is too late to switch algorithms
LEAST_ROWS = 3  # the log rows with a training return that each half of that period needs
SMALL_GAIN = 0.05  # a rise below this share of the total gain so far counts as none


def has_stalled(folder: Path, settings: Mapping[str, Any]) -> bool:
    """Whether, over the last PATIENCE of the budget, neither evaluations nor training returns have improved.

    It reads only the log, so a resumed run decides as an uninterrupted one does.
    """
    log = read_metrics(folder)
    totals = {name: dict(zip(*log[name], strict=True)) for name in ("episodes", "steps", "seconds")}

    def by_share(column: str) -> tuple[np.ndarray, np.ndarray]:
        steps, values = log.get(column, ([], []))
        shares = [spent_share(settings, {name: at[step] for name, at in totals.items()}) for step in steps]
        return np.array(shares), np.array(values)

    evaluated_at, scores = by_share("eval_mean")
    now = evaluated_at[-1] if scores.size else 1  # a log that is locked may lack its rows
    if now > LATEST or now - evaluated_at[scores.argmax()] < PATIENCE:
        return False
    played_at, returns = by_share("train_return")
    is_later = played_at > now - PATIENCE / 2
    earlier, later = returns[(played_at > now - PATIENCE) & ~is_later], returns[is_later]
    if min(len(earlier), len(later)) < LEAST_ROWS:
        return False
    error = np.sqrt(earlier.var() / len(earlier) + later.var() / len(later))
    return bool(later.mean() - earlier.mean() <= max(2 * error, SMALL_GAIN * (later.mean() - returns[0])))
