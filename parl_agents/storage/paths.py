"""Absolute paths in a run's settings. A policy file leaves them out, and they follow a moved project."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from parl_agents.redaction import HIDDEN, map_text
from parl_agents.types import State

# A value, or the ARG of a wrapper's module:Name:ARG, up to the last part of the path.
_FOLDER = re.compile(r"^([\w.]+:\w+:|\w+=)?(?:(?:file://)?/[^/]+/|[A-Za-z]:[\\/]|\\\\\w)(?:.*[\\/](?=.))?")


def hide_paths(settings: Any) -> Any:
    """Hide the folders of each absolute path, and keep its last part."""
    return map_text(settings, lambda text: _FOLDER.sub(rf"\1{HIDDEN}/", text))


def reveal_paths(config: State, of_run: State) -> State:
    """Restore the hidden paths in a policy's settings from those of its run's last checkpoint."""

    def reveal(value: Any, known: Any) -> Any:
        if isinstance(value, dict) and isinstance(known, dict):
            return {key: reveal(member, known.get(key)) for key, member in value.items()}
        return known if hide_paths(known) == value else value

    return dict(reveal(config, of_run))


def follow_move(config: State, saved_in: str, now_in: Path) -> State:
    """Update the paths of a run that has moved, wherever a file exists at the same place relative to it."""

    def follow(text: str) -> str:
        with suppress(ValueError):  # on another drive
            moved = os.path.abspath(now_in / os.path.relpath(text, saved_in)) if os.path.isabs(text) else ""
            if os.path.exists(moved):
                return moved
        return text

    return config if os.path.abspath(now_in) == saved_in else dict(map_text(config, follow))


def relative_to_here(settings: Any) -> Any:
    """Make the paths that lie inside the current folder relative to it."""
    here = os.path.join(os.getcwd(), "")
    return map_text(settings, lambda text: text.removeprefix(here))
