"""A pool whose lanes are shared out among the subprocesses of Gymnasium's AsyncVectorEnv."""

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
from typing import Any

import gymnasium
import numpy as np

from parl_agents.core import Row, State
from parl_agents.envs.actions import Action
from parl_agents.envs.pool import EnvPool, Step
from parl_agents.envs.spaces import Fields
from parl_agents.errors import EnvCrash, InputError

CLOSING_SECONDS = 3
# A scheduler's SIGTERM reaches every process, and the run needs its workers to finish the update and save.
TERMINATION_SECONDS = 8


class Shard(gymnasium.Env):
    """What a worker holds. Its lanes are made on first use, as the parent builds one to look at."""

    observation_space = action_space = gymnasium.spaces.Discrete(1)

    def __init__(self, make: Callable[[], EnvPool], index: int) -> None:
        self._make, self._index = make, index
        self._pool: EnvPool | None = None

    def perform(self, method: str, arguments: list[tuple[Any, ...]]) -> tuple[Any, Any, list[str]]:
        """The result or the failure of one of the pool's methods, and what it warned of."""
        failure: Exception | None
        with warnings.catch_warnings(record=True) as said:
            try:
                if self._pool is None:
                    _follow_parent()
                    self._pool = self._make()
                result, failure = getattr(self._pool, method)(*arguments[self._index]), None
            except InputError as error:
                result, failure = None, type(error)(str(error))
            except Exception:
                result, failure = None, _Traceback(traceback.format_exc())
        return result, failure, [str(warning.message) for warning in said]

    def close(self) -> None:
        if self._pool:
            self._pool.close()


class WorkerPool:
    """Gives what an EnvPool of the same size gives."""

    def __init__(self, make: Callable[[int], EnvPool], size: int, workers: int) -> None:
        self.size = size
        shares = np.array_split(np.arange(size), min(workers, size))
        self._shares = [slice(int(lanes[0]), int(lanes[-1]) + 1) for lanes in shares]
        shards = [partial(Shard, partial(make, len(lanes)), index) for index, lanes in enumerate(shares)]
        try:  # not daemons, so that a simulator may start processes of its own
            self._vector = gymnasium.vector.AsyncVectorEnv(shards, shared_memory=False, daemon=False)
        except (EOFError, ConnectionError) as error:
            raise EnvCrash(
                "a worker ended as it started. Where processes are spawned, as on Windows and macOS, a "
                'script must call train under `if __name__ == "__main__":`'
            ) from error
        self._is_waiting = False
        try:
            self._call("take_episodes")  # makes the lanes, side by side
        except BaseException:
            self.close()
            raise

    def reset(self, seeds: Sequence[int]) -> Fields:
        return _joined(self._call("reset", lambda share: (seeds[share],)))

    def restart(self, lanes: Sequence[int] | np.ndarray) -> Fields:
        def own(share: slice) -> tuple[list[int]]:
            return ([lane - share.start for lane in lanes if share.start <= lane < share.stop],)

        return _joined(self._call("restart", own))

    def step(self, action: Action, live: np.ndarray | None = None) -> Step:
        results = self._call(
            "step", lambda share: (_rows(action, share), None if live is None else live[share])
        )
        obs, *outcome = zip(*results, strict=True)
        reward, terminated, truncated = map(np.concatenate, outcome)
        return _joined(obs), reward, terminated, truncated

    def take_episodes(self) -> list[tuple[int, Row]]:
        shares = zip(self._shares, self._call("take_episodes"), strict=True)
        return [(share.start + lane, numbers) for share, ended in shares for lane, numbers in ended]

    def was_interrupted(self) -> bool:
        return False

    def state_dict(self) -> State:
        states = self._call("state_dict")
        lists = {key: [item for state in states for item in state[key]] for key in ("starts", "actions")}
        return lists | {"obs": _joined([state["obs"] for state in states])}

    def replay(self, state: State) -> bool:
        return all(self._call("replay", lambda share: ({key: _rows(v, share) for key, v in state.items()},)))

    def close(self) -> None:
        vector = self._vector
        for pipe in vector.parent_pipes:
            with suppress(OSError, AttributeError):  # its worker has gone
                pipe.send(("close", None))
        # Its own `close` would wait for ever on a worker that hangs, and fail on one that has died.
        deadline = time.monotonic() + (CLOSING_SECONDS if self._is_waiting else 10 * CLOSING_SECONDS)
        for process in vector.processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
            process.join()
        for pipe in filter(None, vector.parent_pipes):
            pipe.close()
        vector.closed = True

    def _call(
        self, method: str, arguments: Callable[[slice], tuple[Any, ...]] = lambda share: ()
    ) -> list[Any]:
        self._is_waiting = True
        try:
            answers = self._vector.call("perform", method, [arguments(share) for share in self._shares])
        except (EOFError, ConnectionError):
            raise EnvCrash(self._death()) from None
        self._is_waiting = False
        for index, (_, failure, said) in enumerate(answers):
            for message in said:
                warnings.warn(message, stacklevel=1)
            if isinstance(failure, InputError):
                raise failure
            if failure:
                raise EnvCrash(f"the environment in worker {index} raised the exception above") from failure
        return [result for result, _, _ in answers]

    def _death(self) -> str:
        processes = self._vector.processes
        multiprocessing.connection.wait([process.sentinel for process in processes], CLOSING_SECONDS)
        for index, process in enumerate(processes):
            process.join(0.05)
            if (code := process.exitcode) is not None:
                how = (
                    f"was killed by {signal.Signals(-code).name}"
                    if code < 0
                    else f"exited with status {code}"
                )
                lanes = self._shares[index]
                who = f"worker {index} (process {process.pid}, lanes {lanes.start} to {lanes.stop - 1})"
                return f"{who} died: it {how}"
        return "a worker stopped answering"


class _Traceback(Exception):
    """Of an exception in a worker, as text, since the exception itself may not survive the pipe."""


def _follow_parent() -> None:
    """In a worker: leave Ctrl-C to the run, and do not outlive it."""

    def end_after(seconds: float, wait: Callable[[], object] = lambda: None) -> None:
        def end() -> None:
            wait()
            time.sleep(seconds)
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

        threading.Thread(target=end, daemon=True).start()

    parent = multiprocessing.parent_process()
    assert parent
    end_after(1, parent.join)
    signal.set_wakeup_fd(-1)  # a forked worker has the run's
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *details: end_after(TERMINATION_SECONDS))
    if os.name == "posix":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)


def _rows(values: Any, share: slice) -> Any:
    return {name: part[share] for name, part in values.items()} if isinstance(values, dict) else values[share]


def _joined(parts: Sequence[Fields]) -> Fields:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
