"""Each distinct image plane stored once, so a stack of four frames costs one."""

import io
import math
from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_agents.data.blocks import spans
from parl_agents.data.specs import ArraySpec
from parl_agents.resources import require_memory

FULL_SCALE = np.float32(255)


class FrameStore:
    """Stores each distinct float32 image plane once, under a number.

    A plane whose values are all exact multiples of 1/255 is stored as bytes, which loses nothing.
    """

    def __init__(self, shape: tuple[int, ...], expected_bytes: int = 0) -> None:
        require_memory(expected_bytes, "the replay buffer's store of images", "lower --buffer-size")
        self.shape, self.size = shape, math.prod(shape)
        self._frames: dict[int, bytes] = {}
        self._uses: OrderedDict[bytes, tuple[int, int]] = OrderedDict()  # number and last use, oldest first
        self._next_number = 0

    def add(self, planes: np.ndarray, stamp: int) -> np.ndarray:
        """Store planes and return their numbers. Each is kept until `drop_before` passes `stamp`."""
        flat = planes.reshape(-1, self.size)
        packed = np.rint(flat.clip(0, 1) * FULL_SCALE).astype(np.uint8)
        exact = (packed / FULL_SCALE == flat).all(axis=1)
        numbers = np.empty(len(flat), np.int64)
        for index in range(len(flat)):
            frame = (packed if exact[index] else flat)[index].tobytes()
            number, last_use = self._uses.pop(frame, (self._next_number, stamp))
            if number == self._next_number:
                self._frames[number] = frame
                self._next_number += 1
            self._uses[self._frames[number]] = number, max(stamp, last_use)
            numbers[index] = number
        return numbers.reshape(planes.shape[: -len(self.shape)])

    def get(self, numbers: np.ndarray) -> np.ndarray:
        frames = list(map(self._frames.__getitem__, numbers.ravel().tolist()))
        joined = b"".join(frames)
        if len(joined) == numbers.size * self.size:
            return (np.frombuffer(joined, np.uint8) / FULL_SCALE).reshape(*numbers.shape, *self.shape)
        planes: list[Any] = [
            np.frombuffer(frame, np.uint8 if len(frame) == self.size else np.float32) for frame in frames
        ]
        planes = [plane / FULL_SCALE if plane.dtype == np.uint8 else plane for plane in planes]
        return np.array(planes).reshape(*numbers.shape, *self.shape)

    def drop_before(self, stamp: int) -> None:
        while self._uses and next(iter(self._uses.values()))[1] < stamp:
            del self._frames[self._uses.popitem(last=False)[1][0]]

    def state_dict(self) -> dict[str, Any]:
        index = [(len(frame), *use) for frame, use in self._uses.items()]
        return {
            "bytes": np.frombuffer(b"".join(self._uses), np.uint8),
            "index": np.array(index, np.int64).reshape(-1, 3),
            "next_number": self._next_number,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._frames, self._uses = {}, OrderedDict()
        self._next_number = state["next_number"]
        index = state["index"]
        start = 0
        for first, last in spans(len(index), 4 * self.size):
            stop = start + int(index[first:last, 0].sum())
            block = io.BytesIO(state["bytes"][start:stop])
            start = stop
            for length, number, last_use in index[first:last].tolist():
                frame = self._frames[number] = block.read(length)
                self._uses[frame] = number, last_use


class RowStore:
    """Compresses flat observations that contain images, by replacing each plane with a FrameStore number.

    `pictures` gives each image's columns in the observation, and the size of one of its planes.
    """

    def __init__(self, width: int, pictures: Sequence[tuple[slice, int]], expected_bytes: int = 0) -> None:
        require_memory(expected_bytes, "the replay buffer's store of images", "lower --buffer-size")
        self._stores = [(columns, FrameStore((plane,))) for columns, plane in pictures]
        self._is_other = np.ones(width, bool)
        for columns, _ in pictures:
            self._is_other[columns] = False
        planes = [(columns.stop - columns.start) // plane for columns, plane in pictures]
        self._ends = np.cumsum([self._is_other.sum(), *planes])
        self.spec = ArraySpec(int(self._ends[-1]), "float64")  # holds float32 values and numbers exactly

    def add(self, rows: np.ndarray, stamp: int) -> np.ndarray:
        numbers = [
            store.add(rows[..., columns].reshape(*rows.shape[:-1], -1, store.size), stamp)
            for columns, store in self._stores
        ]
        return np.concatenate([rows[..., self._is_other], *numbers], axis=-1, dtype=np.float64)

    def get(self, packed: np.ndarray) -> np.ndarray:
        rows = np.empty((len(packed), len(self._is_other)), np.float32)
        rows[:, self._is_other], *numbers = np.split(packed, self._ends[:-1], axis=1)
        for (columns, store), part in zip(self._stores, numbers, strict=True):
            rows[:, columns] = store.get(part.astype(np.int64)).reshape(len(rows), -1)
        return rows

    def drop_before(self, stamp: int) -> None:
        for _, store in self._stores:
            store.drop_before(stamp)

    def state_dict(self) -> dict[str, Any]:
        return {"stores": [store.state_dict() for _, store in self._stores]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for (_, store), saved in zip(self._stores, state["stores"], strict=True):
            store.load_state_dict(saved)
