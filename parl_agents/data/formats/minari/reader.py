"""Reading Minari's HDF5 storage. Observations, and usually infos, have one row more than there are steps."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats import hdf5, images, spaces
from parl_agents.data.formats.reading import (
    NEXT,
    Damaged,
    blame,
    inside,
    numbered,
    plain,
    read_json,
    read_manifest,
    renamed,
    stored_spec,
)
from parl_agents.data.source import within
from parl_agents.data.specs import ArraySpec

MAIN_FILE = "main_data.hdf5"
NAMES = {
    "observations": "obs",
    "actions": "action",
    "rewards": "reward",
    "terminations": "terminated",
    "truncations": "truncated",
    "infos": "info",
}
SPACES = {"observation_space": "observations", "action_space": "actions"}
# What Minari works out from the data, for the dataset and for each episode.
DERIVED = ("total_episodes", "total_steps", "data_format", "jpeg_encoding", "dataset_size", "minari_version")
REWARD_SUMMARIES = ("sum", "mean", "std", "min", "max")
EPISODE_DERIVED = ("id", "total_steps", *(f"rewards_{summary}" for summary in REWARD_SUMMARIES))


class MinariReader(hdf5.Hdf5Reader):
    core = ("actions", "observations", "rewards", "terminations", "truncations")
    length_attribute = "total_steps"

    def __init__(self, path: Path, folder: Path) -> None:
        super().__init__("minari", path)
        self._described, self._manifest = self._read_metadata(folder), read_manifest(folder)
        with blame(file := inside(folder, MAIN_FILE)):
            groups = numbered(self.open(file), r"episode_(\d+)")
            self._compare("total_episodes", len(groups))
            self.survey([(file, name) for name in groups])

    def _compare(self, key: str, found: int) -> None:
        if self._described.get(key, found) != found:
            raise Damaged(f"{key} is {self._described[key]} in metadata.json, but {found} here")

    def check_total(self, steps: int) -> None:
        self._compare("total_steps", steps)

    def name_fields(self, stored: dict[str, ArraySpec]) -> None:
        for key, shape in self._shapes.items():
            if key not in stored and 0 not in shape:
                raise Damaged(f"{key!r} is in the spaces of metadata.json, but not in the episodes")
        names = {key: re.sub(r"/_index_(\d+)(?=/|$)", r"/\1", renamed(key, NAMES)) for key in stored}
        for key in [key for key in stored if self.extra_rows[key]]:
            stored[key + NEXT], names[key + NEXT] = stored[key], f"next_{names[key]}"
        self.declare(stored, names, self._manifest)

    def _read_metadata(self, folder: Path) -> dict[str, Any]:
        path = folder / "metadata.json"
        with blame(path):
            # Before release 0.5 the file's own attributes held all this.
            old = {} if path.exists() else self._root_attributes(folder)
            described = old if "total_episodes" in old else read_json(path)
            if described.get("data_format", "hdf5") != "hdf5":
                raise Damaged(f"only Minari's hdf5 storage can be read, not {described['data_format']!r}")
            self.metadata = {key: value for key, value in described.items() if key not in DERIVED}
            self._shapes: dict[str, tuple[int, ...]] = {}
            for space, group in SPACES.items():
                if space in described:
                    self.metadata[space] = spaces.loads(described[space])
                    self._shapes |= {
                        key: shape for _, key, shape in spaces.leaves(self.metadata[space], "", group)
                    }
            if described.get("env_spec"):
                self.metadata["env_id"] = json.loads(described["env_spec"])["id"]
        return described

    def _root_attributes(self, folder: Path) -> dict[str, Any]:
        with blame(folder / MAIN_FILE):
            return plain(self.attributes(self.open(folder / MAIN_FILE)))

    def allowed_extra_rows(self, key: str) -> Collection[int]:
        return (1,) if within(key, "observations") else (0, 1) if within(key, "infos") else (0,)

    def encoded_spec(self, key: str, shape: tuple[int, ...], dtype: np.dtype) -> ArraySpec | None:
        # Go by what is stored: the jpeg_encoding entry is often absent, and then means true.
        if self.h5py.check_vlen_dtype(dtype) != np.uint8 and (len(shape) != 2 or dtype != np.uint8):
            return None
        if key in self._shapes:
            return stored_spec(self._shapes[key], np.uint8) if len(self._shapes[key]) > 1 else None
        row = b"" if within(key, "infos") else self.first_row(key)
        return images.probe(row) if row.startswith(b"\xff\xd8\xff") else None

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        shift = key.endswith(NEXT)
        return super().fetch(index, key.removesuffix(NEXT), start + shift, stop + shift)

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        return self.attributes(self.group(index), EPISODE_DERIVED) | self.constants(index)
