"""Reading Diffusion Policy's replay buffer: data/NAME over all steps, cut at meta/episode_ends."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats.reading import (
    MANIFEST,
    MAX_EPISODES,
    MAX_METADATA_BYTES,
    Damaged,
    Reader,
    ReadOptions,
    blame,
    limit,
    plain,
)
from parl_agents.data.formats.zarr.arrays import Array, ArrayV2, ArrayV3, Store
from parl_agents.data.specs import step_bytes

NOT_OBSERVED = {"action", "reward", "done", "terminated", "truncated", "task", "timestamp", "next_obs"}


class ZarrReader(Reader):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__("zarr", path)
        self._store = store = Store(path)
        arrays = self._open_arrays(options.fill_missing_chunks)
        ends = arrays.pop("meta/episode_ends", None)
        if ends is None or len(ends.shape) != 1 or ends.dtype.kind not in "iu":
            raise Damaged("it has no list of integers at meta/episode_ends, so it is no replay buffer")
        limit(ends.shape[0], MAX_EPISODES, "the number of episodes")
        ends.check_complete()
        self._starts = [0, *ends.rows(0, ends.shape[0]).tolist()]
        with blame(path / ends.name):
            self.set_lengths(np.diff(self._starts).tolist())

        v3 = "zarr.json" in store.keys
        attributes = store.json("zarr.json").get("attributes", {}) if v3 else {}
        attributes = store.json(".zattrs") if ".zattrs" in store.keys else attributes
        manifest = attributes.pop(MANIFEST, None)
        self.metadata = attributes
        self._data: dict[str, Array] = {}
        self._per_episode: dict[str, Array] = {}
        for name, array in arrays.items():
            group, _, key = name.partition("/")
            with blame(path / name):
                self._sort(group, key, array)
        names = {key: self._name(key) for key in self._data}
        self.declare({key: array.spec for key, array in self._data.items()}, names, manifest)

    def _open_arrays(self, fill_missing: bool) -> dict[str, Array]:
        arrays: dict[str, Array] = {}
        for key in sorted(key for key in self._store.keys if key.endswith(("/.zarray", "/zarr.json"))):
            name = key.rpartition("/")[0]
            with blame(self.path / key):
                if key.endswith(".zarray"):
                    arrays[name] = ArrayV2(self._store, name, fill_missing)
                elif self._store.json(key)["node_type"] == "array":
                    arrays[name] = ArrayV3(self._store, name, fill_missing)
        # Chunks without a header are an array that would otherwise vanish unnoticed.
        for folder in {key.rpartition("/")[0] for key in self._store.keys if key[-1:].isdigit()} - set(
            arrays
        ):
            if folder.startswith("data/") and not any(folder.startswith(f"{name}/") for name in arrays):
                raise Damaged(f"{folder} has chunks, but its .zarray or zarr.json is missing")
        return arrays

    def _sort(self, group: str, key: str, array: Array) -> None:
        """File an array under steps, episodes or the dataset as a whole."""
        if group not in ("data", "meta"):
            self.skip(array.name, "it is outside data/ and meta/")
        elif group == "data":
            if array.shape[:1] != (self._starts[-1],):
                raise Damaged(f"its shape is {array.shape}, but meta/episode_ends ends at {self._starts[-1]}")
            array.check_complete()
            self._data[key] = array
        elif not array.shape:
            self.metadata[key] = plain(array.scalar())
        else:
            limit(array.shape[0] * step_bytes(array.spec), MAX_METADATA_BYTES, "the size in bytes")
            array.check_complete()
            if array.shape[0] == self.count:
                self._per_episode[key] = array
            else:
                self.metadata[key] = plain(array.rows(0, array.shape[0]))

    def _name(self, key: str) -> str:
        group = key.partition("/")[0]
        observed = [other for other in self._data if other.partition("/")[0] not in NOT_OBSERVED]
        return key if group in NOT_OBSERVED or key.startswith("obs/") or observed == ["obs"] else f"obs/{key}"

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        return self._data[key].rows(self._starts[index] + start, self._starts[index] + stop)

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        return {key: array.rows(index, index + 1)[0] for key, array in self._per_episode.items()}

    def close(self) -> None:
        self._store.close()
