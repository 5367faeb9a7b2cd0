"""Messages and progress on standard error. A closed pipe never stops the work."""

import errno
import os
import sys
import time
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any, TextIO

from parl_agents.redaction import safe_message

LINE_EVERY_SECONDS = 30


class SafeStream:
    """A stream that drops what cannot be written."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._attempt(self._stream.write, text)
        except UnicodeEncodeError as error:  # a pipe on Chinese Windows is GBK
            encoding = self._stream.encoding or error.encoding
            self._attempt(self._stream.write, text.encode(encoding, "backslashreplace").decode(encoding))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., Any], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            if error.errno in (errno.EPIPE, errno.EIO):  # gone for good; Python's last flush would fail too
                with open(os.devnull, "w") as nowhere:
                    os.dup2(nowhere.fileno(), self._stream.fileno())


def say(message: str) -> None:
    """Print a line to standard error, above the progress bar and without secrets."""
    message = safe_message(message)
    if _can_redraw():
        from tqdm import tqdm

        tqdm.write(message, file=SafeStream(sys.stderr))
    else:
        print(message, file=SafeStream(sys.stderr))


def show_traceback(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
    say("".join(traceback.format_exception(kind, error, frames)).rstrip())


def _can_redraw() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules


class ProgressBar:
    """A bar in a terminal or notebook, and an occasional line in a file or pipe."""

    def __init__(self, total: int, unit: str, shown: bool, done: int = 0) -> None:
        self._bar = None
        if shown and _can_redraw():
            from tqdm import tqdm

            self._bar = tqdm(total=total, initial=done, unit=f" {unit}", leave=False, miniters=0)
        self._total, self._unit = total, unit
        self._in_lines = shown and self._bar is None
        self._said_at = time.monotonic()

    def move_to(self, done: float) -> None:
        done = min(done, self._total)
        if self._bar is not None:
            self._bar.n = done
            self._bar.update(0)
        if self._in_lines and (done == self._total or time.monotonic() - self._said_at >= LINE_EVERY_SECONDS):
            self._said_at = time.monotonic()
            say(f"{done:,}/{self._total:,} {self._unit} ({done / self._total:.0%})")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
