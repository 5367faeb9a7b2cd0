"""A checkpoint is one safetensors file: the arrays of a nested state, and the rest of it as JSON."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from parl_agents.errors import InputError
from parl_agents.files import StrPath, atomic
from parl_agents.runtime.stock import is_pickle, read_stock_weights

FORMAT = "parl-agents"
FORMAT_VERSION = 1
State = dict[str, Any]


def write(path: StrPath, state: State) -> None:
    arrays: dict[str, np.ndarray] = {}
    tree = json.dumps(_pack(state, "", arrays))
    with atomic(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode  # safetensors makes its files private, whatever the umask
        try:
            save_file(arrays, draft, {"format": FORMAT, "format_version": str(FORMAT_VERSION), "state": tree})
        except SafetensorError as error:
            raise OSError(f"could not write {path} ({error}); is the disk full?") from error
        os.chmod(draft, mode)


def read(path: StrPath, skip: Collection[str] = ()) -> State:
    """The state in a checkpoint, without the top-level entries in `skip`.

    A file from stock `parl.Agent.save` gives a state that holds only weights.
    """
    path = Path(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no checkpoint at {path}; check the path, or train one first")
    if is_pickle(path):
        return {"agent": {"model": read_stock_weights(path)}}
    try:
        with safe_open(path, "numpy") as file, reading(path):
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise InputError(f"{path} is a safetensors file, but not a parl-agents checkpoint")
            if metadata["format_version"] != str(FORMAT_VERSION):
                raise InputError(
                    f"{path} has format version {metadata['format_version']}, and this parl-agents reads "
                    f"version {FORMAT_VERSION}; upgrade parl-agents"
                )
            tree = json.loads(metadata["state"])
            return {key: _unpack(value, file) for key, value in tree.items() if key not in skip}
    except SafetensorError as error:
        raise InputError(f"{path} is cut short or is not a checkpoint ({error}); use another copy") from error


@contextmanager
def reading(path: StrPath) -> Iterator[None]:
    """Report a state that lacks what its reader needs as a damaged file."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error}); use another copy") from error


def _pack(node: Any, key: str, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(node, np.ndarray):
        arrays[key] = np.asarray(node, order="C")
        return {"$array": key}
    prefix = f"{key}/" if key else ""
    if isinstance(node, dict):
        return {name: _pack(value, prefix + name, arrays) for name, value in node.items()}
    if isinstance(node, list | tuple):
        return [_pack(value, f"{prefix}{index}", arrays) for index, value in enumerate(node)]
    return node.item() if isinstance(node, np.generic) else node


def _unpack(node: Any, file: Any) -> Any:
    if isinstance(node, dict):
        if "$array" in node:
            return file.get_tensor(node["$array"])
        return {name: _unpack(value, file) for name, value in node.items()}
    return [_unpack(value, file) for value in node] if isinstance(node, list) else node
