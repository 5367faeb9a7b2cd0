"""robomimic: one HDF5 file with a group data/demo_N for each episode, and splits under mask/."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from parl_agents.data.formats.guards import MAX_EPISODES, Damaged, limit
from parl_agents.data.formats.hdf5 import NEEDS as NEEDS
from parl_agents.data.formats.hdf5.files import is_hdf5, manifest_in, members
from parl_agents.data.formats.hdf5.output import Output
from parl_agents.data.formats.hdf5.reader import Hdf5Reader
from parl_agents.data.formats.reading import (
    MANIFEST,
    Reader,
    ReadOptions,
    numbered,
    plain,
    renamed,
    text_array,
)
from parl_agents.data.formats.writing import Plan, stored_key
from parl_agents.data.specs import ArraySpec

DEMO = r"demo_(\d+)"
KEYS = {"action": "actions", "reward": "rewards", "done": "dones"}
NAMES = {key: name for name, key in KEYS.items()}
GYM_TYPE = 2  # in robomimic's EnvType


def matches(path: Path) -> bool:
    return is_hdf5(path) and bool(numbered(members(path, "data"), DEMO))


def read(path: Path, options: ReadOptions) -> Reader:
    return RobomimicReader(path, options)


class RobomimicReader(Hdf5Reader):
    core = ("actions", "obs", "states", "next_obs", "rewards", "dones")
    length_attribute = "num_samples"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__("robomimic", path, options)
        data = self.files.open(path, "data")
        self._demos = numbered(data, DEMO)
        for other in sorted(set(data) - set(self._demos)):
            self.skip(f"data/{other}", "it is not named demo_N")
        for other in sorted(set(self.files.open(path)) - {"data", "mask"}):
            self.skip(other, "it is outside data/ and mask/")

        self._masks: dict[str, set[str]] = {}
        for split in self.files.open(path, "mask") if "mask" in list(self.files.open(path)) else []:
            mask = self.files.open(path, f"mask/{split}")
            limit(mask.size, MAX_EPISODES, f"the size of mask/{split}")
            self._masks[split] = set(text_array(mask[()]).tolist())
        self.splits = list(self._masks)

        inner, outer = self.files.attributes(data, ["total"]), self.files.attributes(self.files.open(path))
        self.metadata, self.native.attributes = plain(inner | outer), {"data": list(inner), "": list(outer)}
        if "env_args" in self.metadata:
            self.metadata["env_args"] = arguments = json.loads(self.metadata["env_args"])
            if arguments.get("type") == GYM_TYPE and arguments.get("env_name"):
                self.metadata["env_id"] = arguments["env_name"]
            if fps := (arguments.get("env_kwargs") or {}).get("control_freq"):
                self.metadata["fps"] = fps
        self.manifest = manifest_in(data.attrs)
        self._total = data.attrs.get("total", 0)
        self.find_fields([(path, f"data/{demo}") for demo in self._demos])

    def usual_name(self, key: str) -> str:
        return renamed(key, NAMES)

    def check_total(self, steps: int) -> None:
        if self._total > steps:  # deleting a demo is how gaps arise, and robomimic itself does not mind
            self.notes.append(f"The file was written with {self._total} steps and now has {steps}.")

    def members(self, split: str) -> Sequence[int]:
        if missing := self._masks[split] - set(self._demos):
            raise Damaged(f"mask/{split} lists {min(missing)}, which is missing")
        return [index for index, demo in enumerate(self._demos) if demo in self._masks[split]]

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        metadata: dict[str, Any] = {} if self.manifest else {"name": self._demos[index]}
        if splits := [split for split, demos in self._masks.items() if self._demos[index] in demos]:
            metadata["splits"] = splits
        return metadata | self.files.attributes(self.group(index), ["num_samples"]) | self.constants(index)


def write(plan: Plan, path: Path) -> None:
    plan.fill_joined_action("actions")
    for name, spec in plan.fields.items():
        group, _, member = name.partition("/")
        if name in plan.native.keys:
            plan.keep(plan.native.keys[name], name)
        elif group in ("obs", "next_obs"):
            # One level of names, and "flat" is what robomimic calls a Gym observation.
            plan.keep(f"{group}/{member.replace('/', '_') or 'flat'}", name)
        elif group == "action" and member:
            plan.keep(f"action_dict/{member}", name)
        elif name == "action" and not spec.shape:
            plan.keep("actions", name, ArraySpec((1,), spec.dtype))
        else:
            plan.keep(stored_key(name, KEYS), name)
    if "terminated" in plan.fields and "done" not in plan.fields:
        # robomimic stops bootstrapping at a done, which is right for terminations only.
        plan.fill_flag("dones", ["terminated"], ArraySpec((), np.int64))

    masks = defaultdict(list)
    default = {"env_name": plan.metadata.get("env_id", ""), "type": GYM_TYPE, "env_kwargs": {}}
    with Output(path) as output:
        file = output.file
        data = file.create_group("unfinished")
        for index in plan.indices():
            demo = data.create_group(f"demo_{index}")
            output.write_episode(plan, index, demo, ["num_samples"])
            demo.attrs["num_samples"] = plan.lengths[index]
            splits = plan.episodes.episode_metadata(index).get("splits")
            for split in splits if isinstance(splits, list) else []:
                masks[str(split).replace("/", "_")].append(f"demo_{index}".encode())
        for split, demos in masks.items():
            file[f"mask/{split}"] = np.array(demos)
        output.set_attributes(file, plan.native_attributes(""))
        output.set_attributes(data, plan.native_attributes("data"))
        data.attrs["total"] = sum(plan.lengths)
        data.attrs["env_args"] = json.dumps(plan.metadata.get("env_args", default))
        data.attrs[MANIFEST] = json.dumps(plan.manifest())
        file.move("unfinished", "data")
