"""What is optional is imported on use: other packages, and parts of this one."""

import importlib.util
from collections.abc import Callable
from typing import Any

from parl_agents.errors import InputError


class MissingExtra(InputError, ImportError):
    """A feature needs a package that is not installed."""


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"this needs {module}, which did not import ({error}). "
            f'In the parl-agents checkout, run: pip install -e ".[{extra}]"'
        ) from error


def on_first_use(package: str, **homes: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, which takes each of these names from the submodule given for it.

    Submodules are attributes too, as they would be if the package had imported them.
    """

    def find(name: str) -> Any:
        if name in homes:
            return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)
        if name.isidentifier() and not name.startswith("_") and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
