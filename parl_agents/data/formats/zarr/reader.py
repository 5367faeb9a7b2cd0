"""Reading Diffusion Policy's replay buffer: data/NAME over all steps, cut at meta/episode_ends."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from parl_agents.data.formats.guards import MAX_EPISODES, MAX_METADATA_BYTES, Damaged, blame, limit
from parl_agents.data.formats.reading import MANIFEST, Reader, ReadOptions, plain
from parl_agents.data.formats.url import Location
from parl_agents.data.formats.zarr.arrays import Array, ArrayV2, ArrayV3
from parl_agents.data.formats.zarr.store import Store
from parl_agents.data.specs import step_bytes

NOT_OBSERVED = {"action", "reward", "done", "terminated", "truncated", "task", "timestamp", "next_obs"}


def _name(key: str, keys: list[str]) -> str:
    group = key.partition("/")[0]
    observed = [other for other in keys if other.partition("/")[0] not in NOT_OBSERVED]
    return key if group in NOT_OBSERVED or key.startswith("obs/") or observed == ["obs"] else f"obs/{key}"


class ZarrReader(Reader):
    def __init__(self, path: Location, options: ReadOptions) -> None:
        super().__init__("zarr", path, options)
        self._store = store = Store(path)
        self.metadata = store.attributes()
        manifest = self.metadata.pop(MANIFEST, None)
        self.native.attributes = {"": list(self.metadata)}
        # A Recorder writes episode_ends last, so one that was stopped may have stored rows past its end.
        self._has_grown = bool(manifest and manifest.get("appended"))
        headers = store.headers(manifest)
        keys = [name.removeprefix("data/") for name in headers if name.startswith("data/")]
        names = {key: _name(key, keys) for key in keys}
        unwanted = {f"data/{key}" for key in names.keys() - self.wanted(names, manifest)}
        arrays = {
            name: self._open(name, header, options.fill_missing_chunks)
            for name, header in headers.items()
            if name not in unwanted
        }
        ends = arrays.pop("meta/episode_ends", None)
        if ends is None or len(ends.shape) != 1 or ends.dtype.kind not in "iu":
            raise Damaged("it has no list of integers at meta/episode_ends, so it is no replay buffer")
        limit(ends.shape[0], MAX_EPISODES, "the number of episodes")
        ends.check_complete()
        self._starts = [0, *ends.rows(0, ends.shape[0]).tolist()]
        with blame(path / ends.name):
            self.set_lengths(np.diff(self._starts).tolist())

        self._data: dict[str, Array] = {}
        self._per_episode: dict[str, Array] = {}
        for name, array in arrays.items():
            group, _, key = name.partition("/")
            with blame(path / name):
                self._classify(group, key, array)
        self.declare({key: array.spec for key, array in self._data.items()}, names, manifest)

    def _open(self, name: str, header: str, fill_missing: bool) -> Array:
        with blame(self.path / name / header):
            return (ArrayV2 if header == ".zarray" else ArrayV3)(self._store, name, fill_missing)

    def _classify(self, group: str, key: str, array: Array) -> None:
        """Keep an array as a field, as episode metadata or as dataset metadata, or else skip it."""
        if group not in ("data", "meta"):
            self.skip(array.name, "it is outside data/ and meta/")
        elif group == "data":
            steps = (self._starts[-1],)
            if array.shape[:1] < steps or (array.shape[:1] > steps and not self._has_grown):
                raise Damaged(f"its shape is {array.shape}, but meta/episode_ends ends at {self._starts[-1]}")
            array.check_complete()
            self._data[key] = array
        elif not array.shape:
            self.metadata[key] = plain(array.scalar())
        else:
            limit(array.shape[0] * step_bytes(array.spec), MAX_METADATA_BYTES, "the size in bytes")
            array.check_complete()
            if array.shape[0] == self.count or self._has_grown:
                self._per_episode[key] = array
            else:
                self.metadata[key] = plain(array.rows(0, array.shape[0]))

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        return self._data[key].rows(self._starts[index] + start, self._starts[index] + stop)

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        covering = {key: array for key, array in self._per_episode.items() if index < array.shape[0]}
        return {key: array.rows(index, index + 1)[0] for key, array in covering.items()}

    def close(self) -> None:
        self._store.close()
