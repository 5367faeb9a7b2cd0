"""Overwriting a dataset's folder deletes it, so it may hold only files that `save` or a Recorder wrote."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from parl_agents.data.formats import aloha
from parl_agents.data.formats.guards import read_json
from parl_agents.data.formats.reading import MANIFEST
from parl_agents.errors import InputError
from parl_agents.files import is_scratch

_NUMBERED = r"chunk-\d+/file-\d+"
# Where a layout keeps our manifest, and the other files that we write with it.
_FILES_BY_MANIFEST = {
    f"data/{MANIFEST}.json": r"data/(main_data\.hdf5|metadata\.json)",
    f"{MANIFEST}.json": r"(dataset_info|features)\.json|\w+-train\.tfrecord-\d+-of-\d+",
    f"meta/{MANIFEST}.json": (
        rf"meta/(info\.json|stats\.json|tasks\.parquet)|(data|meta/episodes)/{_NUMBERED}\.parquet"
        rf"|videos/.+/{_NUMBERED}\.mp4|final_frames/.+/episode-\d+\.png"
    ),
}
_FILE_MANAGER_CACHES = (".DS_Store", "Thumbs.db")


def check_replaceable(folder: Path) -> None:
    if Path.cwd().is_relative_to(folder.resolve()):
        raise FileExistsError(
            f"a dataset takes the place of its whole folder, and {folder} holds the current one; name a new "
            "folder, such as demos"
        )
    is_ours = _ownership_test(folder)
    for name in _files_in(folder):
        if not is_ours(name):
            raise FileExistsError(
                f"{folder} holds {name}, which is not part of a dataset that parl-agents wrote, so the "
                "folder will not be replaced; choose another name, or move that file away"
            )


def _files_in(folder: Path) -> Iterator[str]:
    for root, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not is_scratch(name))
        links = [name for name in folders if Path(root, name).is_symlink()]
        for name in sorted(files + links):
            if name not in _FILE_MANAGER_CACHES:
                yield Path(root, name).relative_to(folder).as_posix()


def _ownership_test(folder: Path) -> Callable[[str], object]:
    for manifest, files in _FILES_BY_MANIFEST.items():
        if (folder / manifest).is_file():
            return re.compile(f"{re.escape(manifest)}|{files}").fullmatch
    with suppress(InputError, LookupError, TypeError):  # not a Zarr store of ours
        described = read_json(folder / ".zattrs")[MANIFEST]
        arrays = [f"data/{key}" for key in described["fields"]]
        arrays += [f"meta/{key}" for key in described["episode_columns"]]
        names = "|".join(map(re.escape, arrays))
        return re.compile(rf"\.zattrs|\.zmetadata|(.+/)?\.zgroup|({names})/(\.zarray|[\d.]+)").fullmatch
    return lambda name: aloha.is_our_episode(folder / name)
