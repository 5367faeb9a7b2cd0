"""ALOHA and ACT: a folder with one file episode_N.hdf5 for each episode; cameras are raw or JPEG."""

import itertools
import json
import os
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats import images
from parl_agents.data.formats.flat.naming import usual_fields
from parl_agents.data.formats.guards import blame
from parl_agents.data.formats.hdf5 import NEEDS as NEEDS
from parl_agents.data.formats.hdf5.files import Files, is_hdf5, manifest_in, members
from parl_agents.data.formats.hdf5.output import Output
from parl_agents.data.formats.hdf5.reader import Hdf5Reader
from parl_agents.data.formats.reading import MANIFEST, Reader, ReadOptions, numbered, plain, renamed
from parl_agents.data.formats.selection import listed
from parl_agents.data.formats.writing import Plan, stored_key
from parl_agents.data.source import FLAGS
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError

KEYS = {"obs": "observations", "next_obs": "next_observations"}
NAMES = {key: name for name, key in KEYS.items()}
FILE = r"episode_?(\d+)\.(?:hdf5|h5)"


def matches(path: Path) -> bool:
    if path.is_dir():
        files = [path / name for name in numbered(os.listdir(path), FILE)]
        with blame(files[0] if files else path):
            return bool(files) and matches(files[0])
    names = members(path) if is_hdf5(path) else []
    if re.fullmatch(FILE, path.name) or (names and _is_ours(path)):
        return bool({"action", "observations"} & set(names))
    # A file with another name must have ALOHA's keys, and none that could mark several episodes.
    observed = members(path, "observations") if names else []
    is_flat = False
    if "qpos" not in observed:
        is_flat = bool({*FLAGS, "episode", "episode_starts"} & usual_fields(names, False)[0].keys())
    return bool(observed) and "actions" not in names and not is_flat


def is_our_episode(path: Path) -> bool:
    with suppress(OSError):  # it is no HDF5 file
        return bool(re.fullmatch(FILE, path.name)) and _is_ours(path)
    return False


def _is_ours(path: Path) -> bool:
    with closing(Files()) as files:
        return "episodes" in (manifest_in(files.open(path).attrs) or {})


def read(path: Path, options: ReadOptions) -> Reader:
    return AlohaReader(path, options)


class AlohaReader(Hdf5Reader):
    core = ("action", "observations")
    ignored = ("compress_len",)  # a JPEG marks its own end

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__("aloha", path, options)
        files = [path / name for name in numbered(os.listdir(path), FILE)] if path.is_dir() else [path]
        for other in sorted({*path.glob("*.hdf5"), *path.glob("*.h5")} - set(files)):
            self.skip(other.name, "it is not named episode_N.hdf5")
        if gaps := _gaps([file.name for file in files]):
            self.notes.append(f"The numbering of the episodes skips {listed(gaps, 10)}; is a file missing?")
        with blame(files[0]):
            attributes = self.files.open(files[0]).attrs
            self._compressed, self.manifest = attributes.get("compress"), manifest_in(attributes)
            self.metadata = {key: plain(attributes[key]) for key in ("sim", "fps") if key in attributes}
        self.find_fields([(file, "") for file in files])
        if self.manifest and path.is_dir() and (written := self.manifest["episodes"]) > self.count:
            absent = next(file for n in range(written) if (file := path / f"episode_{n}.hdf5") not in files)
            raise InputError(
                f"{absent} is missing: {written} episodes were written. Copy it again, or, to leave "
                "episodes out, save load(path).select(indices) from the whole set"
            )

    def usual_name(self, key: str) -> str:
        return renamed(key, NAMES)

    def encoded_spec(self, key: str, shape: tuple[int, ...], dtype: np.dtype) -> ArraySpec | None:
        rows_of_bytes = (len(shape) == 2 and dtype == np.uint8) or (len(shape) == 1 and dtype.kind in "OS")
        if self.manifest or not rows_of_bytes:
            return None
        row = self.first_row(key)
        declared = self._compressed and key.startswith("observations/images/")
        return images.probe(row) if declared or row.startswith((b"\xff\xd8\xff", b"\x89PNG")) else None

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        values = super().fetch(index, key, start, stop)
        if key in self.encoded and values.shape[-1] == 3:
            for frame in values:  # ALOHA's recorder passes RGB to OpenCV, which encodes it as BGR
                frame[..., [0, 2]] = frame[..., [2, 0]]
        return values

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        name = {} if self.manifest else {"name": self.file(index).stem}
        return name | self.files.attributes(self.group(index), ["sim", "compress"]) | self.constants(index)


def _numbers(names: list[str]) -> list[int]:
    return [int(match[1]) for name in names if (match := re.fullmatch(FILE, name))]


def _gaps(names: list[str]) -> list[str]:
    runs = [(low + 1, high - 1) for low, high in itertools.pairwise(_numbers(names)) if high > low + 1]
    return [str(first) if first == last else f"{first} to {last}" for first, last in runs]


def plan_columns(plan: Plan) -> None:
    plan.fill_joined_action("action")
    for name, spec in plan.fields.items():
        group, _, member = name.partition("/")
        if group in KEYS and images.is_camera(spec) and not member.startswith("images/"):
            key = f"{KEYS[group]}/images/{member.replace('/', '_') or 'image'}"
        elif group in KEYS and member in ("", "state") and f"{group}/qpos" not in plan.fields:
            key = f"{KEYS[group]}/qpos"
        elif group == "action" and member:
            key = f"action_dict/{member}"
        else:
            key = stored_key(name, KEYS, ["compress_len"])
        plan.keep(plan.native.keys.get(name, key), name)


def write(plan: Plan, path: Path) -> None:
    plan_columns(plan)
    path.mkdir()
    for index in plan.indices():
        _write_file(plan, index, path / f"{index}.unfinished")
    for index in range(len(plan.lengths)):
        (path / f"{index}.unfinished").rename(path / f"episode_{index}.hdf5")


def _write_file(plan: Plan, index: int, path: Path) -> None:
    # A recording stores no count, so that the user may delete the file of a bad episode.
    manifest = plan.manifest(episodes=0 if plan.grows else len(plan.lengths))
    with Output(path) as output:
        output.write_episode(plan, index, output.file, ["sim", "compress"])
        # ACT shifts the actions by one step when `sim` is false, so it is true unless the source says so.
        output.file.attrs.update(
            {"sim": bool(plan.metadata.get("sim", True)), "compress": False, MANIFEST: json.dumps(manifest)}
        )


class Appender:
    def __init__(self, stored: Reader) -> None:
        self._number = max(_numbers(os.listdir(stored.path)))

    def stage(self, plan: Plan, folder: Path) -> list[tuple[Path, str]]:
        plan_columns(plan)
        _write_file(plan, 0, folder / "unfinished")
        self._number += 1
        return [(folder / "unfinished", f"episode_{self._number}.hdf5")]
