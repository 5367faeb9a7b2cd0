"""A search by Optuna. Its study is rebuilt from the sweep's state, so the sweep has no second store."""

import itertools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import Any

from parl_agents.api.sources import Options
from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.study.grid import Range, Varied
from parl_agents.study.schedule import Schedule
from parl_agents.study.sweep_state import Entry

STAGES = 10  # a trial's budget is split into this many stages
FIRST_STAGE = 3  # the earliest at which a trial may be pruned
RANDOM_TRIALS = 5  # before the TPE sampler takes over
RANDOM_DRAWS = 200  # in search of settings that have not been tried
SOLVED = 1e12  # above any score


class Search:
    def __init__(
        self, varied: Varied, trials: int, seed: int, options_for: Callable[[Options], Options]
    ) -> None:
        self._optuna = require("optuna", "tune")
        self._optuna.logging.set_verbosity(self._optuna.logging.ERROR)
        self._varied = varied
        self._seed = seed
        self._options_for = options_for
        self._space = {name: self._distribution(values) for name, values in varied.items()}
        self._all = _combinations(varied, trials)
        self._names = [f"trials/{number}" for number in range(min(trials, len(self._all) or trials))]
        self._study = self._optuna.create_study(direction="maximize")
        self._untold: list[str] = []  # the trials whose outcome the study does not have yet
        self._tried: set[str] = set()
        self._finished_by_stage: dict[int, list[float]] = {}

    def run(self, schedule: Schedule) -> str:
        """Returns the name of the best trial."""
        self._sweep_state = schedule.sweep_state
        schedule.run(self._trials(), len(self._names), self._should_prune)
        entries = {
            name: self._sweep_state.entries[name] for name in self._names if name in self._sweep_state.entries
        }
        finished = [name for name, entry in entries.items() if entry.result]
        if not finished:
            raise InputError("no trial finished, so there is no winner; see the errors above")
        return max(finished, key=lambda name: _objective(entries[name]))

    def _trials(self) -> Iterator[str]:
        """Yield the trials' names. Each one's settings are drawn as it starts, from the results so far."""
        for number, name in enumerate(self._names):
            if name in self._sweep_state.entries:
                values: Options | None = self._sweep_state.entries[name].values
            else:
                values = next((each for each in self._draws(number) if repr(each) not in self._tried), None)
            if values is None:
                return
            self._tried.add(repr(values))
            self._sweep_state.enter(name, self._options_for(values | {"seed": self._seed}), values)
            self._untold.append(name)
            yield name

    def _draws(self, number: int) -> Iterator[Options]:
        """The sampler's choice, and then others. All trials share a seed, so a repeat would add nothing."""
        self._tell_study()
        samplers, seed = self._optuna.samplers, (self._seed + number) % 2**32
        self._study.sampler = samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        trial = self._study.ask(self._space)
        self._study.tell(trial, state=self._optuna.trial.TrialState.FAIL)  # its outcome is added later
        yield {key: self._value(key, trial.params[key]) for key in self._varied}
        at_random = samplers.RandomSampler(seed)
        for _ in range(RANDOM_DRAWS):
            yield {
                key: self._value(key, at_random.sample_independent(self._study, trial, key, kind))
                for key, kind in self._space.items()
            }
        yield from self._all

    def _should_prune(self, name: str) -> bool:
        """Whether its best score so far is below the median of the finished trials' at that stage."""
        stages = _stages(self._sweep_state.entries[name], is_over=False)
        if not stages or not FIRST_STAGE <= max(stages) < STAGES:
            return False
        self._tell_study()
        others = self._finished_by_stage.get(max(stages), [])
        return len(others) >= RANDOM_TRIALS - 1 and stages[max(stages)] < median(others)

    def _tell_study(self) -> None:
        states = self._optuna.trial.TrialState
        for name in list(self._untold):
            entry = self._sweep_state.entries[name]
            if not (entry.result or entry.is_pruned or entry.error):
                continue
            self._untold.remove(name)
            stages = _stages(entry, is_over=bool(entry.result))
            for stage, objective in stages.items() if entry.result else ():
                self._finished_by_stage.setdefault(stage, []).append(objective)
            trial = self._optuna.trial.create_trial(
                state=states.PRUNED if entry.is_pruned else states.COMPLETE,
                params={key: self._param(key, value) for key, value in entry.values.items()},
                distributions=self._space,
                value=None if entry.is_pruned else _objective(entry),
                intermediate_values=stages,
            )
            self._study.add_trial(trial)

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


def _combinations(varied: Varied, trials: int) -> list[Options]:
    """Every combination, if there are so few that random draws might miss the last untried ones."""
    axes: list[Sequence[Any]] = []
    for values in varied.values():
        if not isinstance(values, Range):
            axes.append(values)
        elif type(values.low) is type(values.high) is int and values.high - values.low < 2 * trials:
            axes.append(range(values.low, values.high + 1))
        else:
            return []
    if math.prod(map(len, axes)) > 2 * trials:
        return []
    return [dict(zip(varied, values, strict=True)) for values in itertools.product(*axes)]


def _objective(entry: Entry) -> float:
    """A number that ranks trials: solved ones first, by fewest steps; then by score; failed ones last."""
    if not entry.result:
        return -sys.float_info.max
    if entry.result["solved"]:
        return SOLVED * (1 + 1 / (1 + math.log1p(entry.result["steps"])))
    score, loss = entry.result["score"], entry.result["val_loss"]
    return -(loss or 0) if score is None else score


def _stages(entry: Entry, is_over: bool) -> dict[int, float]:
    """The best score by each stage that the trial has reached. One that is over keeps its last."""
    if is_over:
        reached = STAGES
    elif entry.merits:
        reached = int(STAGES * entry.merits[-1][0])
    else:
        reached = 0
    known = {
        stage: [objective for spent, objective in entry.merits if STAGES * spent <= stage]
        for stage in range(1, reached + 1)
    }
    return {stage: max(objectives) for stage, objectives in known.items() if objectives}
