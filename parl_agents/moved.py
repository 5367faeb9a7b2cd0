"""Modules that have moved since a release. Importing the old name gives the module in its new place."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "data.frames": "data.replay.frames",
    "runtime.checkpoint": "storage.checkpoint",
    "runtime.config": "config",
    "runtime.device": "nn.device",
    "runtime.exporting": "deploy.export",
    "runtime.folder": "storage.folder",
    "runtime.imitation": "imitation",
    "runtime.imitation.agent": "imitation.agent",
    "runtime.imitation.config": "imitation.config",
    "runtime.imitation.demonstrations": "imitation.demonstrations",
    "runtime.imitation.frames": "tasks",
    "runtime.imitation.matching": "imitation.matching",
    "runtime.imitation.observer": "nn.observer",
    "runtime.imitation.setup": "imitation.setup",
    "runtime.metrics": "reporting.log",
    "runtime.networks": "nn.layers",
    "runtime.optim": "nn.optim",
    "runtime.plots": "reporting.plots",
    "runtime.stock": "storage.stock",
    "runtime.viewers": "reporting.viewers",
}
PREFIX = "parl_agents."


class _Forwarder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        is_moved = name.startswith(PREFIX) and name.removeprefix(PREFIX) in MOVED
        return ModuleSpec(name, self) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__
        sys.modules[old] = importlib.import_module(PREFIX + MOVED[old.removeprefix(PREFIX)])


def install() -> None:
    # First, or a module of a moved package would be loaded a second time under its old name.
    sys.meta_path.insert(0, _Forwarder())
