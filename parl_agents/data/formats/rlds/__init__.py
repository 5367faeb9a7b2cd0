"""RLDS: one tf.train.Example per episode, in the TFRecord shards of a TensorFlow Datasets folder."""

import re
from pathlib import Path

from parl_agents.data.formats.reading import Reader, ReadOptions
from parl_agents.data.formats.rlds.reader import RldsReader
from parl_agents.data.formats.rlds.writer import write

__all__ = ["NEEDS", "matches", "read", "write"]

NEEDS = {"google_crc32c": "rlds"}


def _version_folder(path: Path) -> Path | None:
    """`path` itself, or the newest of the versions in it, such as 1.0.0."""
    versions = [folder for folder in path.glob("*.*.*") if re.fullmatch(r"\d+\.\d+\.\d+", folder.name)]
    versions.sort(key=lambda folder: list(map(int, folder.name.split("."))), reverse=True)
    return next((folder for folder in [path, *versions] if (folder / "dataset_info.json").exists()), None)


def matches(path: Path) -> bool:
    return _version_folder(path) is not None


def read(path: Path, options: ReadOptions) -> Reader:
    return RldsReader(_version_folder(path) or path, options)
