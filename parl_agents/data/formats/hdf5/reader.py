"""Reading the HDF5 layouts that have a group for each episode and a dataset for each field."""

import copy
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats import images
from parl_agents.data.formats.guards import (
    MAX_CONSTANT_ITEMS,
    MAX_EPISODE_STEPS,
    MAX_EPISODES,
    Damaged,
    blame,
    limit,
    stored_spec,
)
from parl_agents.data.formats.hdf5.files import Files
from parl_agents.data.formats.reading import NEXT, Header, Reader, ReadOptions, text_array
from parl_agents.data.source import TEXT, within
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError

SAMPLED_EPISODES = 32  # episodes whose headers are read on opening


class _Unfit(Exception):
    """A dataset cannot be a field. The arguments are the episode at fault and the reason."""


class Hdf5Reader(Reader):
    #: Keys, or groups of them, that every episode must have in full. The first found sets the length.
    core: Sequence[str]
    ignored: Collection[str] = ()
    length_attribute: str | None = None

    def __init__(self, format: str, path: Path, options: ReadOptions) -> None:
        super().__init__(format, path, options)
        self.files = Files()
        self.h5py = self.files.h5py
        self.places: list[tuple[Path, str]] = []
        self.extra_rows: dict[str, int] = {}
        self.encoded: dict[str, ArraySpec] = {}
        self._constants: list[str] = []
        self._lengths: dict[int, int] = {}
        self._group: tuple[int, Any] | None = None

    def usual_name(self, key: str) -> str:
        raise NotImplementedError

    def name_fields(self, stored: dict[str, ArraySpec]) -> None:
        """Declare the fields. This runs again if an episode turns out to differ from the sampled ones."""
        names = {key: self.usual_name(key) for key in stored}
        for key in [key for key in stored if self.extra_rows[key]]:
            stored[key + NEXT], names[key + NEXT] = stored[key], f"next_{names[key]}"
        self.declare(stored, names, self.manifest)

    def check_total(self, steps: int) -> None:
        """Called when the last of the lengths becomes known."""

    def allowed_extra_rows(self, key: str) -> Collection[int]:
        return (0,)

    def encoded_spec(self, key: str, shape: tuple[int, ...], dtype: np.dtype) -> ArraySpec | None:
        """The spec of a frame, if each row of `key` is a compressed image."""
        return None

    def group(self, index: int) -> Any:
        if self._group is None or self._group[0] != index:
            self._group = None
            self._group = index, self.files.open(*self.places[index])
        return self._group[1]

    def file(self, index: int) -> Path:
        return self.places[index][0]

    def close(self) -> None:
        self.files.close()
        self._group = None

    def find_fields(self, places: list[tuple[Path, str]]) -> None:
        """Find the fields from the headers of a sample of episodes. The others are checked when read."""
        self.places, self.count = places, limit(len(places), MAX_EPISODES, "the number of episodes")
        if not places:
            raise Damaged("it holds no episodes")
        self._other_notes = list(self.notes)
        sample = (
            np.linspace(0, self.count - 1, min(self.count, SAMPLED_EPISODES)).round().astype(int).tolist()
        )
        self._set_fields({index: self._look_at(index) for index in sample})

    def length(self, index: int) -> int:
        if index not in self._lengths:
            length, headers = self._look_at(index)
            if self._signature(length, headers) not in self._signatures:
                seen = {other: self._look_at(other) for other in range(self.count)}
                self.close()
                revised = copy.copy(self)  # so that a refusal leaves the sound episodes readable
                revised._set_fields(seen)
                vars(self).update(vars(revised))
            else:
                self._accept({index: length})
        return self._lengths[index]

    def _signature(self, length: int, headers: Mapping[str, Header]) -> frozenset[tuple[Any, ...]]:
        """A summary of an episode's headers, which is equal for episodes that give the same fields."""
        form = set()
        for key, (shape, dtype) in headers.items():
            if key in self.extra_rows and shape:
                shape = (shape[0] - length, *(() if key in self.encoded else shape[1:]))
            form.add((key, shape if key in self.extra_rows or key in self._constants else (), dtype))
        return frozenset(form)

    def _set_fields(self, seen: Mapping[int, tuple[int, dict[str, Header]]]) -> None:
        self.notes = list(self._other_notes)
        self.extra_rows, self.encoded, self._constants = {}, {}, []
        lengths, specs = {index: length for index, (length, _) in seen.items()}, {}
        for key in dict.fromkeys(key for _, headers in seen.values() for key in headers):
            try:
                headers = {index: headers[key] for index, (_, headers) in seen.items() if key in headers}
                if spec := self._classify(key, headers, lengths):
                    specs[key] = spec
            except _Unfit as unfit:
                index, reason = unfit.args
                reason = f"{self._episode_name(index)} {reason}"
                if self._is_core(key) and self.wanted({key: self.usual_name(key)}, None):
                    raise InputError(f"{self.file(index)}: {key!r} cannot be read: {reason}") from None
                self.skip(key, reason)
        with blame(self.file(0)):
            self.name_fields(specs)
        self._signatures = {self._signature(*episode) for episode in seen.values()}
        self._accept(lengths)

    def _accept(self, lengths: dict[int, int]) -> None:
        if len(self._lengths) + sum(index not in self._lengths for index in lengths) == self.count:
            with blame(self.file(0)):
                self.check_total(sum((self._lengths | lengths).values()))
        self._lengths |= lengths

    def _look_at(self, index: int) -> tuple[int, dict[str, Header]]:
        with blame(self.file(index)):
            headers = self._headers(index)
            counted = next((key for top in self.core for key in headers if within(key, top)), None)
            length = (*headers[counted][0], 0)[0] if counted else 0
            if not limit(length, MAX_EPISODE_STEPS, "the length of an episode"):
                raise Damaged(f"{self._episode_name(index)} has no steps in {counted or self.core[0]!r}")
            if self.length_attribute:
                claimed = self.group(index).attrs.get(self.length_attribute, length)
                if claimed != length:
                    name = self._episode_name(index)
                    raise Damaged(f"{name} has {length} steps, but {self.length_attribute} is {claimed}")
        return length, headers

    def _is_core(self, key: str) -> bool:
        return any(within(key, top) for top in self.core)

    def _headers(self, index: int) -> dict[str, Header]:
        datasets = self.files.datasets(self.group(index))
        return {key: (node.shape or (), node.dtype) for key, node in datasets if key not in self.ignored}

    def _classify(
        self, key: str, headers: Mapping[int, Header], lengths: Mapping[int, int]
    ) -> ArraySpec | None:
        """The spec of a key with a row per step. None if it is empty, or is a small per-episode constant."""
        if len(headers) < len(lengths):
            raise _Unfit(next(index for index in lengths if index not in headers), "lacks it")
        shapes, dtypes = {shape for shape, _ in headers.values()}, {dtype for _, dtype in headers.values()}
        if all(0 in shape for shape in shapes):
            self.skip(key, "it is empty")
            return None
        shape, dtype = headers[0]
        text = all(map(self.h5py.check_string_dtype, dtypes))
        readable = text or all(other.kind in "biuf" for other in dtypes)
        constant = readable and len(shapes) == 1 and math.prod(shape) <= MAX_CONSTANT_ITEMS
        extra = shape[0] - lengths[0] if shape else -1
        for index, (other, _) in headers.items():
            if extra not in self.allowed_extra_rows(key) or other[:1] != (lengths[index] + extra,):
                if self._is_core(key) or not constant:
                    raise _Unfit(index, f"has {lengths[index]} steps but holds it in shape {other}")
                self._constants.append(key)
                self.native.arrays[key] = dtype
                return None
        self.extra_rows[key] = extra
        with blame(self.file(0)):
            if spec := self.encoded_spec(key, shape, dtype):
                self.encoded[key] = spec
                return spec
        for index, (other, _) in headers.items():
            if other[1:] != shape[1:]:
                raise _Unfit(index, f"has steps of shape {other[1:]}, not {shape[1:]}")
        if not readable:
            raise _Unfit(0, f"holds it as {dtype}, which is neither numbers nor text")
        return stored_spec(shape[1:], TEXT if text else np.result_type(*dtypes))

    def _episode_name(self, index: int) -> str:
        return self.places[index][1] or self.file(index).name

    def _node(self, index: int, key: str) -> Any:
        return self.files.checked(self.h5py.h5d.open(self.group(index).id, key.encode()), key)

    def dataset(self, index: int, key: str) -> Any:
        return self.files.wrap(self._node(index, key))

    def first_row(self, key: str) -> bytes:
        return bytes(self.dataset(0, key)[0])

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        if key.endswith(NEXT):
            return self.fetch(index, key.removesuffix(NEXT), start + 1, stop + 1)
        node, spec = self._node(index, key), self.stored[key]
        whole = stop - start == self._lengths[index]
        if whole and key not in self.encoded and spec.dtype != TEXT and node.dtype == spec.dtype:
            values = np.empty(node.shape, spec.dtype)
            node.read(self.h5py.h5s.ALL, self.h5py.h5s.ALL, values)
            return values[start:stop]
        values = self.files.wrap(node)[start:stop]
        if key in self.encoded:
            return images.decode_all(map(bytes, values), len(values), self.encoded[key])
        return text_array(values) if values.dtype.kind in "OS" else values

    def constants(self, index: int) -> dict[str, Any]:
        """Small datasets without a row per step, such as a camera's calibration."""
        self.length(index)
        return {key: self.dataset(index, key)[()] for key in self._constants}
