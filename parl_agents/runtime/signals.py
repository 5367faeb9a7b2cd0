"""Ctrl-C and SIGTERM as a request to stop, so that a run ends between updates and can be saved."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from types import FrameType
from typing import Any

from parl_agents.console import SafeStream
from parl_agents.runtime import watchdog

HUNG_SECONDS = 8
PACKAGE = str(Path(__file__).parents[1])
# Where our code waits for an environment.
WAITING_PLACES = (os.path.join(PACKAGE, "envs", ""), os.path.join(PACKAGE, "runtime", "remote.py"))


class StopRequest:
    """While `listening`, a signal sets `signal`, and a second Ctrl-C raises KeyboardInterrupt.

    After SIGTERM, a call to an environment that does not return ends the process at its last checkpoint.
    """

    def __init__(self) -> None:
        self.signal: int | None = None
        self._to_watchdog: int | None = None
        self._waiting_in: FrameType | None = None
        self._since = 0.0
        self._gave_up = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():  # no other thread can take signals
                # Ctrl-C reaches a whole pipeline, and the reader of our output dies first.
                stack.enter_context(redirect_stdout(SafeStream(sys.stdout)))  # type: ignore[type-var]
                stack.enter_context(redirect_stderr(SafeStream(sys.stderr)))  # type: ignore[type-var]
                kinds = [signal.SIGINT, signal.SIGTERM]
                if os.name == "posix" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
                    kinds.append(signal.SIGHUP)  # unless nohup ignores it
                for kind in kinds:
                    before = signal.signal(kind, self._handle)
                    stack.callback(signal.signal, kind, signal.SIG_DFL if before is None else before)
                if os.name == "posix":
                    stack.enter_context(self._watched())
            yield

    @contextmanager
    def patience(self) -> Iterator[None]:
        """Tell the watchdog that a long call, such as writing a large checkpoint, is not a hang."""
        self._tell(watchdog.BUSY)
        try:
            yield
        finally:
            self._tell(watchdog.FREE)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        command = [sys.executable, "-I", "-S", watchdog.__file__, str(os.getpid())]
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, **quiet) as process:
            assert process.stdin
            self._to_watchdog = process.stdin.fileno()
            os.set_blocking(self._to_watchdog, False)
            before = signal.set_wakeup_fd(self._to_watchdog, warn_on_full_buffer=False)
            try:
                yield
            finally:
                signal.set_wakeup_fd(before)
                self._to_watchdog = None
                process.kill()

    def _tell(self, message: int) -> None:
        if self._to_watchdog is not None:
            with suppress(OSError):
                os.write(self._to_watchdog, bytes([message]))

    def _handle(self, kind: int, frame: FrameType | None) -> None:
        if self.signal == kind == signal.SIGINT:
            raise KeyboardInterrupt
        if self.signal is None:
            _announce("Stopping after this update. Ctrl-C again stops at once, at the last checkpoint.")
        self.signal = kind
        if kind == signal.SIGTERM and not self._gave_up:
            self._look_for_hang(frame)

    def _look_for_hang(self, frame: FrameType | None) -> None:
        while frame and not frame.f_code.co_filename.startswith(PACKAGE):
            frame = frame.f_back
        is_waiting = frame is not None and frame.f_code.co_filename.startswith(WAITING_PLACES)
        if frame is not self._waiting_in or not is_waiting:
            self._waiting_in = frame
            self._since = time.monotonic()
        elif time.monotonic() - self._since > HUNG_SECONDS:
            self._gave_up = True  # if closing the environment hangs too, the watchdog kills the process
            _announce("The environment does not answer, so the run ends at its last checkpoint.")
            raise SystemExit(128 + signal.SIGTERM)
        self._tell(watchdog.ALIVE)


def _announce(message: str) -> None:
    with suppress(OSError):  # unbuffered, because the signal may have arrived in the middle of a print
        os.write(2, f"\n{message}\n".encode())
