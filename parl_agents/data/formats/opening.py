"""Telling which layout a path holds, or else saying what it holds."""

import os
import zipfile
from pathlib import Path
from types import ModuleType

from parl_agents.data.episodes import Episodes
from parl_agents.data.formats.guards import blame, check_split, first_bytes, refuse_pointer
from parl_agents.data.formats.layouts import layout
from parl_agents.data.formats.reading import ReadOptions
from parl_agents.data.formats.selection import listed
from parl_agents.data.formats.url import Location, Url, is_url
from parl_agents.errors import InputError
from parl_agents.files import PARTIAL, StrPath, user_path

# In the order tried: first those that go by file names, and last the one that takes any other HDF5 file.
STREAMED = ("lerobot", "zarr", "rlds")
LAYOUTS = (*STREAMED, "minari", "npz", "csv", "robomimic", "maniskill", "aloha", "d4rl")
PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".pdparams", ".joblib")


def open_dataset(given: StrPath, options: ReadOptions) -> Episodes:
    path = Url(str(given)) if is_url(given) else _on_disk(given)
    with blame(path):
        if (found := detect(path)) is None:
            raise _unrecognised(path)
        reader = found.read(path, options)
        if options.episode_length and reader.format not in ("d4rl", "npz", "csv"):
            reader.notes.append("--episode-length is not used: this layout marks its own episodes.")
        if options.split is None:
            return Episodes(reader)
        check_split(options.split, reader.splits)
        return Episodes(reader).select(reader.members(options.split))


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


def _unrecognised(path: Location) -> InputError:
    if isinstance(path, Url):
        return InputError(
            f"{path} is not a dataset in a known layout that streams ({', '.join(STREAMED)}): there is no "
            "meta/info.json, .zgroup, zarr.json or dataset_info.json under it, or it needs a login. "
            "Check the address; download a file of another layout first"
        )
    advice = (
        "Name an HDF5, npz, CSV or zip file, several at once if each holds a part, or the folder holding "
        "episode_N.hdf5, data/, meta/ or dataset_info.json"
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
