"""Ctrl-C and SIGTERM as a request to stop, so that a run ends between updates and can be saved."""

import os
import signal
import threading
from typing import Any


class StopRequest:
    """Inside `with`, a signal sets `signal`, and a second Ctrl-C raises KeyboardInterrupt."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "StopRequest":
        if threading.current_thread() is threading.main_thread():  # no other thread can take signals
            self._previous = {
                kind: signal.signal(kind, self._handle) for kind in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def __exit__(self, *exception: Any) -> None:
        for kind, handler in self._previous.items():
            signal.signal(kind, signal.SIG_DFL if handler is None else handler)

    def _handle(self, kind: int, frame: Any) -> None:
        if self.signal == kind == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = kind
        # Unbuffered, because the signal may have arrived in the middle of a print.
        os.write(2, b"\nStopping after this update. Ctrl-C again stops at once, at the last checkpoint.\n")
