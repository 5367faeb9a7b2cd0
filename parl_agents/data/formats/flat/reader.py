"""From a table's columns to episodes."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats.flat.boundaries import LISTS, Boundaries
from parl_agents.data.formats.flat.naming import USUAL, VECTORS, plain_name, usual_fields
from parl_agents.data.formats.flat.numbered import by_episode
from parl_agents.data.formats.flat.table import Table, Unstacked
from parl_agents.data.formats.guards import MAX_CONSTANT_ITEMS, MAX_EPISODE_STEPS, Damaged, limit, stored_spec
from parl_agents.data.formats.reading import NEXT, Reader, ReadOptions, plain
from parl_agents.data.formats.selection import Parts, listed
from parl_agents.data.source import FLAGS, TEXT, within
from parl_agents.data.specs import ArraySpec

BY_EPISODE = "episode_metadata/"
CORE = (*VECTORS, "reward", *FLAGS)


class FlatReader(Reader):
    def __init__(self, format: str, path: Path, table: Table, options: ReadOptions) -> None:
        super().__init__(format, path, options)
        self._table = table = by_episode(table)
        self._by_episode: dict[str, str] = {}  # the key of each entry of episode metadata
        self._numbers: list[str] = []  # the columns that number the episodes
        self._with_final: set[str] = set()  # columns with a row more in each episode
        self._final_flags: set[str] = set()  # flags stored once for each episode
        self._held: dict[str, np.ndarray] = {}
        try:
            if table.manifest:
                self._read_own()
            else:
                self._read_foreign(options.episode_length)
        except BaseException:
            table.close()
            raise

    def _set_ends(self, ends: np.ndarray) -> None:
        self._starts = np.append(0, np.flatnonzero(ends) + 1)
        self.set_lengths(np.diff(self._starts).tolist())

    def _read_own(self) -> None:
        headers, manifest = self._table.headers, self._table.manifest
        numbers = self._table.whole("episode")
        self._set_ends(np.append(numbers[1:] != numbers[:-1], True))
        self._by_episode = {
            key.removeprefix(BY_EPISODE): key for key in headers if key.startswith(BY_EPISODE)
        }
        stored = {
            key: stored_spec(shape[1:], dtype)
            for key, (shape, dtype) in headers.items()
            if shape[:1] == numbers.shape and key in manifest["fields"]
        }
        for key in headers.keys() - {*manifest["fields"], *self._by_episode.values(), *manifest["constants"]}:
            self.skip(key, "it was added after the file was written")
        self.declare(stored, {}, manifest)
        self.native.arrays = {key: self._table.stored_dtype(key) for key in manifest["constants"]}
        self.native.attributes = {"": list(self._table.attributes)}

    def _read_foreign(self, length: int | str | None) -> None:
        usual, parts = self._name_columns()
        steps = self._count_steps(parts, length)
        boundaries = Boundaries(self._table, parts, steps, length)
        self._set_ends(boundaries.ends)
        self.notes += boundaries.notes
        self.metadata = plain(self._table.attributes)
        self.native.attributes = {"": list(self.metadata)}
        for name in ("episode", "episode_starts"):
            if (keys := parts.get(name)) and self._table.headers[keys[0]][0][:1] == (steps,):
                self._numbers = keys if name == "episode" else self._numbers
                del parts[name]

        stored: dict[str, ArraySpec] = {}
        for name, keys in list(parts.items()):
            specs = {key: self._classify(name, key, steps) for key in keys}
            if None in specs.values():
                del parts[name]
                continue
            stored |= specs  # type: ignore[arg-type]
            if set(keys) <= self._with_final and f"next_{name}" not in parts:
                parts[f"next_{name}"] = [key + NEXT for key in keys]
                stored |= {key + NEXT: stored[key] for key in keys}
            if name in FLAGS and keys[0] not in self._final_flags:
                boundaries.flag(keys[0])
            if len(keys) > 1 and usual.get(name) == keys and self.selection.wants(name):
                self.notes.append(f"{name!r} is made of {listed(keys)}.")
        parts = self._reinterpret_terminals(usual, parts)
        self.declare_parts(stored, usual, parts, None)
        if not any(within(name, "obs") for name in parts):
            self.notes.append("No column is known to be an observation; --rename A,B=obs says which are.")

    def _name_columns(self) -> tuple[Parts, Parts]:
        """The fields by their usual names, and as the user renamed them."""
        table = self._table
        for key, reason in table.unread.items():
            self.skip(key, reason)
        usual, disputed = usual_fields(table.headers, table.spread)
        if (
            "done" not in usual
            and "terminated" in usual
            and self.selection.touches("done", usual["terminated"])
        ):
            usual["done"] = usual.pop("terminated")  # the user may have seen it under that name
        # If the user renames a column to a field, the column that usually is that field keeps its own name.
        for name in self.selection.targets & usual.keys():
            if usual[name] != [name] and not self.selection.touches(name, usual[name]):
                usual |= {key: [key] for key in usual.pop(name)}
        parts = self.selection.renamed(usual)
        for meaning, keys in disputed.items():
            left = [key for key in keys if any(within(name, key) for name in parts)]
            if len(left) > 1 and meaning not in self.selection.targets:
                raise Damaged(
                    f"{' and '.join(map(repr, keys))} may each be the {meaning!r}; settle it with "
                    f"--rename {keys[0]}={meaning} --rename {keys[1]}=info/{keys[1]}"
                )
            if len(left) == 1 and left[0] in parts and meaning not in parts:
                parts[meaning] = parts.pop(left[0])
        known = {name.partition("/")[0] for name in parts} & {*CORE, "episode"}
        if not known & {"obs", "action"} or len(known) < 2:
            found = [f"{key} {shape[1:] or ''}".strip() for key, (shape, _) in table.headers.items()]
            raise Damaged(
                f"no known layout has what it holds: {listed([*found, *table.unread])}. If these "
                "have a row for each step, say what they are, as in --rename A,B=obs --rename C=action"
            )
        return usual, parts

    def _count_steps(self, parts: Parts, length: int | str | None) -> int:
        """Count the steps. Arrays of [episode, step] are flattened, if --episode-length confirms that."""
        shapes = {
            group: self._table.headers[keys[0]][0]
            for group in ("obs", *FLAGS, "reward", "action")
            for name, keys in parts.items()
            if within(name, group)
        }
        counted = next(shapes[group] for group in ("action", "reward", "obs") if group in shapes)
        scalars = [shapes[name] for name in ("reward", *FLAGS) if name in parts]
        if len(counted) > 1 and counted[1] > 1:
            looks_stacked = any(shape[:2] == counted[:2] for shape in scalars) or (
                len(shapes.get("obs", ())) > 2 and shapes["obs"][1] - counted[1] in (0, 1) and not scalars
            )
            if looks_stacked and length == counted[1]:
                self._table = Unstacked(self._table, *counted[:2])
                return counted[0] * counted[1]
            if looks_stacked and (scalars or length is None):
                raise Damaged(
                    f"its arrays begin with the two axes {counted[:2]}. If they are episodes and steps, pass "
                    f"--episode-length {counted[1]}; if steps and environments, swap the axes first"
                )
        if not limit((*counted, 0)[0], 10 * MAX_EPISODE_STEPS, "the number of steps"):
            raise Damaged("it holds no steps")
        return counted[0]

    def _classify(self, name: str, key: str, steps: int) -> ArraySpec | None:
        """Return a column's spec if it has a row per step. Otherwise keep it as metadata, or skip it."""
        table, (shape, dtype) = self._table, self._table.headers[key]
        rows, is_core = (*shape, -1)[0], name.partition("/")[0] in CORE
        if is_core and key in table.bad_cells and self.selection.wants(name):
            raise Damaged(table.bad_cells[key].reason)
        if key in table.remarks and self.selection.wants(name):
            self.notes.append(table.remarks[key])
        is_single = math.prod(shape[1:]) == 1 and dtype != TEXT
        if name in FLAGS and is_single and rows in (steps, self.count):
            if rows != steps:
                self._final_flags.add(key)
            return ArraySpec((), bool)
        if rows in (steps, steps + self.count) and 0 not in shape and (rows == steps or within(name, "obs")):
            if rows != steps:
                self._with_final.add(key)
            return stored_spec(() if name == "reward" and is_single else shape[1:], dtype)
        if is_core and self.selection.wants(name):
            raise Damaged(f"it has {steps:,} steps, but {key!r} has shape {shape}")
        if key in LISTS or is_core:
            pass
        elif rows == self.count and math.prod(shape[1:]) <= MAX_CONSTANT_ITEMS:
            self._by_episode[name] = key
        elif math.prod(shape) <= MAX_CONSTANT_ITEMS and rows < steps - 1:
            self.metadata[key], self.native.arrays[key] = plain(table.whole(key)), table.stored_dtype(key)
        else:
            self.skip(key, f"there are {steps:,} steps, and it has shape {shape}")
        return None

    def _reinterpret_terminals(self, usual: Parts, parts: Parts) -> Parts:
        """Read `terminals` as `done` if it seems to mark time limits too, and no other column does."""
        (key, *_) = parts.get("terminated", [""])
        if plain_name(key) not in USUAL["terminated"][1].split() or "terminated" in self.selection.targets:
            return parts
        if {"truncated", "done"} & parts.keys():
            return parts
        flags = self._whole(key).ravel()
        flagged = (flags if key in self._final_flags else flags[self._starts[1:] - 1]) != 0
        longest = max(self.lengths)
        if (count := np.count_nonzero(flagged & (np.array(self.lengths) == longest))) < 2:
            return parts
        self.notes.append(
            f"{key!r} is read as 'done': it ends {count:,} episodes at {longest:,} steps, which looks like a "
            f"time limit. --rename {key}=truncated or {key}=terminated says what it is."
        )
        usual["done"] = usual.pop("terminated")
        return {"done" if name == "terminated" else name: keys for name, keys in parts.items()}

    def _whole(self, key: str) -> np.ndarray:
        if key not in self._held:
            self._held[key] = self._table.whole(key)
        return self._held[key]

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        if key in self._final_flags:
            return (np.arange(start, stop) == self.lengths[index] - 1) & self._whole(key)[index].any()
        column = key.removesuffix(NEXT)
        first = int(self._starts[index])
        if column in self._with_final:  # each earlier episode has one extra row
            first += index + key.endswith(NEXT)
        values = self._table.rows(column, first + start, first + stop)
        return values.reshape(len(values), *self.stored[key].shape)

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        metadata = {name: self._whole(key)[index] for name, key in self._by_episode.items()}
        return metadata | {key: self._whole(key).ravel()[self._starts[index]] for key in self._numbers}

    def close(self) -> None:
        self._table.close()
