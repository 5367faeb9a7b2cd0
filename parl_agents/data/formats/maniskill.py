"""ManiSkill: a group traj_N for each episode, and beside the file a JSON one with the seeds."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from parl_agents.data.formats.guards import blame, read_json
from parl_agents.data.formats.hdf5.files import is_hdf5, members
from parl_agents.data.formats.hdf5.reader import Hdf5Reader
from parl_agents.data.formats.reading import Reader, ReadOptions, numbered, renamed
from parl_agents.data.source import within

GROUP = r"traj_(\d+)"
NAMES = {"actions": "action", "rewards": "reward"}


def matches(path: Path) -> bool:
    groups = numbered(members(path), GROUP) if is_hdf5(path) else []
    return bool(groups) and "actions" in members(path, groups[0])


def read(path: Path, options: ReadOptions) -> Reader:
    return ManiSkillReader(path, options)


class ManiSkillReader(Hdf5Reader):
    core = ("actions", "obs", "rewards", "terminated", "truncated")

    def __init__(self, path: Path, options: ReadOptions) -> None:
        super().__init__("maniskill", path, options)
        self._groups = numbered(self.files.open(path), GROUP)
        for other in sorted(set(self.files.open(path)) - set(self._groups)):
            self.skip(other, "it is not named traj_N")
        self._described: dict[str, Any] = {}
        if (companion := path.with_suffix(".json")).exists():
            with blame(companion):
                self._describe(read_json(companion))
        else:
            self.notes.append(f"There is no {companion.name}, so the environment and seeds are not known.")
        self.find_fields([(path, group) for group in self._groups])

    def _describe(self, described: dict[str, Any]) -> None:
        self._described = {f"traj_{entry['episode_id']}": entry for entry in described.pop("episodes")}
        self.metadata = described | {"env_id": described["env_info"]["env_id"]}

    def usual_name(self, key: str) -> str:
        return renamed(key, NAMES)

    def allowed_extra_rows(self, key: str) -> Collection[int]:
        return (0, 1) if any(within(key, top) for top in ("obs", "env_states")) else (0,)

    def fetch_metadata(self, index: int) -> Mapping[str, Any]:
        name = self._groups[index]
        own = self.files.attributes(self.group(index)) | self.constants(index)
        return {"name": name} | self._described.get(name, {}) | own
