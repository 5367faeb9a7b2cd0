"""A checkpoint is one safetensors file: a nested state's arrays, the rest as JSON, and a checksum."""

import json
import math
import os
import re
import zlib
from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from parl_agents.errors import InputError
from parl_agents.files import StrPath, atomic, user_path
from parl_agents.redaction import hide_secrets
from parl_agents.storage import fluid, foreign, migrations, paths, tree
from parl_agents.storage.stock import is_pickle, read_stock_weights
from parl_agents.stored_array import StoredArray
from parl_agents.types import State

FORMAT = "parl-agents"
FORMAT_VERSION = 3
BLANK = b"00000000"  # stands in for the checksum while that is computed
MAX_HEADER_BYTES = 100_000_000  # the limit of safetensors
BLOCK_BYTES = 1 << 20
REPLAY_ARRAY = re.compile(r"parts/experience/(buffer/steps/\w+|frames/(.+/)?bytes)")


class Damaged(InputError):
    """The file is not as it was written."""


def write(path: StrPath, state: State) -> None:
    with atomic(path) as draft:
        dump(state, draft)


def dump(state: State, path: Path) -> None:
    """Write straight to `path`. The caller makes that atomic.

    No checkpoint holds a secret, and only one that can be resumed holds absolute paths.
    """
    if "config" in state:
        config = hide_secrets(state["config"])
        state = state | {"config": config if "progress" in state else paths.hide_paths(config)}
    arrays: dict[str, np.ndarray] = {}
    metadata = {"format": FORMAT, "format_version": str(FORMAT_VERSION), "crc32": BLANK.decode()}
    metadata["state"] = json.dumps(tree.pack(state, "", arrays))
    path.touch()
    mode = path.stat().st_mode  # safetensors makes its files private, whatever the umask
    try:
        save_file(arrays, path, metadata)
    except SafetensorError as error:
        raise OSError(f"could not write {path.name} ({error}); is the disk full?") from error
    os.chmod(path, mode)
    with path.open("rb+") as file:
        found = _checksums(file)
        assert found
        offset, _, checksum = found
        file.seek(offset)
        file.write(checksum)


def read(path: StrPath, skip: Collection[str] = (), leave_replay: bool = False) -> State:
    """The state in a checkpoint, in today's format, without the top-level entries in `skip`.

    A file from stock `parl.Agent.save` gives a state that holds only weights. With `leave_replay`, the large
    arrays of a run's replay are `StoredArray`s.
    """
    path = user_path(path)
    if not path.is_file():
        raise FileNotFoundError(f"there is no checkpoint at {path}; check the path, or train one first")
    with path.open("rb") as raw:
        checksums = _checksums(raw)
    if checksums and checksums[1] != checksums[2]:
        raise Damaged(f"{path} is damaged or cut short: it does not match its checksum; use another copy")
    if not checksums and (kind := foreign.kind_of(path)):
        raise InputError(f"{path} is {kind}; name a run folder, or a checkpoint of parl-agents or PARL")
    if not checksums and fluid.is_fluid(path):
        return {"agent": {"model": fluid.read_weights(path)}, "from_fluid": True}
    if not checksums and is_pickle(path):
        return {"agent": {"model": read_stock_weights(path)}}
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version = _version(path, metadata, checked=bool(checksums))
            array = (
                partial(_unless_large_replay, path, file) if leave_replay and checksums else file.get_tensor
            )
            try:
                stored = json.loads(metadata["state"]).items()
                if not checksums and metadata["state"].count('{"$array": ') != len(file.keys()):
                    raise ValueError("it does not name all of the arrays")
                state = {key: tree.unpack(node, array) for key, node in stored if key not in skip}
            except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
                if checksums:  # the file is whole, so the fault is ours
                    raise
                raise Damaged(
                    f"{path} is damaged: its state cannot be read ({error}); use another copy"
                ) from error
    except SafetensorError as error:
        raise Damaged(
            f"{path} is damaged, cut short or not a checkpoint ({error}); use another copy"
        ) from error
    if version == 1:
        if fault := migrations.fault_in_format_1(state, skip):
            raise Damaged(f"{path} is damaged: {fault}; use another copy")
        state = migrations.from_format_1(state)
    if version <= 2:
        state = migrations.from_format_2(state)
    if state.get("folder"):
        state["config"] = paths.follow_move(state["config"], state["folder"], path.parent)
    return state


def read_header(path: StrPath) -> State:
    """What a checkpoint says of its run, without the weights and the experience."""
    return read(path, skip=["agent", "encoder", "parts", "agents", "policies", "reference"])


def _unless_large_replay(path: Path, file: Any, key: str) -> np.ndarray | StoredArray:
    view = file.get_slice(key)
    if not REPLAY_ARRAY.fullmatch(key) or math.prod(shape := view.get_shape()) < BLOCK_BYTES:
        return file.get_tensor(key)
    return StoredArray(path.absolute(), key, tuple(shape), view[:1].dtype)


def _version(path: Path, metadata: dict[str, str], checked: bool) -> int:
    if metadata.get("format") != FORMAT:
        raise Damaged(f"{path} is a safetensors file, but not a parl-agents checkpoint, or it is damaged")
    version = metadata.get("format_version", "")
    if version.isdecimal() and int(version) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this parl-agents reads up to version "
            f"{FORMAT_VERSION}; upgrade parl-agents"
        )
    if version not in (("2", "3") if checked else ("1",)):
        raise Damaged(f"{path} is damaged: its format version or its checksum is missing; use another copy")
    return int(version)


def _checksums(file: BinaryIO) -> tuple[int, bytes, bytes] | None:
    """The checksum's offset, its stored value and its computed value. None if the file has no checksum."""
    head = file.read(8)
    head += file.read(min(int.from_bytes(head, "little"), MAX_HEADER_BYTES))
    found = re.search(rb'"crc32": ?"([0-9a-f]{8})"', head)
    if not found:
        return None
    value = zlib.crc32(head[: found.start(1)] + BLANK + head[found.end(1) :])
    while block := file.read(BLOCK_BYTES):
        value = zlib.crc32(block, value)
    return found.start(1), found[1], b"%08x" % value
