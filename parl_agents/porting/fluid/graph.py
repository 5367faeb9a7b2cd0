"""Programs. A call on a Variable is recorded as a step, and the executor replays the steps on tensors."""

import copy
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import paddle

from parl_agents.porting import notes

# To infer shapes, a step is run on two batch sizes as it is recorded. A size that differs is fluid's -1.
TRIAL_BATCHES = (2, 3)
HINTS = ("name", "seed", "force_cpu", "use_cudnn", "inplace")  # arguments that change no result


class Variable:
    """`trials` are its values on the trial batches. arithmetic.py gives it its operators."""

    __array_ufunc__ = None  # makes `numpy_value * variable` call the Variable's reflected operator

    def __init__(self, name: str, trials: Sequence[paddle.Tensor], persistable: bool = False) -> None:
        self.name = name
        self.trials = trials
        self.persistable = persistable
        self.stop_gradient = False

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = zip(*(trial.shape for trial in self.trials), strict=True)
        return tuple(one if one == other else -1 for one, other in sizes)

    @property
    def dtype(self) -> paddle.dtype:
        return self.trials[0].dtype

    def __repr__(self) -> str:
        return f"Variable({self.name!r}, shape={self.shape})"


@dataclass(eq=False)
class Step:
    """One recorded call in a Program."""

    function: Callable[..., Any]
    arguments: Sequence[Any]
    options: dict[str, Any]
    outputs: list[Variable] = field(default_factory=list)
    is_update: bool = False  # left out by `clone(for_test=True)`
    # The inputs that let no gradient through. None if no loss has its gradient taken through this step.
    stopped: set[str] | None = None
    place: tuple[str, int] = field(default_factory=notes.place)

    @property
    def inputs(self) -> list[Variable]:
        return [part for part in leaves([self.arguments, *self.options.values()]) if _is_variable(part)]

    def call(self, value_of: Callable[[Variable], paddle.Tensor]) -> Any:
        options = {name: _filled(value, value_of) for name, value in self.options.items()}
        return self.function(*_filled(self.arguments, value_of), **options)


class Program:
    """`stored` are the variables that outlive a run. A startup program has `initializers` for them."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.stored: dict[str, Variable] = {}
        self.inputs: dict[str, Variable] = {}
        self.initializers: dict[str, Callable[[], paddle.Tensor]] = {}
        self.clip: Any = None
        self.is_test = False
        self.random_seed = 0

    def clone(self, for_test: bool = False) -> "Program":
        clone = Program()
        vars(clone).update({name: copy.copy(value) for name, value in vars(self).items()})
        if for_test:
            clone.steps = [step for step in self.steps if not step.is_update]
            clone.is_test = True
        return clone

    def list_vars(self) -> list[Variable]:
        made = [output for step in self.steps for output in step.outputs if not output.persistable]
        return [*self.stored.values(), *self.inputs.values(), *made]

    def all_parameters(self) -> list[Any]:
        return [variable for variable in self.stored.values() if hasattr(variable, "attr")]

    def global_block(self) -> "Program":
        return self

    def var(self, name: str) -> Variable:
        return {variable.name: variable for variable in self.list_vars()}[name]


class _Current:
    def __init__(self) -> None:
        self.main, self.startup = Program(), Program()
        self.names: Counter[str] = Counter()
        self.is_dynamic = True  # as in Paddle 2, unless the script is for 1.x
        self.is_test = False  # while a program that was cloned for testing runs


current = _Current()


@contextmanager
def setting(**values: Any) -> Iterator[None]:
    before = {name: getattr(current, name) for name in values}
    vars(current).update(values)
    try:
        yield
    finally:
        vars(current).update(before)


def program_guard(main_program: Program, startup_program: Program | None = None) -> Any:
    return setting(main=main_program, startup=startup_program or current.startup)


def unique_name(key: str) -> str:
    """A checkpoint holds its tensors in the order of these names."""
    current.names[key] += 1
    return f"{key}_{current.names[key] - 1}"


def data(
    name: str, shape: Any, append_batch_size: bool = True, dtype: Any = "float32", **hints: Any
) -> Variable:
    sizes = [-1 if size is None else int(size) for size in shape]
    if append_batch_size and -1 not in sizes:
        sizes.insert(0, -1)
    trials = [paddle.zeros([batch if size < 0 else size for size in sizes], dtype) for batch in TRIAL_BATCHES]
    variable = current.main.inputs[name] = Variable(name, trials)
    variable.stop_gradient = True
    return variable


def stored(name: str, shape: Any, dtype: Any, initialize: Callable[[], paddle.Tensor]) -> Variable:
    """A variable that keeps its value between runs, and that programs share by name."""
    current.startup.initializers.setdefault(name, initialize)
    trials = [paddle.zeros(list(shape), dtype)] * len(TRIAL_BATCHES)
    return current.main.stored.setdefault(name, Variable(name, trials, persistable=True))


def operation(function: Callable[..., Any], keeps_axis: bool = True) -> Callable[..., Any]:
    """Turn a function of tensors into a fluid call, which a Program records and dygraph runs at once.

    With `keeps_axis`, a 0-D result gets the shape [1].
    """

    def with_axis(*arguments: Any, **options: Any) -> Any:
        result = function(*arguments, **options)
        is_single = keeps_axis and isinstance(result, paddle.Tensor) and not result.ndim
        return result.reshape([1]) if is_single else result

    @functools.wraps(function)
    def recorded(*arguments: Any, **options: Any) -> Any:
        options = {name: value for name, value in options.items() if name not in HINTS}
        given = leaves([arguments, *options.values()])
        has_tensors = any(isinstance(part, paddle.Tensor) for part in given)
        if not any(map(_is_variable, given)) and (current.is_dynamic or has_tensors):
            return with_axis(*arguments, **options)
        step = Step(with_axis, arguments, options)
        trials = _run_trials(step)
        columns = zip(*(leaves([trial]) for trial in trials), strict=True)
        step.outputs = [Variable(unique_name("tmp"), column) for column in columns]
        current.main.steps.append(step)
        return step.outputs[0] if isinstance(trials[0], paddle.Tensor) else list(step.outputs)

    return recorded


def leaves(values: Sequence[Any]) -> list[Any]:
    found = []
    for value in values:
        found += leaves(value) if isinstance(value, list | tuple) else [value]
    return found


def _is_variable(value: Any) -> bool:
    return isinstance(value, Variable)


def _filled(value: Any, value_of: Callable[[Variable], paddle.Tensor]) -> Any:
    if isinstance(value, list | tuple):
        return [_filled(part, value_of) for part in value]
    return value_of(value) if isinstance(value, Variable) else value


def _run_trials(step: Step) -> list[Any]:
    try:
        return [
            step.call(lambda variable: variable.trials[0]),
            step.call(lambda variable: variable.trials[1]),
        ]
    except (ValueError, RuntimeError):
        # The step may work for one batch size only. Try each integer among its arguments and input shapes.
        shapes = [variable.shape for variable in step.inputs]
        for batch in leaves([shapes, step.arguments, *step.options.values()]):
            if type(batch) is int and batch > 0:
                with suppress(ValueError, RuntimeError):
                    return [step.call(functools.partial(_zeros, batch))] * len(TRIAL_BATCHES)
        raise


def _zeros(batch: int, variable: Variable) -> paddle.Tensor:
    return paddle.zeros([batch if size < 0 else size for size in variable.shape], variable.dtype)
