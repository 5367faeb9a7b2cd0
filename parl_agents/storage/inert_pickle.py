"""Reading any pickle as a description of its objects. Nothing that it names is imported or called."""

import collections
import io
import pickle
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np


class Inert:
    """Stands for a call of `name`, with its `arguments` and the `state` that it was then given."""

    name: ClassVar[str]
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> "Inert":
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state


def loads(data: bytes, persistent_load: Callable[[Any], Any] | None = None) -> Any:
    unpickler = _Unpickler(io.BytesIO(data), encoding="latin1")
    if persistent_load:
        unpickler.persistent_load = persistent_load  # type: ignore[method-assign, assignment]
    return unpickler.load()


def as_array(described: Any) -> np.ndarray:
    """Rebuild an array from the description of a pickled NumPy array, NumPy scalar or plain number."""
    if not isinstance(described, Inert):
        return np.asarray(described)
    if described.name == "scalar":
        kind, data = described.arguments
        shape, order = (), "C"
    elif described.name == "_frombuffer":
        data, kind, shape, order = described.arguments[:4]
    else:
        _, shape, kind, is_fortran, data = described.state
        order = "F" if is_fortran else "C"
    dtype = np.dtype(kind.arguments[0]).newbyteorder(kind.state[1])
    return np.frombuffer(data, dtype).reshape(shape, order=order).copy()  # type: ignore[call-overload]


class _Unpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        return type("Inert", (Inert,), {"name": name})
