"""Reading RLDS. Episodes come in file order, shard by shard."""

import bisect
import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats import images
from parl_agents.data.formats.guards import (
    MAX_EPISODE_STEPS,
    MAX_EPISODES,
    MAX_STEP_BYTES,
    Damaged,
    blame,
    check_split,
    inside,
    limit,
    read_json,
)
from parl_agents.data.formats.reading import NEXT, Reader, ReadOptions, read_manifest, renamed
from parl_agents.data.formats.rlds import features, tfrecord
from parl_agents.data.formats.rlds.example import Example
from parl_agents.data.formats.rlds.features import Feature
from parl_agents.data.formats.url import Location
from parl_agents.data.source import TEXT, within

TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
NAMES = {"observation": "obs", "next_observation": "next_obs", "is_terminal": "terminated"}
INSTRUCTIONS = (
    "language_instruction",
    "natural_language_instruction",
    "observation/natural_language_instruction",
)


class RldsReader(Reader):
    def __init__(self, path: Location, options: ReadOptions) -> None:
        super().__init__("rlds", path, options)
        self._current: tuple[int, Example, dict[str, Any]] | None = None
        self._rows: dict[int, int] = {}
        self._lengths: dict[int, int] = {}
        self._episode_metadata: dict[int, dict[str, Any]] = {}
        with blame(path / "dataset_info.json"):
            self._locate_episodes(read_json(path / "dataset_info.json"), options.split)
        with blame(path / "features.json"):
            self._read_features(read_json(path / "features.json"))
        manifest = read_manifest(path)
        self._folded = manifest["final_step"] if manifest else options.fold_last_step
        with blame(self.file(0)):
            self._look_at_first_episode(foreign=manifest is None)

        stored = {key: feature.spec for key, feature in self._steps.items() if key != "is_first"}
        names = {key: renamed(key, NAMES) for key in stored}
        task = next((key for key in INSTRUCTIONS if key in stored and stored[key].dtype == TEXT), None)
        if task and "task" not in stored:
            names[task] = "task"
        if "is_last" in stored and "is_terminal" in stored and "truncated" not in stored:
            names["is_last"] = "truncated"
        for key in [key for key in stored if self._folded and within(names[key], "obs")]:
            stored[key + NEXT], names[key + NEXT] = stored[key], f"next_{names[key]}"
        self._derive_truncated = names.get("is_last") == "truncated"
        self.declare(stored, names, manifest)

    def _locate_episodes(self, info: Mapping[str, Any], split: str | None) -> None:
        if info.get("fileFormat", "tfrecord") != "tfrecord":
            raise Damaged(f"only tfrecord shards can be read, not {info['fileFormat']!r}")
        splits = {entry["name"]: entry for entry in info["splits"]}
        self.splits = list(splits)
        if split is None:
            split = "train" if "train" in splits else self.splits[0]
            for other in [name for name in splits if name != split]:
                self.notes.append(f"Only the split {split!r} is read; {other!r} needs --split {other}.")
        check_split(split, self.splits)
        self.metadata = {key: info[key] for key in ("name", "description", "citation") if info.get(key)}
        counts = list(map(int, splits[split]["shardLengths"]))
        self.count = limit(sum(counts), MAX_EPISODES, "the number of episodes")
        if not self.count:
            raise Damaged(f"the split {split!r} holds no episodes")
        self._shards: list[tfrecord.Shard] = []
        self._starts = [0, *itertools.accumulate(counts)]
        for shard, count in enumerate(counts):
            width = max(5, len(str(len(counts))))
            parts = {"DATASET": info["name"], "SPLIT": split, "FILEFORMAT": "tfrecord"}
            parts |= {"SHARD_INDEX": f"{shard:0{width}}", "NUM_SHARDS": f"{len(counts):0{width}}"}
            parts["SHARD_X_OF_Y"] = f"{parts['SHARD_INDEX']}-of-{parts['NUM_SHARDS']}"
            pieces = re.split(r"\{(\w+)\}", splits[split].get("filepathTemplate") or TEMPLATE)
            pieces[1::2] = [parts[name] for name in pieces[1::2]]
            self._shards.append(tfrecord.Shard(inside(self.path, "".join(pieces)), count))
            if isinstance(self.path, Path) and limit(count, MAX_EPISODES, "the number of episodes"):
                with blame(self._shards[-1].path):  # on disk, a cut shard is found now
                    self._shards[-1].locate(count - 1)

    def _read_features(self, described: Mapping[str, Any]) -> None:
        if "featuresDict" not in described:
            raise Damaged("this is the form of TFDS before 4.5; have a newer TFDS save the dataset again")
        self._steps: dict[str, Feature] = {}
        self._constants: dict[str, Feature] = {}
        for path, feature in features.parse(described):
            per_step = path.startswith("steps/")
            if feature:
                size = abs(math.prod(feature.shape)) * feature.dtype.itemsize
                limit(size, MAX_STEP_BYTES, f"the size in bytes of one value of {path!r}")
            if feature is None:
                self.skip(path, "its kind of feature has no form as an array")
            elif 0 in feature.shape:
                self.skip(path, "it is empty")
            elif per_step and (feature.encoding == "image" or -1 not in feature.shape):
                self._steps[path.removeprefix("steps/")] = feature
            elif not per_step and _fits_metadata(feature):
                self._constants[path.removeprefix("episode_metadata/")] = feature
            else:
                self.skip(path, "its shape varies" if -1 in feature.shape else "it is a picture, not a step")
        if not self._steps:
            raise Damaged("it describes no 'steps', so this TFDS dataset is not RLDS")

    def _look_at_first_episode(self, foreign: bool) -> None:
        """Learn what features.json leaves open: the size of some frames, and which strings are not text."""
        example = self._example(0)
        for key, feature in list(self._steps.items()):
            if feature.encoding == "image" and -1 in feature.shape:
                found = images.probe(example.take(feature.items(example)[0])).shape
                shape = tuple(
                    seen if size < 0 else size for size, seen in zip(feature.shape, found, strict=True)
                )
                self._steps[key] = replace(feature, shape=shape)
            elif feature.dtype == TEXT:
                try:
                    feature.decode(example, feature.items(example)[: feature.items_per_row])
                except UnicodeDecodeError:
                    self.skip(self._steps.pop(key).key, "it holds bytes that are not UTF-8 text")
        actions = [key for key, item in self._steps.items() if within(key, "action") and item.dtype != TEXT]
        last = self._stored_rows(0) - 1
        foldable = foreign and not self._folded and actions and last and self._ends_with_last(0)
        if foldable and not any(self._values(0, key, last, last + 1).any() for key in actions):
            self.notes.append(
                "The last step of an episode is kept as stored, though its action of zeros looks like a "
                "filler; --fold-last-step takes that step as the final observation only."
            )

    def _example(self, index: int) -> Example:
        if self._current is None or self._current[0] != index:
            self._current = None
            shard, number = self._place(index)
            self._current = index, Example(tfrecord.read_record(shard.path, *shard.locate(number))), {}
        return self._current[1]

    def _items(self, index: int, key: str) -> Any:
        example = self._example(index)
        assert self._current is not None
        if key not in self._current[2]:
            self._current[2][key] = self._steps[key].items(example)
        return self._current[2][key]

    def _stored_rows(self, index: int) -> int:
        if index not in self._rows:
            key = min(self._steps, key=lambda key: self._steps[key].items_per_row)
            rows = len(self._items(index, key)) // self._steps[key].items_per_row
            if not limit(rows, MAX_EPISODE_STEPS, "the length of an episode"):
                raise Damaged(f"episode {index} has no steps")
            self._rows[index] = rows
        return self._rows[index]

    def _values(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        feature, items, rows = self._steps[key], self._items(index, key), self._stored_rows(index)
        size = feature.items_per_row
        if len(items) != rows * size:
            raise Damaged(f"episode {index} has {rows} steps, but {len(items)} values of {feature.key!r}")
        return feature.decode(self._example(index), items[start * size : stop * size])

    def _ends_with_last(self, index: int) -> bool:
        rows = self._stored_rows(index)
        return "is_last" in self._steps and bool(self._values(index, "is_last", rows - 1, rows).all())

    def _place(self, index: int) -> tuple[tfrecord.Shard, int]:
        shard = bisect.bisect_right(self._starts, index) - 1
        return self._shards[shard], index - self._starts[shard]

    def file(self, index: int) -> Location:
        return self._place(index)[0].path

    def length(self, index: int) -> int:
        if index not in self._lengths:
            with blame(self.file(index)):
                self.fetch_metadata(index)  # while the record is at hand
                length = self._stored_rows(index) - self._folded
                if self._folded and not (length and self._ends_with_last(index)):
                    raise Damaged(f"episode {index} has no final step marked is_last, so none can be folded")
            self._lengths[index] = length
        return self._lengths[index]

    def fetch(self, index: int, key: str, start: int, stop: int) -> np.ndarray:
        # RLDS flags the state that was reached; Gymnasium flags the step that reached it.
        shift = self._folded and (key.endswith(NEXT) or key in ("is_last", "is_terminal"))
        values = self._values(index, key.removesuffix(NEXT), start + shift, stop + shift)
        if key == "is_last" and self._derive_truncated:
            terminal = self._values(index, "is_terminal", start + shift, stop + shift)
            return np.logical_and(values, np.logical_not(terminal).reshape(values.shape))
        return values

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        if index not in self._episode_metadata:
            example = self._example(index)
            self._episode_metadata[index] = {
                key: _constant(example, item) for key, item in self._constants.items()
            }
        return self._episode_metadata[index]

    def close(self) -> None:
        self._current = None


def _fits_metadata(feature: Feature) -> bool:
    """Whether a per-episode feature can be read. A plain list's length gives at most one unknown size."""
    unknown = feature.shape.count(-1)
    return unknown <= 1 if feature.encoding == "none" else feature.encoding != "image" and not unknown


def _constant(example: Example, feature: Feature) -> Any:
    items = feature.items(example)
    if feature.dtype == TEXT:
        return np.array(list(map(example.take, items)), object).reshape(feature.shape)
    if feature.encoding == "none":
        return items.astype(feature.dtype).reshape(feature.shape)
    return feature.decode(example, items[:1])[0]
