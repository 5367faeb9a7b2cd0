"""A dataset that grows one episode at a time, and stays readable if the program stops at any moment.

A format's `Appender` writes an episode's files to a scratch folder. They are synced and then renamed into
place, in such an order that the episode exists only after the last rename.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import load
from parl_agents.data.formats.layouts import layout
from parl_agents.data.formats.reading import Reader
from parl_agents.data.formats.replacing import check_replaceable
from parl_agents.data.formats.writing import Plan
from parl_agents.data.source import Native
from parl_agents.data.specs import ArraySpec
from parl_agents.errors import InputError
from parl_agents.files import atomic, remove_partials, scratch_in, sync


class Appender(Protocol):
    def stage(self, plan: Plan, folder: Path) -> list[tuple[Path, str]]:
        """Write one episode under `folder`. Returns each file and its place in the dataset, in order."""


class GrowingDataset:
    def __init__(
        self, path: Path, format: str, append: bool, metadata: Mapping[str, Any], video: bool | None
    ) -> None:
        self._path, self._format, self._metadata, self._video = path, format, metadata, video
        self._appender: Appender | None = None
        self._native, self.count = Native(), 0
        self.fields: dict[str, ArraySpec] = {}
        if path.is_file() or (path.is_dir() and any(path.iterdir())):
            if not append:
                raise FileExistsError(
                    f"{path} already exists; pass append=True to add to it, or another name"
                )
            self._open()
        elif path.is_dir():
            check_replaceable(path)

    def _open(self) -> Appender:
        path = self._path
        with load(path) as stored:
            if stored.format != self._format or not path.is_dir():
                raise InputError(f"{path} is in the layout {stored.format}, not a folder of {self._format}")
            for key, value in self._metadata.items():
                if stored.metadata.get(key, value) != value:
                    raise InputError(
                        f"{path} was recorded with {key}={stored.metadata[key]!r}, not {value!r}"
                    )
            self._metadata, self._video = stored.metadata, None
            self.count = len(stored.lengths)
            self.fields = stored.fields
            reader = stored.source
            assert isinstance(reader, Reader)
            self._native = Native(reader.native.keys)
            plan = self._plan(stored[:1])
            layout(self._format).plan_columns(plan)
            if not reader.manifest or not plan.stores_as(reader.manifest):
                raise InputError(
                    f"{path} was written by another tool or converted from one, and cannot be added to. "
                    f"Record anew, then join them: data convert A B BOTH --format {self._format}"
                )
            remove_partials(path)
            self._appender = appender = layout(self._format).Appender(reader)
        return appender

    def _plan(self, episodes: Episodes) -> Plan:
        plan = Plan(episodes, self._format, self._metadata, self._video, progress=False)
        plan.native, plan.grows = self._native, True
        return plan

    def add(self, episode: Episodes) -> list[str]:
        """Write one episode, and return notes on what the format dropped or filled in."""
        if not self.count:
            with atomic(self._path, overwrite=False, durable=True) as draft:
                layout(self._format).write(plan := self._plan(episode), draft)
            self.fields = dict(plan.fields)
        else:
            appender = self._appender or self._open()
            self._appender = None  # if the write fails, the next one reopens the dataset
            with scratch_in(self._path) as folder:
                moves = appender.stage(plan := self._plan(episode), folder)
                for file, place in moves:
                    sync(file)
                    (self._path / place).parent.mkdir(parents=True, exist_ok=True)
                for file, place in moves:
                    file.replace(self._path / place)
            self._appender = appender
        self.count += 1
        return plan.notes
