"""The weight files of stock `parl.Agent.save`. They are pickles, whose code `paddle.load` would run."""

import collections
import math
import pickle
from pathlib import Path
from typing import IO, Any

import numpy as np

from parl_agents.errors import InputError

MAX_BYTES = 2**30
NAME_TABLE = "StructuredToParameterName@@"


def is_pickle(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(9)
    # A safetensors file starts with a little-endian length, whose high bytes are zero, and a brace.
    return start[:1] == b"\x80" and start[5:9] != b"\0\0\0{"


def read_stock_weights(path: Path) -> dict[str, np.ndarray]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over 1 GiB, the limit for a stock PARL checkpoint")
    try:
        with path.open("rb") as file:
            stored = _ArrayUnpickler(file, encoding="latin1").load()
        return {name: value.to_numpy() for name, value in stored.items() if name != NAME_TABLE}
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} is not a whole file of weights from parl.Agent.save ({error}); nothing in it was run"
        ) from error


def check_plain(file: IO[bytes], name: str) -> None:
    """Raise unless a pickle holds only numeric arrays and plain values, so that it runs nothing."""
    try:
        _PlainUnpickler(file, encoding="latin1").load()
    except Exception as error:
        raise InputError(f"{name} is not a whole file of weights ({error}); nothing in it was run") from error


class _Dtype:
    def __init__(self, code: str, *flags: Any) -> None:
        if code not in ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "b1"):
            raise pickle.UnpicklingError(f"it holds an array of type {code!r}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Takes the place of NumPy's unpickling, which can build object arrays and trusts the sizes given."""

    def __init__(self, *placeholders: Any) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, self.shape, self.kind, self.fortran, self.data = state

    def to_numpy(self) -> np.ndarray:
        data = self.data.encode("latin1") if isinstance(self.data, str) else self.data
        values = np.frombuffer(data, self.kind.dtype)
        if values.size != math.prod(self.shape):
            raise pickle.UnpicklingError("an array's size does not match its shape")
        native = values.astype(self.kind.dtype.newbyteorder("="))
        return native.reshape(self.shape, order="F" if self.fortran else "C")


class _ArrayUnpickler(pickle._Unpickler):
    """Builds only arrays. It extends the Python unpickler, as the C one allocates whatever a file claims."""

    def find_class(self, module: str, name: str) -> Any:
        match module.replace("numpy._core", "numpy.core"), name:
            case ("numpy.core.multiarray", "_reconstruct") | ("numpy", "ndarray"):
                return _Array
            case "numpy", "dtype":
                return _Dtype
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "_codecs", "encode":  # how protocol 2 spells bytes
                return lambda text, encoding: text.encode("latin1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are read")


class _PlainUnpickler(_ArrayUnpickler):
    """Also for an optimiser's state, and for tensors inside lists and dicts."""

    def find_class(self, module: str, name: str) -> Any:
        match module.replace("numpy._core", "numpy.core"), name:
            case ("numpy.core.multiarray", "scalar") | ("numpy.core.numeric", "_frombuffer"):
                return _Array
            case "builtins" | "__builtin__", "tuple":
                return tuple
        return super().find_class(module, name)
