"""Detecting a dataset's format, and describing what a path holds if it is in none."""

import os
import re
import tempfile
import weakref
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from parl_agents.data.episodes import Episodes
from parl_agents.data.formats.guards import blame, check_split, first_bytes, refuse_pointer
from parl_agents.data.formats.layouts import layout
from parl_agents.data.formats.reading import ReadOptions
from parl_agents.data.formats.selection import listed
from parl_agents.data.formats.url import Location, Url, is_url
from parl_agents.data.views import Joined
from parl_agents.errors import InputError
from parl_agents.files import PARTIAL, StrPath, user_path

# In the order tried: first those that go by file names, and last the one that takes any other HDF5 file.
STREAMED = ("lerobot", "zarr", "rlds")
LAYOUTS = (*STREAMED, "minari", "npz", "csv", "robomimic", "maniskill", "aloha", "d4rl")
TABLES = (".h5", ".hdf5", ".npz", ".csv", ".tsv")
PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".pdparams", ".joblib")


def open_several(paths: Sequence[StrPath], options: ReadOptions) -> Episodes:
    parts = []
    for path in paths:
        parts.append(_open(Url(str(path)) if is_url(path) else _on_disk(path), options))
        if len(paths) > 1:
            parts[-1].close()  # there may be more than a process can keep open
    return parts[0] if len(parts) == 1 else Episodes(Joined(parts))


def _open(path: Location, options: ReadOptions) -> Episodes:
    with blame(path):
        if (found := detect(path)) is None:
            return _open_copy(path, options) if isinstance(path, Url) else _open_files(path, options)
        reader = found.read(path, options)
        if options.episode_length and reader.format not in ("d4rl", "npz", "csv"):
            reader.notes.append("--episode-length is not used: this layout marks its own episodes.")
        if options.split is None:
            return Episodes(reader)
        check_split(options.split, reader.splits)
        return Episodes(reader).select(reader.members(options.split))


def _open_files(folder: Path, options: ReadOptions) -> Episodes:
    """Open a folder of flat tables. If all have names such as episode_3.csv, each is one episode."""
    files = [file for file in folder.glob("[!.]*") if file.suffix.lower() in TABLES]
    if len({file.suffix for file in files}) != 1:
        raise _unrecognised(folder)
    if options.episode_length is None and all(re.fullmatch(r"episode.?\d+", file.stem) for file in files):
        options = replace(options, episode_length="all")
    files.sort(key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.name))
    return open_several(files, options)


def _open_copy(url: Url, options: ReadOptions) -> Episodes:
    """Download a dataset whose format cannot be streamed, and open the copy."""
    scratch = tempfile.TemporaryDirectory()
    copy = Path(scratch.name, url.name)
    if url.is_file():
        url.download(copy)
        if url.suffix in (".h5", ".hdf5") and (beside := url.with_suffix(".json")).exists():
            beside.download(copy.with_suffix(".json"))  # ManiSkill's
    elif (url / "data/metadata.json").exists() or any(
        file.suffix.lower() in TABLES for file in url.iterdir()
    ):
        url.download(copy)
    else:
        raise InputError(
            f"{url} is not a dataset in a known layout: it is no file, and there is no meta/info.json, "
            ".zgroup, zarr.json, dataset_info.json or listed table under it. Check the address and the login"
        )
    episodes = _open(copy, options)
    weakref.finalize(episodes.source, scratch.cleanup)
    return episodes


def detect(path: Location) -> ModuleType | None:
    formats = STREAMED if isinstance(path, Url) else LAYOUTS
    return next((module for module in map(layout, formats) if module.matches(path)), None)


def _on_disk(given: StrPath) -> Path:
    path = Path(os.path.abspath(user_path(given)))
    if not path.exists():
        raise FileNotFoundError(f"there is no dataset at {path}")
    if any(part.startswith(PARTIAL) for part in path.parts):
        raise InputError(f"{path} was left by an interrupted write; delete it and write the dataset again")
    refuse_pointer(path)
    return path


def _unrecognised(path: Path) -> InputError:
    advice = (
        "Name an HDF5, npz, CSV or zip file, a folder of one such kind, or the folder holding "
        "data/, meta/ or dataset_info.json"
    )
    if path.is_dir():
        found = f"it holds {listed(sorted(os.listdir(path)), 12)}"
    elif path.suffix in PICKLES or first_bytes(path, 1) == b"\x80":
        found = "it is a pickle, and unpickling can run code"
        advice = "If you trust it, load it yourself and give its episodes to save()"
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            found, advice = f"it is a zip of {listed(archive.namelist(), 12)}", "If it holds one, unpack it"
    else:
        found = f"it begins with {first_bytes(path, 24)!r}" if path.stat().st_size else "it is empty"
    return InputError(f"{path} is not a dataset in a known layout ({', '.join(LAYOUTS)}): {found}. {advice}")
