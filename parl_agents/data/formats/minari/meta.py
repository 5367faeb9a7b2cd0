"""Minari's metadata.json, and its names for the fields."""

import json
import re
from contextlib import closing
from pathlib import Path
from typing import Any

from parl_agents.data.formats import spaces
from parl_agents.data.formats.guards import Damaged, blame, read_json
from parl_agents.data.formats.hdf5.files import Files
from parl_agents.data.formats.reading import plain, renamed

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


def usual_name(key: str) -> str:
    return re.sub(r"/_index_(\d+)(?=/|$)", r"/\1", renamed(key, NAMES))


class Description:
    def __init__(self, folder: Path) -> None:
        self.folder, path = folder, folder / "metadata.json"
        with blame(path):
            old = {} if path.exists() else self._root_attributes()
            self._entries = entries = old if "total_episodes" in old else read_json(path)
            self.storage = entries.get("data_format", "hdf5")
            if self.storage not in ("hdf5", "arrow", "parquet"):
                raise Damaged(f"Minari's hdf5, arrow and parquet storages can be read, not {self.storage!r}")
            self.metadata = {key: value for key, value in entries.items() if key not in DERIVED}
            self.shapes: dict[str, tuple[int, ...]] = {}
            for space, group in SPACES.items():
                if space in entries:
                    self.metadata[space] = spaces.loads(entries[space])
                    self.shapes |= {
                        key: shape for _, key, shape in spaces.leaves(self.metadata[space], "", group)
                    }
            if entries.get("env_spec"):
                self.metadata["env_id"] = json.loads(entries["env_spec"])["id"]

    def _root_attributes(self) -> dict[str, Any]:
        """Before release 0.5, the HDF5 file's own attributes held all this."""
        with blame(self.folder / MAIN_FILE), closing(Files()) as files:
            return plain(files.attributes(files.open(self.folder / MAIN_FILE)))

    def compare(self, key: str, found: int) -> None:
        """Raise if a total in metadata.json differs from the one that was counted."""
        if self._entries.get(key, found) != found:
            raise Damaged(f"{key} is {self._entries[key]} in metadata.json, but {found} here")
