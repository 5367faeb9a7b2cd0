"""Writing RLDS as the split "train" of a TensorFlow Datasets folder."""

import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np

from parl_agents.data.blocks import BLOCK_BYTES
from parl_agents.data.formats.rlds import example, features, tfrecord
from parl_agents.data.formats.rlds.features import Feature
from parl_agents.data.formats.rlds.reader import TEMPLATE
from parl_agents.data.formats.writing import FLAG, Column, Plan, Tail, stored_key, write_json
from parl_agents.data.source import spec_of, within
from parl_agents.errors import InputError

KEYS = {"obs": "observation", "next_obs": "next_observation", "task": "language_instruction"}
SHARD_BYTES = 256 << 20
MAX_RECORD_BYTES = (2 << 30) - 1  # protobuf's own limit


def write(plan: Plan, path: Path) -> None:
    final_step = _plan_columns(plan)
    constants = {f"episode_metadata/{key}": values for key, values in plan.episode_columns().items()}
    steps = {f"steps/{key}": column for key, column in plan.columns.items()}
    specs = {key: column.spec for key, column in steps.items()}
    specs |= {key: spec_of(values.shape[1:], values.dtype) for key, values in constants.items()}
    described = {key: features.choose(key, spec) for key, spec in specs.items()}

    path.mkdir()
    counts: list[int] = []
    size = 0
    for index in plan.indices():
        if not counts or (path / str(len(counts) - 1)).stat().st_size >= SHARD_BYTES:
            counts.append(0)
        blocks: dict[str, Iterable[np.ndarray]] = {
            key: plan.blocks(index, column) for key, column in steps.items()
        }
        blocks |= {key: [values[index : index + 1]] for key, values in constants.items()}
        with (path / str(len(counts) - 1)).open("ab") as shard:
            size += _write_episode(shard, described, blocks, path)
        counts[-1] += 1

    name = re.sub(r"[^a-z0-9]+", "_", path.name.lower()).strip("_")
    name = name if name[:1].isalpha() else "episodes"
    for number in range(len(counts)):
        (path / str(number)).rename(path / f"{name}-train.tfrecord-{number:05}-of-{len(counts):05}")
    split = {"name": "train", "numBytes": str(size), "shardLengths": list(map(str, counts))}
    info: dict[str, str] = {
        key: str(plan.metadata[key]) for key in ("description", "citation") if key in plan.metadata
    }
    info |= {"name": name, "version": "1.0.0", "fileFormat": "tfrecord"}
    plan.write_manifest(path, final_step=final_step)
    write_json(path / "features.json", features.describe(described))
    write_json(path / "dataset_info.json", info | {"splits": [split | {"filepathTemplate": TEMPLATE}]})


def _plan_columns(plan: Plan) -> bool:
    """Returns whether each episode gets one more step, to hold its final observation."""
    observed = plan.members("obs")
    final_step = bool(observed) and all(map(plan.has_next, observed))
    for name in plan.fields:
        if name == "terminated" or (final_step and name in [f"next_{other}" for other in observed]):
            continue
        key = plan.keep(
            stored_key(name, KEYS, ["is_first", "is_last", "is_terminal"]), name, plan.as_pixels(name)
        )
        if final_step:
            column = plan.columns[key]
            column.tail = plan.keep_final(key, name) if within(name, "obs") else _filler(column)
    if "terminated" in plan.fields:
        plan.keep("is_terminal", "terminated")
    else:
        plan.fill_flag("is_terminal", ["done"])
        stand_in = "a copy of 'done'" if "done" in plan.fields else "false"
        plan.note(f"RLDS needs is_terminal and there are no terminations, so it is stored as {stand_in}.")
    plan.fill("is_first", FLAG, lambda _, start, stop: np.arange(start, stop) == 0)
    plan.fill("is_last", FLAG, lambda index, start, stop: np.arange(start, stop) == plan.lengths[index] - 1)
    if final_step:
        plan.columns["is_first"].tail = _filler(plan.columns["is_first"])
        for key in ("is_last", "is_terminal"):
            plan.columns[key] = _one_step_later(plan, plan.columns[key])
        if instruction := plan.columns.get(KEYS["task"]):
            instruction.tail = plan.last_row(instruction)
    return final_step


def _filler(column: Column) -> Tail:
    return lambda _: np.zeros((1, *column.spec.shape), column.spec.dtype)


def _one_step_later(plan: Plan, flag: Column) -> Column:
    """RLDS flags the state that was reached, where Gymnasium flags the step that reached it."""

    def rows(index: int, start: int, stop: int) -> np.ndarray:
        earlier = flag.rows(index, max(start - 1, 0), stop)
        return earlier[:-1] if start else np.concatenate([np.zeros_like(earlier[:1]), earlier[:-1]])

    return Column(flag.spec, rows, plan.last_row(flag))


def _write_episode(
    shard: BinaryIO,
    described: Mapping[str, Feature],
    blocks: Mapping[str, Iterable[np.ndarray]],
    scratch: Path,
) -> int:
    # Sizes precede contents, so the contents wait in a buffer, which moves to disk when an episode is long.
    with tempfile.SpooledTemporaryFile(2 * BLOCK_BYTES, dir=str(scratch)) as spool:
        entries = []
        for key, feature in described.items():
            size = sum(spool.write(piece) for block in blocks[key] for piece in feature.encode(block))
            entries.append((example.feature_prefix(key, feature.kind, size), size))
        total = sum(len(prefix) + size for prefix, size in entries)
        opening = example.header(1, total)
        if len(opening) + total > MAX_RECORD_BYTES:
            raise InputError(
                f"an episode takes {total:,} bytes, and RLDS allows 2 GiB; choose another format"
            )
        spool.seek(0)
        contents = (piece for prefix, size in entries for piece in _entry(prefix, size, spool))
        tfrecord.write_record(shard, len(opening) + total, itertools.chain([opening], contents))
    return len(opening) + total


def _entry(prefix: bytes, size: int, spool: IO[bytes]) -> Iterator[bytes]:
    yield prefix
    for done in range(0, size, BLOCK_BYTES):
        yield spool.read(min(BLOCK_BYTES, size - done))
