"""The files of Stable-Baselines3, read without PyTorch: a model's zip, and VecNormalize's statistics."""

import base64
import io
import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete, Space

from parl_agents.errors import InputError
from parl_agents.files import StrPath, user_path
from parl_agents.storage.inert_pickle import as_array, loads
from parl_agents.storage.stock import MAX_BYTES

MARK = "policy.pth"
ALGORITHMS = {"common": "ppo", "dqn": "dqn", "sac": "sac", "td3": "td3"}  # ours, by the module of its policy
STORAGES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "LongStorage": "<i8"}


@dataclass
class Archive:
    settings: dict[str, Any]  # the model's attributes; those that were pickled are left unread
    policy_settings: dict[str, Any]
    observation: Space
    action: Space
    weights: dict[str, np.ndarray]

    @property
    def policy_module(self) -> str:
        return str(self.settings["policy_class"].get("__module__", ""))

    @property
    def algorithm(self) -> str | None:
        """Our algorithm that has such a policy, if there is one."""
        return ALGORITHMS.get(re.sub(r"^stable_baselines3\.(\w+)\.policies$", r"\1", self.policy_module))


@dataclass
class Statistics:
    mean: np.ndarray
    var: np.ndarray
    count: float
    clip: float


def located(path: StrPath) -> tuple[Path, str | None] | None:
    """Split `MODEL.zip+STATISTICS` into its two parts. None if the path names no Stable-Baselines3 model."""
    if is_sb3(file := user_path(path)):
        return file, None
    model, plus, statistics = str(path).partition(".zip+")
    return (file, statistics) if plus and is_sb3(file := user_path(f"{model}.zip")) else None


def is_sb3(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if file.read(4) != b"PK\3\4":  # `is_zipfile` searches the end, where any weights may look like a zip
            return False
    with _reading(path), zipfile.ZipFile(path) as archive:
        return MARK in archive.namelist()


def read_archive(path: Path) -> Archive:
    with _reading(path), zipfile.ZipFile(path) as archive:
        settings = json.loads(_member(archive, "data"))
        spaces = [_space(path, _value(settings[f"{kind}_space"])) for kind in ("observation", "action")]
        weights = _tensors(_member(archive, MARK))
        return Archive(settings, _value(settings["policy_kwargs"]), spaces[0], spaces[1], weights)


def read_statistics(path: Path) -> Statistics | None:
    """None if only the rewards were normalised."""
    if not is_statistics(path):
        raise InputError(f"{path} is not a file from VecNormalize.save; name that file after the +")
    with _reading(path):
        state = loads(path.read_bytes()).state
        if not state["norm_obs"]:
            return None
        mean, var, count = (as_array(state["obs_rms"].state[name]) for name in ("mean", "var", "count"))
        return Statistics(mean, var + state["epsilon"], float(count), float(state["clip_obs"]))


def is_statistics(path: Path) -> bool:
    with path.open("rb") as file:
        return b"VecNormalize" in file.read(200) and path.stat().st_size <= MAX_BYTES


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise InputError(
            f"{path} cannot be read as a file of Stable-Baselines3 ({error!r}); nothing in it was run. Save "
            "it again there"
        ) from error


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > MAX_BYTES:
        raise ValueError(f"its {name} is over 1 GiB")
    return archive.read(name)


def _value(stored: Any) -> Any:
    return loads(base64.b64decode(stored[":serialized:"])) if ":serialized:" in stored else stored


def _space(path: Path, space: Any) -> Space:
    match space.name:
        case "Box":
            low, high = as_array(space.state["low"]), as_array(space.state["high"])
            return Box(low, high, dtype=low.dtype.type)
        case "Discrete":
            return Discrete(int(as_array(space.state["n"])))
        case "MultiDiscrete":
            return MultiDiscrete(as_array(space.state["nvec"]))
        case "MultiBinary":
            return MultiBinary(as_array(space.state["n"]).tolist())
    raise InputError(f"{path} is a Stable-Baselines3 model for a {space.name} space; only MlpPolicy is read")


def _tensors(data: bytes) -> dict[str, np.ndarray]:
    """A `torch.save` of a state dict is a zip of one pickle, and a file of raw values for each storage."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        (index,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))

        def storage(key: tuple[Any, ...]) -> np.ndarray:
            values = _member(archive, f"{index.removesuffix('.pkl')}/{key[2]}")
            return np.frombuffer(values, STORAGES[key[1].name])

        tensors = {}
        for name, tensor in loads(_member(archive, index), storage).items():
            values, offset, shape, strides = tensor.arguments[:4]
            if np.prod(shape, dtype=float) > len(values):
                raise ValueError(f"{name} is larger than its storage")
            places = sum(map(np.multiply, np.indices(shape, sparse=True), strides), offset)
            tensors[name] = values[places].astype(np.float32)
    return tensors
