"""Flat HDF5, as in D4RL and d3rlpy: a dataset for each column, over all steps."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats.flat.reader import FlatReader
from parl_agents.data.formats.flat.table import Table
from parl_agents.data.formats.flat.writer import constants, plan_columns
from parl_agents.data.formats.hdf5 import NEEDS as NEEDS
from parl_agents.data.formats.hdf5.files import Files, is_hdf5, manifest_in
from parl_agents.data.formats.hdf5.output import Output
from parl_agents.data.formats.reading import MANIFEST, Reader, ReadOptions, text_array
from parl_agents.data.formats.writing import Plan
from parl_agents.data.source import TEXT, spec_of

matches = is_hdf5  # tried last; the reader refuses an unknown file with a list of its contents


def read(path: Path, options: ReadOptions) -> Reader:
    return FlatReader("d4rl", path, Hdf5Table(path), options)


class Hdf5Table(Table):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self._files = path, Files()
        self._datasets: dict[str, Any] = {}
        root = self._files.open(path)
        self.attributes, self.manifest = self._files.attributes(root), manifest_in(root.attrs)
        for key, node in self._files.datasets(root):
            is_text = self._files.h5py.check_string_dtype(node.dtype)
            if node.shape is None or not (is_text or node.dtype.kind in "biuf"):
                self.unread[key] = "it holds neither numbers nor text"
            else:
                self.headers[key] = node.shape, TEXT if is_text else node.dtype

    def _dataset(self, key: str) -> Any:
        if key not in self._datasets:
            self._datasets[key] = self._files.open(self._path, key)
        return self._datasets[key]

    def rows(self, key: str, start: int, stop: int) -> np.ndarray:
        shape, dtype = self.headers[key]
        values = self._dataset(key)[start:stop] if shape else self._dataset(key)[()]
        return text_array(values) if dtype == TEXT else np.asarray(values)

    def stored_dtype(self, key: str) -> np.dtype:
        return self._dataset(key).dtype

    def close(self) -> None:
        self._datasets.clear()
        self._files.close()


def write(plan: Plan, path: Path) -> None:
    by_episode = plan_columns(plan)
    steps = sum(plan.lengths)
    row = 0
    with Output(path) as output:
        # The columns move into place last, so that an unfinished file cannot be read as a dataset.
        group = output.file.create_group("unfinished")
        datasets = {
            key: output.create(group, key, column.spec, steps) for key, column in plan.columns.items()
        }
        for index in plan.indices():
            for key, column in plan.columns.items():
                output.fill(datasets[key], plan.blocks(index, column), row)
            row += plan.lengths[index]
        for key, values in by_episode.items():
            output.fill(
                output.create(group, key, spec_of(values.shape[1:], values.dtype), len(values)), [values]
            )
        group.update(beside := constants(plan))
        output.file.move("unfinished", MANIFEST)  # a name that no column has
        for key in list(group):
            output.file.move(f"{MANIFEST}/{key}", key)
        del output.file[MANIFEST]
        output.set_attributes(output.file, plan.native_attributes(""))
        output.file.attrs[MANIFEST] = json.dumps(plan.manifest(constants=list(beside)))
