"""The launcher's notes. Each adaptation is reported once, with the user's line that needed it."""

import functools
import os
import re
import site
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from parl_agents.console import SafeStream
from parl_agents.errors import InputError
from parl_agents.notebook import ipython_shell
from parl_agents.porting.traps import TRAPS

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_LIBRARIES = [_PACKAGE, sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
# One change to the program fixes each of these traps, so only its first occurrence is reported.
_REPORTED_ONCE = {"import-parl", "import-gym", "parl-env", "compat-wrapper", "xparl", "set-dir", "fluid"}


class Note(NamedTuple):
    key: str
    file: str
    line: int
    detail: str


class CannotBridge(InputError):
    """The script does something that the launcher cannot adapt."""

    def __init__(self, key: str, file: str, line: int, detail: str = "") -> None:
        trap = TRAPS[key]
        text = " ".join(filter(None, [trap.problem, detail, trap.fix]))
        super().__init__(f"{shown(file, line)}: {text} See {trap.both_links}")


_first_notes: dict[tuple[str, str], Note] = {}
_reported: set[tuple[tuple[str, str, int], str]] = set()
_gave_chinese_link = False


@functools.cache
def is_users(file: str) -> bool:
    """Whether code is the user's own, and not an installed library's."""
    if file.startswith("<"):
        return not file.startswith("<frozen")
    path = Path(os.path.realpath(file))
    if any(path.is_relative_to(os.path.realpath(folder)) for folder in _LIBRARIES):
        return False
    return not any(path.relative_to(folder).parts[0] in _installed_in(folder) for folder in path.parents)


@functools.cache
def _installed_in(folder: Path) -> set[str]:
    """The packages and modules that an installer has put there, as with `pip install --target`."""
    records = [record.read_text("utf-8", "replace") for record in folder.glob("*.dist-info/RECORD")]
    return {re.split("[/,]", line)[0] for record in records for line in record.splitlines()}


def called_by_user(depth: int = 1) -> bool:
    """Whether the calling function was itself called directly from the user's code."""
    return is_users(sys._getframe(depth + 1).f_code.co_filename)


def place() -> tuple[str, int]:
    """The file and line of the innermost frame that runs the user's code."""
    frame: FrameType | None = sys._getframe(1)
    # A dataclass's generated `__init__` has no file, like a notebook's cell, so check its module's file too.
    while frame and not (
        is_users(frame.f_code.co_filename) and is_users(frame.f_globals.get("__file__") or "<")
    ):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)


def note(key: str, detail: str = "") -> None:
    report(Note(key, *place(), detail))


def report(entry: Note) -> None:
    key, file, line, detail = entry
    mark = (key, "", 0) if key in _REPORTED_ONCE else (key, file, line)
    if (mark, detail) not in _reported:
        _reported.add((mark, detail))
        listener(entry)


def shown(file: str, line: int) -> str:
    shell = ipython_shell()
    if cell := shell and shell.compile.format_code_name(file):
        return f"{cell[1]}:{line}"
    return f"{file.removeprefix(os.getcwd() + os.sep)}:{line}"


def _print(entry: Note) -> None:
    global _gave_chinese_link
    trap = TRAPS[entry.key]
    first = _first_notes.setdefault((entry.key, entry.detail), entry)
    text = f"as at {shown(first.file, first.line)} ({entry.key})"
    if entry.key == "layer-size":  # one for each layer, so it is kept to a line
        text = f"{entry.detail} ({entry.key})"
    elif first is entry:
        what = " ".join(filter(None, [trap.problem, entry.detail, f"The launcher {trap.adaptation}."]))
        text = f"{what}\n    Fix: {trap.fix} See {trap.link}"
        if not _gave_chinese_link:  # once is enough, as both pages have the same anchors
            _gave_chinese_link = True
            text += f"\n    In Chinese: {trap.chinese_link}"
    print(f"{shown(entry.file, entry.line)}: note: {text}", file=SafeStream(sys.stderr), flush=True)


listener: Callable[[Note], None] = _print  # a remote object's process passes its notes to the script's
