"""Reading and writing the checkpoints of PARL 1.x, which Paddle's old fluid API wrote.

A file holds tensors one after another, sorted by names that are not stored. Each tensor is a header, a
protobuf with its type and shape, and its values.
"""

import itertools
import math
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.errors import InputError
from parl_agents.files import atomic
from parl_agents.storage.stock import MAX_BYTES

START = bytes(16)  # two versions of 0, around a count of 0 levels of detail
TYPE_FIELD, SIZE_FIELD = 8, 16
TYPES = {0: "?", 1: "<i2", 2: "<i4", 3: "<i8", 4: "<f2", 5: "<f4", 6: "<f8", 20: "u1", 21: "i1"}

Layer = tuple[np.ndarray, np.ndarray]  # the weight and the bias


def is_fluid(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(len(START) + 5)
    return head.startswith(START) and head[len(START) + 4 :] == bytes([TYPE_FIELD])


def read_tensors(path: Path) -> list[np.ndarray]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over 1 GiB, the limit for a PARL 1.x checkpoint")
    data = path.read_bytes()
    at = 0
    arrays = []
    try:
        while at < len(data):
            start, length = struct.unpack_from("<16sI", data, at)
            at += len(START) + 4
            if start != START:
                raise ValueError("a tensor's header is not there")
            _, kind, *shape = _varints(data[at : at + length])
            array = np.frombuffer(data, TYPES[kind], math.prod(shape[1::2]), at + length)
            arrays.append(array.reshape(shape[1::2]).copy())
            at += length + array.nbytes
    except (struct.error, ValueError, KeyError, OverflowError) as error:
        raise InputError(f"{path} is not a whole PARL 1.x checkpoint ({error}); use another copy") from error
    return arrays


def write_tensors(path: Path, arrays: Sequence[np.ndarray]) -> None:
    kinds = {np.dtype(code): kind for kind, code in TYPES.items()}
    with atomic(path) as draft, draft.open("wb") as file:
        for array in arrays:
            fields = [
                TYPE_FIELD,
                kinds[array.dtype],
                *(n for size in array.shape for n in (SIZE_FIELD, size)),
            ]
            description = b"".join(map(_varint, fields))
            file.write(START + struct.pack("<I", len(description)) + description + array.tobytes())


def read_weights(path: Path) -> dict[str, np.ndarray]:
    """The weights, without those of a target network. Layers are named conv1, ... and fc1, ... in order."""
    groups = list(_groups(path, _without_optimizer(read_tensors(path))))
    shapes = [[weight.shape for weight, _ in group] for group in groups]
    # The names of a target network sort first, and its layers are like some of those that follow.
    for count in range(len(groups) // 2, 0, -1):
        first, rest = list(itertools.chain(*shapes[:count])), list(itertools.chain(*shapes[count:]))
        if any(rest[at : at + len(first)] == first for at in range(len(rest))):
            groups = groups[count:]
            break
    weights: dict[str, np.ndarray] = {}
    for kind, rank in [("conv", 4), ("fc", 2)]:
        layers = [layer for group in groups for layer in group if layer[0].ndim == rank]
        for number, (weight, bias) in enumerate(layers, 1):
            weights |= {f"{kind}{number}.weight": weight, f"{kind}{number}.bias": bias}
    return weights


def renamed(weights: Mapping[str, np.ndarray], like: Mapping[str, Any], path: Path) -> dict[str, np.ndarray]:
    """What `read_weights` gave, under the names in a Model's state. Layers are paired in their order."""
    layers = sorted((name for name in like if like[name].ndim > 1), key=lambda name: -like[name].ndim)
    names = [each for name in layers for each in (name, name.removesuffix("weight") + "bias")]
    have = [list(weight.shape) for weight in weights.values()]
    need = [list(like[name].shape) for name in names if name in like]
    if have != need or set(names) != set(like):
        raise InputError(
            f"{path} does not fit this model: its weights are {have}, and the model's are {need}. Define the "
            "same layers and no others, in the order in which the PARL 1.x Model made them"
        )
    return dict(zip(names, weights.values(), strict=True))


def _groups(path: Path, arrays: list[np.ndarray]) -> Iterator[list[Layer]]:
    """Pair weights with biases. Layers with one prefix, such as fc, store all biases before all weights."""
    runs = [list(run) for _, run in itertools.groupby(arrays, lambda array: array.ndim == 1)]
    for biases, weights in itertools.zip_longest(runs[::2], runs[1::2], fillvalue=list[np.ndarray]()):
        outputs = [weight.shape[1:] if weight.ndim == 2 else weight.shape[:1] for weight in weights]
        if [bias.shape for bias in biases] != outputs:
            raise InputError(
                f"{path} is a PARL 1.x checkpoint with more in it than fc and conv2d layers with biases. "
                "Restore it in its own script under `parl-agents run`, and save model.get_weights() there"
            )
        numbers = sorted(range(len(weights)), key=str)  # fc.w_10 comes before fc.w_2
        yield [(weights[at], biases[at]) for at in np.argsort(numbers)]


def _without_optimizer(arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Drop Adam's state: two powers and two moments after each parameter, and the learning rates last."""
    kept = []
    at = 0
    while at < len(arrays):
        array, following = arrays[at], arrays[at + 1 : at + 5]
        has_slots = [each.shape for each in following] == [(1,), (1,), array.shape, array.shape]
        if array.dtype.kind == "f":
            kept.append(array)
        at += 5 if has_slots and 0 <= following[0] <= following[1] < 1 and following[3].min() >= 0 else 1
    while kept and kept[-1].shape == (1,):
        kept.pop()
    return kept


def _varints(data: bytes) -> Iterator[int]:
    value = shift = 0
    for byte in data:
        value |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            yield value
            value = shift = 0


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
