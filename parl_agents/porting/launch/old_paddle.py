"""Serving `paddle.fluid`. It is loaded on first use, and PARL uses it only for a 1.x program."""

import importlib
import pkgutil
import sys
from types import ModuleType
from typing import Any

from parl_agents.porting import dialect, notes
from parl_agents.porting.sources import Script

_FLUID = "parl_agents.porting.fluid"
_COMPAT = "parl_agents.compat"

is_chosen = False
_unchecked: list[Script] = []


def choose(sources: list[Script]) -> None:
    """Treat the program as PARL 1.x from here on. Unsupported fluid calls in `sources` will be reported."""
    global is_chosen
    _unchecked.extend(sources)
    if not is_chosen:
        is_chosen = True
        if imported := [name for name in (_COMPAT, "paddle") if name in sys.modules]:
            patch(imported[0])


def patch(name: str) -> None:
    """Called after the library `name` is imported. For a 1.x program, switch PARL to its fluid backend."""
    if is_chosen and name == "paddle":
        importlib.import_module(_COMPAT)
    if not (is_chosen and name == _COMPAT):
        return
    pkgutil.resolve_name(f"{_FLUID}.backend:patch")()
    while _unchecked:
        source = _unchecked.pop(0)
        for node, call in dialect.fluid_calls(source):
            if call.startswith("paddle.fluid.") and _find(call) is None:
                notes.report(notes.Note("fluid-call", str(source.path), node.lineno, f"It is `{call}`."))


def fill(module: ModuleType) -> None:
    def look_up(name: str) -> Any:
        if name == "__all__":
            names = _find(module.__name__)
            return [each for each in names or () if not isinstance(names[each], dict)]
        if name.startswith("__"):
            raise AttributeError(name)
        whole = f"{module.__name__}.{name}"
        found = _find(whole) if whole.startswith("paddle.") else None
        if isinstance(found, dict):
            return importlib.import_module(whole)
        return _NotCovered(whole) if found is None else found

    vars(module)["__getattr__"] = look_up


def _find(name: str) -> Any:
    return pkgutil.resolve_name(f"{_FLUID}.names:find")(name)


class _NotCovered:
    """Stands in for an unsupported fluid name. Importing it works; calling or subclassing it raises."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise notes.CannotBridge("fluid-call", *notes.place(), f"It is `{self._name}`.")

    __call__ = __mro_entries__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _NotCovered(f"{self._name}.{name}")
