"""RLDS: one tf.train.Example per episode, in the TFRecord shards of a TensorFlow Datasets folder."""

import re
from pathlib import Path

from parl_agents.data.formats.reading import Reader, ReadOptions
from parl_agents.data.formats.rlds.reader import RldsReader
from parl_agents.data.formats.rlds.writer import write as write
from parl_agents.data.formats.url import Location

NEEDS = {"google_crc32c": "rlds"}


def _version_folder(path: Location) -> Location | None:
    """`path` itself, or the newest of the versions in it, such as 1.0.0."""
    if (path / "dataset_info.json").exists():
        return path
    inner = () if isinstance(path, Path) and not path.is_dir() else path.iterdir()
    versions = [folder for folder in inner if re.fullmatch(r"\d+\.\d+\.\d+", folder.name)]
    versions.sort(key=lambda folder: list(map(int, folder.name.split("."))), reverse=True)
    return next((folder for folder in versions if (folder / "dataset_info.json").exists()), None)


def matches(path: Location) -> bool:
    return _version_folder(path) is not None


def read(path: Location, options: ReadOptions) -> Reader:
    return RldsReader(_version_folder(path) or path, options)
