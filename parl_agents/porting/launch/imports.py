"""The importer that serves gym, PARL and the user's modules, and patches libraries as they load.

Nothing is imported ahead of the script, which may first set variables such as CUDA_VISIBLE_DEVICES.
"""

import importlib
import pkgutil
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from parl_agents.extras import require
from parl_agents.porting import notes
from parl_agents.porting.dialect import FLUID
from parl_agents.porting.launch import old_paddle, rewrite
from parl_agents.porting.sources import within
from parl_agents.porting.traps import TRAPS

_HERE = "parl_agents.porting"
_PATCHES = {
    "parl_agents.compat": f"{_HERE}.launch.stock:patch",
    "paddle": f"{_HERE}.launch.tensors:patch",
    "parl.env": f"{_HERE}.launch.stock:patch_wrappers",
}
_NEEDS = {
    "parl.utils.tensorboard": ("tensorboardX", "tensorboard"),
    "parl.env.atari_wrappers": ("cv2", "atari"),
}


def install() -> None:
    for name in [name for name in sys.modules if within(name, "gym", "parl.env")]:
        del sys.modules[name]  # a notebook may have tried them already
    sys.meta_path.insert(0, _Finder())
    for name in [name for name in _PATCHES if name in sys.modules]:
        _patch(name)
    if any(within(name, "parl") for name in sys.modules):
        importlib.import_module("parl_agents.compat")  # it repairs a plain import that came first


class _Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if within(name, "gym"):
            return _made(name, pkgutil.resolve_name(f"{_HERE}.old_gym.modules:filler")(name))
        if within(name, "paddle.fluid") or (within(name, *FLUID) and not old_paddle.is_chosen):
            return _made(name, old_paddle.fill)
        if name == "parl" and "parl_agents.compat" not in sys.modules:
            return _made(name, _swap_in_parl)
        if within(name, "parl.remote") and name != "parl.remote.exceptions":
            links = TRAPS["xparl"].both_links
            raise ImportError(f"{name} is part of xparl, which is not loaded; see {links}")
        if name in _NEEDS:
            require(*_NEEDS[name])
        spec = PathFinder.find_spec(name, path)
        if not (spec and spec.origin and type(spec.loader) is SourceFileLoader):
            return None
        if name in _PATCHES:
            spec.loader = _Patching(name, spec.origin)
        # PARL's replay memory is rewritten like the user's code, since scripts give it rewards of shape [1].
        elif name == "parl.utils.replay_memory" or (
            notes.is_users(spec.origin) and name not in sys.builtin_module_names
        ):
            spec.loader = _Rewriting(name, spec.origin)
        else:
            return None
        return spec


class _Rewriting(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Bypass the bytecode cache, so that plain `python` never loads rewritten code."""
        return rewrite.compiled(self.path)


class _Patching(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _patch(self.name)


class _Filling:
    def __init__(self, fill: Callable[[ModuleType], Any]) -> None:
        self.exec_module = fill

    def create_module(self, spec: ModuleSpec) -> None:
        return None


def _made(name: str, fill: Callable[[ModuleType], Any] | None) -> ModuleSpec | None:
    """The spec of a module that has no file, and whose contents `fill` sets."""
    if fill is None:
        return None
    loader: Any = _Filling(fill)
    return ModuleSpec(name, loader, is_package=True)


def _swap_in_parl(placeholder: ModuleType) -> None:
    del sys.modules["parl"]
    importlib.import_module("parl_agents.compat")


def _patch(name: str) -> None:
    pkgutil.resolve_name(_PATCHES[name])()
    old_paddle.patch(name)
