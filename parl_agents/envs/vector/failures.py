"""Simulators that raise, hang or die: every call into one goes through a Guard."""

import faulthandler
import itertools
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from parl_agents.console import say
from parl_agents.errors import EnvCrash, InputError
from parl_agents.generators import PrivateStreams
from parl_agents.redaction import safe_message

FIRST_REPORT_SECONDS = 30.0
GRACE_SECONDS = 1  # after a timeout, the wait before a worker that is stuck in C code is ended
_call_numbers = itertools.count()


class LostEpisode(UserWarning):
    """A simulator failed, and --max-env-errors lets the work go on."""


class ErrorBudget:
    """Counts tolerated failures, each of which loses an episode. A run's environments share one."""

    def __init__(self, limit: int = 0) -> None:
        self.limit = limit
        self.spent = list[str]()

    def spend(self, error: Exception) -> None:
        """Note the error, or raise it if there have been too many."""
        if not self.limit:
            raise error
        if len(self.spent) >= self.limit:
            message = f"{error}, after the {self.limit:,} errors that --max-env-errors allows"
            raise type(error)(message) from error.__cause__
        self.spent.append(safe_message(with_cause(error)))
        message = (
            f"an episode is lost ({len(self.spent):,} of --max-env-errors {self.limit:,}): {self.spent[-1]}"
        )
        warnings.warn(message, LostEpisode, stacklevel=1)

    @contextmanager
    def forwarding(self, descriptions: list[str]) -> Iterator[None]:
        """In a subprocess, collect the new failures in `descriptions`, for the parent to count and report."""
        before = len(self.spent)
        warnings.simplefilter("ignore", LostEpisode)
        try:
            yield
        finally:
            descriptions += self.spent[before:]


def with_cause(error: Exception) -> str:
    return str(error).replace("the exception above", f"{type(error.__cause__).__name__}: {error.__cause__}")


class Guard:
    """Calls a simulator within the timeout and its own random streams. Its exceptions become EnvCrash."""

    may_end_process = False  # true in a worker, which the parent replaces

    def __init__(self, timeout: float | None = None, streams: PrivateStreams | None = None) -> None:
        self.timeout = timeout
        self.streams = streams

    def __call__(self, what: str, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        _number = next(_call_numbers)  # lets `reporting_hangs` tell one long call from many short ones
        try:
            if not (self.timeout or self.streams):
                return function(*arguments, **options)
            with ExitStack() as stack:
                if self.streams:
                    stack.enter_context(self.streams)
                if self.timeout:
                    _set_deadline(self.timeout, stack)
                return function(*arguments, **options)
        except (InputError, EnvCrash):
            raise
        except _Timeout:
            raise EnvCrash(
                f"the environment's {what} took longer than --step-timeout {self.timeout:g}"
            ) from None
        except Exception as error:
            raise EnvCrash(f"the environment raised the exception above in {what}") from error


class _Timeout(BaseException):
    """Not an Exception, which the simulator or a wrapper might catch."""


def can_interrupt() -> bool:
    return hasattr(signal, "SIGALRM") and threading.current_thread() is threading.main_thread()


def _set_deadline(seconds: float, stack: ExitStack) -> None:
    def interrupt(*details: Any) -> None:
        raise _Timeout

    if Guard.may_end_process:
        faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=2)
        stack.callback(faulthandler.cancel_dump_traceback_later)
    if can_interrupt():
        previous = signal.signal(signal.SIGALRM, interrupt)
        stack.callback(signal.signal, signal.SIGALRM, previous or signal.SIG_DFL)
        stack.callback(signal.setitimer, signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_REAL, seconds)


@contextmanager
def reporting_hangs() -> Iterator[None]:
    """Print a message when a call into a simulator takes long, and again each time that the wait doubles."""
    is_over = threading.Event()
    watched = threading.get_ident()

    def watch() -> None:
        number = None
        since = 0.0
        due = 0.0
        while not is_over.wait(FIRST_REPORT_SECONDS / 10):
            call = _running_call(watched)
            if call and call.number != number:
                number = call.number
                since = time.monotonic()
                due = FIRST_REPORT_SECONDS
            elif call and time.monotonic() - since >= due:
                say(
                    f"The environment's {call.what} has not returned for {due:g} s, at {call.place}. "
                    "--step-timeout limits that."
                )
                due *= 2

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()


class _Call(NamedTuple):
    """A running call, as plain values. A kept frame would have its objects freed late, on another thread."""

    number: int
    what: str
    place: str


def _running_call(thread: int) -> _Call | None:
    frame = innermost = sys._current_frames().get(thread)
    while frame and frame.f_code is not Guard.__call__.__code__:
        frame = frame.f_back
    if not (frame and innermost):
        return None
    place = f"{innermost.f_code.co_filename} line {innermost.f_lineno}"
    return _Call(frame.f_locals.get("_number", -1), frame.f_locals["what"], place)
