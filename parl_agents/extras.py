"""Lazy imports, of optional packages and of the heavy parts of this one."""

import importlib.util
from collections.abc import Callable
from importlib import metadata
from typing import Any

from parl_agents.errors import InputError


class MissingExtra(InputError, ImportError):
    """A feature needs a package that is not installed, or another version of one."""


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"this needs {module}, which did not import ({error}). {how_to_add(extra)}"
        ) from error


def how_to_add(extra: str) -> str:
    """The pip command for an extra. With a GPU build of Paddle, it avoids reinstalling the CPU build."""
    if not device_build():
        return f'In the parl-agents checkout, run: pip install -e ".[{extra}]"'
    from packaging.requirements import Requirement

    wanted = [
        f'"{text.partition(";")[0].strip()}"'
        for text in metadata.requires("parl-agents") or ()
        if (marker := Requirement(text).marker) and marker.evaluate({"extra": extra})
    ]
    return f"Run: pip install {' '.join(wanted)}"


def device_build() -> str | None:
    """The name of an installed build of Paddle for a GPU or another device, such as paddlepaddle-gpu."""
    names = (package.name.lower().replace("_", "-") for package in metadata.distributions() if package.name)
    return next((name for name in names if name.startswith("paddlepaddle-")), None)


def on_first_use(package: str, **homes: str) -> Callable[[str], Any]:
    """Make a package's `__getattr__`, which imports each name in `homes` from its submodule on first use.

    Submodules are attributes too, as they would be if the package had imported them.
    """

    def find(name: str) -> Any:
        if name in homes:
            return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
        if name.isidentifier() and not name.startswith("_") and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
