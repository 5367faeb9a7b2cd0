"""Patches that make Paddle 3 behave like Paddle 2 for the calls that the user's code and PARL make."""

import importlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import paddle
from paddle.distribution import Categorical

from parl_agents.porting.launch.patching import around
from parl_agents.porting.notes import is_users, note
from parl_agents.storage.stock import check_plain

Original = Callable[..., Any]
_OPERATORS = ["add", "sub", "mul", "truediv", "eq", "ne", "lt", "le", "gt", "ge"]


def patch() -> None:
    paddle.fluid = importlib.import_module("paddle.fluid")
    paddle.io.DataLoader.from_generator = _GeneratorLoader
    around(paddle.Tensor, "numpy")(_numpy)
    around(paddle.Tensor, "__getitem__")(_index)
    around(paddle.Tensor, "__len__")(_as_row)
    around(paddle.Tensor, "__float__", "__int__", "__index__")(_as_number)
    around(paddle.Tensor, *(f"__{name}__" for name in _OPERATORS))(_arithmetic)
    around(paddle.Tensor, "set_value")(_set_value)
    for layer in (paddle.nn.Linear, paddle.nn.Conv2D):
        around(layer, "__call__")(_call)
    around(paddle, "concat")(_concat)
    around(paddle, "unsqueeze")(_unsqueeze)
    around(paddle.Tensor, "unsqueeze")(_unsqueeze)
    around(paddle, "load")(_load)
    around(paddle.jit, "load")(_load)
    around(Categorical, "sample", "entropy")(_from_probabilities)
    around(Categorical, "log_prob")(_log_prob)


def _for_old_code() -> bool:
    """Whether the user or PARL made the call. Paddle's own calls expect today's behaviour."""
    caller = sys._getframe(3)  # above this function, the bridge and the wrapper that `around` made
    return is_users(caller.f_code.co_filename) or caller.f_globals.get("__name__", "").startswith("parl.")


class _Single(np.ndarray):
    """A 0-D array that can also be read as one of shape [1]."""

    def _row(self) -> np.ndarray:
        if not self.ndim:
            note("zero-d")
        return np.atleast_1d(self.view(np.ndarray))

    def __getitem__(self, index: Any) -> Any:
        is_position = isinstance(index, int | np.integer | slice)
        return (self._row() if is_position else self.view(np.ndarray))[index]

    def __len__(self) -> int:
        return len(self._row())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._row())

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return result.view(np.ndarray if result.ndim else _Single)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        plain = _plain(arguments, as_rows=function is np.concatenate)
        return super().__array_function__(function, types, plain, options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.view(np.ndarray).__reduce_ex__(protocol)


def _plain(value: Any, as_rows: bool) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_plain(part, as_rows) for part in value)
    if isinstance(value, _Single):
        return value._row() if as_rows else value.view(np.ndarray)
    return value


def _numpy(original: Original, tensor: paddle.Tensor, *arguments: Any) -> Any:
    array = original(tensor, *arguments)
    return array.view(_Single) if not array.ndim and _for_old_code() else array


def _index(original: Original, tensor: paddle.Tensor, index: Any) -> Any:
    if type(index) is int and not tensor.ndim and _for_old_code():
        note("zero-d")
        tensor = tensor.reshape([1])
    return original(tensor, index)


def _as_row(original: Original, tensor: paddle.Tensor) -> Any:
    if not tensor.ndim and _for_old_code():
        note("zero-d")
        tensor = tensor.reshape([1])
    return original(tensor)


def _as_number(original: Original, tensor: paddle.Tensor) -> Any:
    if tensor.ndim and tensor.size == 1:
        note("one-element")
        tensor = tensor.reshape([])
    return original(tensor)


def _concat(original: Original, x: Any, *arguments: Any, **options: Any) -> Any:
    if any(isinstance(part, paddle.Tensor) and not part.ndim for part in x) and _for_old_code():
        note("zero-d")
        x = [part if part.ndim else part.reshape([1]) for part in x]
    return original(x, *arguments, **options)


def _unsqueeze(original: Original, x: Any, *arguments: Any, **options: Any) -> Any:
    if isinstance(x, paddle.Tensor) and not x.ndim and 1 in (*arguments[:1], options.get("axis")):
        note("zero-d")
        x = x.reshape([1])
    return original(x, *arguments, **options)


def _arithmetic(original: Original, left: paddle.Tensor, right: Any) -> Any:
    if isinstance(right, np.ndarray) and right.dtype.kind in "biuf" and _for_old_code():
        right = paddle.to_tensor(right)
    if isinstance(right, paddle.Tensor) and right.dtype != left.dtype and _for_old_code():
        note("mixed-types")
        if left.dtype == paddle.bool or (right.is_floating_point() and not left.is_floating_point()):
            left = left.astype(right.dtype)
        else:
            right = right.astype(left.dtype)
    return original(left, right)


def _set_value(original: Original, weight: paddle.Tensor, value: Any) -> Any:
    return original(weight, _narrowed(value, weight))


def _call(original: Original, layer: paddle.nn.Layer, *inputs: Any, **options: Any) -> Any:
    return original(layer, *(_narrowed(value, layer.weight) for value in inputs), **options)


def _narrowed(value: Any, weight: paddle.Tensor) -> Any:
    double = np.float64 if isinstance(value, np.ndarray) else paddle.float64
    if getattr(value, "dtype", None) == double and weight.dtype == paddle.float32:
        note("float64")
        return value.astype("float32")
    return value


def _load(original: Original, path: Any, *arguments: Any, **options: Any) -> Any:
    note("pickle")
    if hasattr(path, "read"):
        start = path.tell()
        check_plain(path, "the buffer")
        path.seek(start)
    else:
        # A saved inference model keeps its pickle beside it.
        inference = [*Path(path).parent.glob("*.pdiparams.info"), Path(path, "__variables.info__")]
        for file in filter(Path.is_file, [Path(path)] if Path(path).is_file() else inference):
            with file.open("rb") as opened:
                check_plain(opened, str(file))
    return original(path, *arguments, **options)


def _from_probabilities(original: Original, distribution: Any, *arguments: Any, **options: Any) -> Any:
    values = np.asarray(distribution.logits)
    if values.min() >= 0 and np.allclose(values.sum(-1), 1, rtol=0, atol=1e-5):
        note("categorical-probs")
        distribution = Categorical(distribution.logits.clip(1e-30).log())
    return original(distribution, *arguments, **options)


def _log_prob(original: Original, distribution: Any, value: paddle.Tensor) -> Any:
    logits = distribution.logits
    if np.asarray(logits).min() < 0:
        note("categorical-logits")
    if value.ndim == 1 and logits.ndim == 2 and value.shape[0] == logits.shape[0] > 1:
        note("categorical-shape")
    return original(distribution, value)


class _GeneratorLoader:
    """What `DataLoader.from_generator` returned in the dynamic graph."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        note("from-generator")

    def set_batch_generator(self, reader: Original, places: Any = None) -> "_GeneratorLoader":
        self._batches = reader
        return self

    def set_sample_list_generator(self, reader: Original, places: Any = None) -> "_GeneratorLoader":
        return self.set_batch_generator(lambda: (zip(*samples, strict=True) for samples in reader()))

    def __iter__(self) -> Iterator[list[paddle.Tensor]]:
        return ([paddle.to_tensor(np.asarray(column)) for column in batch] for batch in self._batches())

    __call__ = __iter__
