"""Optional dependencies, imported on use."""

import importlib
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
