"""Removed names of NumPy and Python, served to the user's code and to old simulators that ask for them."""

import functools
import importlib
import pkgutil
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from parl_agents.porting.notes import note
from parl_agents.porting.renamed import NAMES, in_words

# These libraries test for old names to tell versions apart, so they must not find them.
_CURRENT = {"numpy", "scipy", "paddle", "gymnasium", "matplotlib", "pandas", "ray", "torch", "IPython"}


def install() -> None:
    for name in NAMES:
        module = importlib.import_module(name)
        vars(module)["__getattr__"] = functools.partial(_look_up, module, vars(module).get("__getattr__"))


def _look_up(module: ModuleType, fallback: Callable[[str], Any] | None, name: str) -> Any:
    caller = sys._getframe(1)
    asker = caller.f_globals.get("__name__", "").partition(".")[0]
    # Serve only a name that is written out in the caller's code. `hasattr` and `getattr` only test for it.
    is_use = name in caller.f_code.co_names and asker not in _CURRENT
    if is_use and (new := NAMES[module.__name__].get(name)):
        note("removed-name", in_words(f"{module.__name__}.{name}", new))
        path = new.lstrip("-")
        value = pkgutil.resolve_name(path if "." in path or path == "math" else f"builtins.{path}")
        return -value if new.startswith("-") else value
    if fallback:
        return fallback(name)
    raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}", name=name, obj=module)
