"""One subprocess of a SubprocVecEnv: the parent's handle on it, and the server that runs in it."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from gymnasium.vector.utils import CloudpickleWrapper

from parl_agents.envs.vector.base import Options, Step, VecEnv
from parl_agents.envs.vector.failures import ErrorBudget, Guard
from parl_agents.errors import EnvCrash, InputError
from parl_agents.generators import derived_seed, seed_globals
from parl_agents.types import Fields

CLOSING_SECONDS = 3


class Answer(NamedTuple):
    result: Any
    failure: Exception | None
    warnings: list[str]
    errors: list[str]  # failures of the environment, each of which lost an episode


class _Traceback(Exception):
    """The traceback of an exception in a worker, as text, since the exception itself may not pickle."""


class Worker:
    """The parent's end of one subprocess."""

    def __init__(self, number: int, make: Callable[[], VecEnv], rows: slice, options: Options) -> None:
        self.number = number
        self._make = make
        self.rows = rows
        self._options = options
        self._seed = derived_seed(rows)
        self.is_busy = False
        self._start(None)

    def send(self, request: tuple[str, tuple[Any, ...]]) -> None:
        self._request = request
        self.is_busy = True
        if request[0] == "reset":
            self._seed = request[1][0][0]
        with suppress(OSError):  # it has died, which `answer` reports
            self._pipe.send(request)

    def answer(self) -> Answer:
        what = f"{self._request[0]}()" if self._request[0] in ("step", "reset") else "set-up"
        while (answer := Guard()(f"{what} in worker {self.number}", self._receive)) is None:
            self._options.errors.spend(EnvCrash(self._describe_death()))
            self.end(0)
            self._seed = derived_seed(self._seed, len(self._options.errors.spent))
            self._start([derived_seed(self._seed, row) for row in range(self.rows.start, self.rows.stop)])
            self.send(self._request)
        self.is_busy = False
        return answer

    def end(self, deadline: float) -> None:
        self._process.join(max(deadline - time.monotonic(), 0))
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _start(self, recovery_seeds: list[int] | None) -> None:
        self._pipe, other_end = multiprocessing.Pipe()
        make_server: Any = partial(_Server, self._make, self._options.errors, recovery_seeds)
        # Not a daemon, so that a simulator may start processes of its own.
        self._process = multiprocessing.Process(
            target=_serve, args=(CloudpickleWrapper(make_server), other_end)
        )
        self._process.start()
        other_end.close()

    def _receive(self) -> Answer | None:
        """Return None if the worker has died. Its own child processes may keep the pipe open after that."""
        while not self._pipe.poll(1):
            if not self._process.is_alive():
                return None
        try:
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            return None

    def _describe_death(self) -> str:
        self._process.join(CLOSING_SECONDS)
        code = self._process.exitcode or 0
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
        if self._request[0] == "rejoin":
            how += (
                " as it started. Where processes are spawned, as on Windows and macOS, a script must call "
                'train under `if __name__ == "__main__":`'
            )
        elif code == 1 and self._options.timeout:
            how += ", as it does when C code outlasts --step-timeout"
        rows = f"environments {self.rows.start} to {self.rows.stop - 1}"
        return f"worker {self.number} (process {self._process.pid}, {rows}) died: it {how}"


class _Server:
    """The worker's end. One that replaces a dead worker begins with new episodes, from `recovery_seeds`."""

    def __init__(
        self, make: Callable[[], VecEnv], errors: ErrorBudget, recovery_seeds: list[int] | None
    ) -> None:
        self._make = make
        self._errors = errors
        self._recovery_seeds = recovery_seeds
        self._envs: VecEnv | None = None

    def answer(self, method: str, arguments: tuple[Any, ...]) -> Answer:
        result = None
        failure = None
        errors = list[str]()
        with warnings.catch_warnings(record=True) as caught, self._errors.forwarding(errors):
            try:
                result = self._perform(method, arguments)
            except InputError as error:
                failure = type(error)(str(error))
            except Exception:
                failure = _Traceback(traceback.format_exc())  # type: ignore[assignment]
        return Answer(result, failure, [str(warning.message) for warning in caught], errors)

    def _perform(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if self._envs is None:
            self._envs = self._make()
            if self._recovery_seeds:
                self._reset(self._recovery_seeds)
                if method in ("reset", "restore"):  # asking the same again might kill this one too
                    self._recovery_seeds = None
                    return self._envs.obs if method == "reset" else False
        if method == "step" and self._recovery_seeds:
            self._recovery_seeds = None
            return Step.without_experience(self._envs.obs, self._envs.size)
        if method == "reset":
            self._recovery_seeds = None
            return self._reset(*arguments)
        return getattr(self._envs, method)(*arguments)

    def _reset(self, seeds: Sequence[int]) -> Fields:
        assert self._envs
        seed_globals(seeds[0])  # a forked worker has its parent's
        return self._envs.reset(seeds)


def _serve(make_server: Callable[[], _Server], pipe: multiprocessing.connection.Connection) -> None:
    _follow_parent()
    Guard.may_end_process = True
    server = make_server()
    method = ""
    with suppress(EOFError, ConnectionError):
        while method != "close":
            method, arguments = pipe.recv()
            pipe.send(server.answer(method, arguments))


def _follow_parent() -> None:
    """In a worker: leave signals to the run, and do not outlive it.

    Ctrl-C and a scheduler's SIGTERM reach every process, and the run needs its workers to finish the update.
    """
    parent = multiprocessing.parent_process()
    assert parent

    def end_with_parent() -> None:
        parent.join()
        time.sleep(1)  # time for an idle worker to exit by itself
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.set_wakeup_fd(-1)  # a forked worker has the run's
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A simulator must be able to terminate its own processes, which would inherit SIG_IGN.
    signal.signal(signal.SIGTERM, lambda *details: None)
    if os.name == "posix":
        os.register_at_fork(after_in_child=partial(signal.signal, signal.SIGTERM, signal.SIG_DFL))
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
