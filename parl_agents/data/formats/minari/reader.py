"""Reading Minari's HDF5 storage. Observations, and usually infos, have one row more than there are steps."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats import images
from parl_agents.data.formats.guards import Damaged, blame, inside, stored_spec
from parl_agents.data.formats.hdf5.reader import Hdf5Reader
from parl_agents.data.formats.minari.meta import EPISODE_DERIVED, MAIN_FILE, Description, usual_name
from parl_agents.data.formats.reading import ReadOptions, numbered, read_manifest
from parl_agents.data.source import within
from parl_agents.data.specs import ArraySpec


class MinariReader(Hdf5Reader):
    core = ("actions", "observations", "rewards", "terminations", "truncations")
    length_attribute = "total_steps"

    def __init__(self, path: Path, described: Description, options: ReadOptions) -> None:
        super().__init__("minari", path, options)
        self._described, self._shapes, self.metadata = described, described.shapes, described.metadata
        self.manifest = read_manifest(described.folder)
        with blame(file := inside(described.folder, MAIN_FILE)):
            groups = numbered(self.files.open(file), r"episode_(\d+)")
            described.compare("total_episodes", len(groups))
            self.find_fields([(file, name) for name in groups])

    def check_total(self, steps: int) -> None:
        self._described.compare("total_steps", steps)

    def usual_name(self, key: str) -> str:
        return usual_name(key)

    def name_fields(self, stored: dict[str, ArraySpec]) -> None:
        for key, shape in self._shapes.items():
            if key not in stored and 0 not in shape and self.wanted({key: usual_name(key)}, None):
                raise Damaged(f"{key!r} is in the spaces of metadata.json, but not in the episodes")
        super().name_fields(stored)

    def allowed_extra_rows(self, key: str) -> Collection[int]:
        if within(key, "observations"):
            return (1,)
        return (0, 1) if within(key, "infos") else (0,)

    def encoded_spec(self, key: str, shape: tuple[int, ...], dtype: np.dtype) -> ArraySpec | None:
        # Go by what is stored: the jpeg_encoding entry is often absent, and then means true.
        if self.h5py.check_vlen_dtype(dtype) != np.uint8 and (len(shape) != 2 or dtype != np.uint8):
            return None
        if key in self._shapes:
            return stored_spec(self._shapes[key], np.uint8) if len(self._shapes[key]) > 1 else None
        row = b"" if within(key, "infos") else self.first_row(key)
        return images.probe(row) if row.startswith(b"\xff\xd8\xff") else None

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        return self.files.attributes(self.group(index), EPISODE_DERIVED) | self.constants(index)
