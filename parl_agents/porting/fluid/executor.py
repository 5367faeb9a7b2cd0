"""Running a program, and the scope that keeps its weights."""

from typing import Any

import numpy as np
import paddle

from parl_agents.nn.tensors import tensor
from parl_agents.porting import notes
from parl_agents.porting.fluid.graph import Program, Step, Variable, current, leaves

scope: dict[str, paddle.Tensor] = {}


def stored_value(name: str) -> paddle.Tensor:
    if name not in scope:
        raise RuntimeError(f"{name} has no value yet; run fluid.default_startup_program() first")
    return scope[name]


def overwrite(target: paddle.Tensor, value: paddle.Tensor) -> None:
    """Copy in place, hidden from autograd, since a second loss may still use the same forward pass."""
    target.copy_(value.detach(), False)


class Executor:
    """Runs programs on Paddle's current device. `place` is ignored."""

    def __init__(self, place: Any = None) -> None:
        self.place = place

    def run(self, program: Any = None, feed: Any = None, fetch_list: Any = None, **hints: Any) -> list[Any]:
        """Run every step of the program in order, even those that `fetch_list` does not need."""
        program = program_of(program)
        if program.random_seed and program.initializers:
            paddle.seed(program.random_seed)
        for name, initialize in program.initializers.items():
            scope[name] = initialize()
        values = {name: _fed(value, program.inputs.get(name)) for name, value in (feed or {}).items()}
        current.is_test = program.is_test
        for step in program.steps:
            try:
                _run_step(step, values)
            except (ValueError, RuntimeError, TypeError) as error:
                raise RuntimeError(f"in the call at {notes.shown(*step.place)}: {error}") from None
        names = [getattr(wanted, "name", wanted) for wanted in leaves([fetch_list or []])]
        return [_look_up(name, values).numpy() for name in names]

    def close(self) -> None:
        pass


class CompiledProgram:
    def __init__(self, program: Program, build_strategy: Any = None) -> None:
        self.program = program

    def with_data_parallel(self, *arguments: Any, **options: Any) -> "CompiledProgram":
        return self


def program_of(given: Any) -> Program:
    return given.program if isinstance(given, CompiledProgram) else given or current.main


class Scope:
    """fluid's way to a stored value: `global_scope().find_var(name).get_tensor()`."""

    def find_var(self, name: str) -> "StoredTensor | None":
        return StoredTensor(name) if name in scope else None

    var = find_var


class StoredTensor:
    def __init__(self, name: str) -> None:
        self._value = stored_value(name)
        self._name = name

    def get_tensor(self) -> "StoredTensor":
        return self

    def shape(self) -> list[int]:
        return list(self._value.shape)

    def set(self, array: Any, place: Any = None) -> None:
        if list(np.shape(array)) != self.shape():
            raise ValueError(f"{self._name} has the shape {self.shape()}, not {list(np.shape(array))}")
        overwrite(self._value, tensor(array, np.asarray(array).dtype).astype(self._value.dtype))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._value.numpy(), dtype)


def fetch_var(name: str, scope: Any = None, return_numpy: bool = True) -> Any:
    return stored_value(name).numpy() if return_numpy else StoredTensor(name)


def _fed(value: Any, declared: Variable | None) -> paddle.Tensor:
    """A fed value as a tensor. An array keeps its shape and dtype, whatever was declared.

    Lists, numbers and float64 arrays, which NumPy 2 produces more often, are cast to the declared dtype.
    """
    array = np.atleast_1d(value)
    fed = tensor(array, array.dtype)
    needs_cast = not isinstance(value, np.ndarray) or array.dtype == np.float64
    return fed.astype(declared.dtype) if declared is not None and needs_cast else fed


def _look_up(name: str, values: dict[str, paddle.Tensor]) -> paddle.Tensor:
    if name in values:
        return values[name]
    if name in scope:
        return scope[name]
    raise RuntimeError(f"{name} has no value: it was not fed, or the startup program has not been run")


def _run_step(step: Step, values: dict[str, paddle.Tensor]) -> None:
    def value_of(variable: Variable) -> paddle.Tensor:
        value = _look_up(variable.name, values)
        passes_gradient = step.is_update or (step.stopped is not None and variable.name not in step.stopped)
        return value if passes_gradient or value.stop_gradient else value.detach()

    for variable, result in zip(step.outputs, leaves([step.call(value_of)]), strict=False):
        if variable.persistable:
            overwrite(stored_value(variable.name), result)
        else:
            values[variable.name] = result
