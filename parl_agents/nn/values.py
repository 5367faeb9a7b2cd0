"""Converting counters, arrays, loose tensors and random generators to and from their stored form."""

import pickle
import random
import zlib
from collections import deque
from typing import Any

import numpy as np
import paddle

from parl_agents.generators import GENERATORS, set_state, state_of
from parl_agents.nn.tensors import tensor

TENSOR, GENERATOR = "as tensor", "as generator"


def to_stored(value: Any) -> Any:
    """A copy, with nothing in it but arrays, numbers and text."""
    if isinstance(value, paddle.Tensor):
        return {TENSOR: value.numpy()}
    if isinstance(value, GENERATORS):
        return {GENERATOR: state_of(value)}
    return _map(to_stored, value)


def fingerprint(value: Any) -> int:
    return zlib.crc32(pickle.dumps(to_stored(value)))


def from_stored(stored: Any, old: Any = None) -> Any:
    """Rebuild a stored value. If possible, `old` is updated in place, as other objects may refer to it."""
    if isinstance(stored, dict) and GENERATOR in stored:
        return _generator(stored[GENERATOR], old)
    is_tensor = isinstance(stored, dict) and TENSOR in stored
    new = tensor(stored[TENSOR], stored[TENSOR].dtype.name) if is_tensor else _map(from_stored, stored)
    if isinstance(old, paddle.Tensor) and is_tensor and (old.shape, old.dtype) == (new.shape, new.dtype):
        old.set_value(new)
    elif isinstance(old, dict) and isinstance(new, dict):  # such as a defaultdict
        old.clear()
        old.update(new)
    elif isinstance(old, list) and isinstance(new, list):
        old[:] = new
    elif _is_same_kind_of_array(old, new):
        old[...] = new
    else:
        return new
    return old


def _map(convert: Any, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: convert(member) for key, member in value.items()}
    if isinstance(value, deque):
        return deque(map(convert, value), value.maxlen)
    if isinstance(value, list | tuple | set):
        return type(value)(map(convert, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _is_same_kind_of_array(old: Any, new: Any) -> bool:
    both = isinstance(old, np.ndarray) and isinstance(new, np.ndarray)
    return both and old.flags.writeable and (old.shape, old.dtype) == (new.shape, new.dtype)


def _generator(state: Any, old: Any) -> Any:
    if isinstance(state, tuple):
        old = old if isinstance(old, random.Random) else random.Random()
    elif "has_gauss" in state:
        old = old if isinstance(old, np.random.RandomState) else np.random.RandomState()
    else:
        old = old if isinstance(old, np.random.Generator) else np.random.default_rng()
    set_state(old, state)
    return old
