"""A search by Optuna. Its study is rebuilt from the ledger, so the sweep has no second store."""

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

from parl_agents.api.sources import Options
from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.study.grid import Range, Varied
from parl_agents.study.ledger import Entry
from parl_agents.study.schedule import Schedule

STAGES = 10  # of its budget, at which a trial may be pruned
FIRST_STAGE, RANDOM_TRIALS = 3, 5
SOLVED = 1e12  # above any score


class Search:
    def __init__(
        self, varied: Varied, trials: int, seed: int, options_for: Callable[[Options], Options]
    ) -> None:
        self._optuna = require("optuna", "tune")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        self._varied, self._seed, self._options_for = varied, seed, options_for
        self._names = [f"trials/{number}" for number in range(trials)]
        self._space = {name: self._distribution(values) for name, values in varied.items()}

    def run(self, schedule: Schedule) -> str:
        """Returns the name of the best trial."""
        self._ledger = schedule.ledger
        schedule.run(self._trials(), len(self._names), self._is_hopeless)
        finished = [name for name in self._names if self._ledger.entries[name].result]
        if not finished:
            raise InputError("no trial finished, so there is no winner; see the errors above")
        return max(finished, key=lambda name: _objective(self._ledger.entries[name]))

    def _trials(self) -> Iterator[str]:
        """Each one's settings are drawn when its turn comes, from all that has ended by then."""
        for number, name in enumerate(self._names):
            if name not in self._ledger.entries:
                drawn = self._study(number).ask(self._space).params
                values = {key: self._value(key, drawn[key]) for key in self._varied}
                self._ledger.enter(name, self._options_for(values | {"seed": self._seed}), values)
            yield name

    def _is_hopeless(self, name: str) -> bool:
        """Whether its best score so far is below the median of the finished trials' at that stage."""
        stages = _stages(self._ledger.entries[name], is_over=False)
        if not stages or not FIRST_STAGE <= max(stages) < STAGES:
            return False
        trial = self._study(0).ask()
        trial.report(stages[max(stages)], max(stages))
        return bool(trial.should_prune())

    def _study(self, number: int) -> Any:
        optuna = self._optuna
        seed = (self._seed + number) % 2**32
        study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS),
            pruner=optuna.pruners.MedianPruner(n_startup_trials=RANDOM_TRIALS - 1),
        )
        for name in self._names:
            if (entry := self._ledger.entries.get(name)) and (entry.result or entry.is_pruned or entry.error):
                params = {key: self._param(key, value) for key, value in entry.values.items()}
                state = (
                    optuna.trial.TrialState.PRUNED if entry.is_pruned else optuna.trial.TrialState.COMPLETE
                )
                trial = optuna.trial.create_trial(
                    state=state, params=params, distributions=self._space,
                    value=None if entry.is_pruned else _objective(entry),
                    intermediate_values=_stages(entry, is_over=bool(entry.result)),
                )  # fmt: skip
                study.add_trial(trial)
        return study

    def _distribution(self, values: list[Any] | Range) -> Any:
        kinds = self._optuna.distributions
        if not isinstance(values, Range):
            return kinds.CategoricalDistribution(range(len(values)))
        kind = kinds.IntDistribution if all(type(end) is int for end in values) else kinds.FloatDistribution
        return kind(*values, log=values.is_logarithmic)

    def _value(self, name: str, param: Any) -> Any:
        values = self._varied[name]
        if not isinstance(values, Range):
            return values[param]
        if type(param) is int:
            return param
        scale = param if values.is_logarithmic else values.high - values.low
        return min(max(round(param, 2 - math.floor(math.log10(scale))), values.low), values.high)

    def _param(self, name: str, value: Any) -> Any:
        values = self._varied[name]
        return value if isinstance(values, Range) else values.index(value)


def _objective(entry: Entry) -> float:
    """Only its order counts: the solved, by how soon; the others, by their best score; then the failed."""
    if not entry.result:
        return -sys.float_info.max
    if entry.result["solved"]:
        return SOLVED * (1 + 1 / (1 + math.log1p(entry.result["steps"])))
    score, loss = entry.result["score"], entry.result["val_loss"]
    return -(loss or 0) if score is None else score


def _stages(entry: Entry, is_over: bool) -> dict[int, float]:
    """The best score by each stage that the trial has reached. One that is over keeps its last."""
    reached = STAGES if is_over else int(STAGES * entry.merits[-1][0]) if entry.merits else 0
    known = {
        stage: [merit for spent, merit in entry.merits if STAGES * spent <= stage]
        for stage in range(1, reached + 1)
    }
    return {stage: max(merits) for stage, merits in known.items() if merits}
