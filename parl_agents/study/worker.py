"""One run of a sweep, as a process: its options come as a line of input, and events go out as lines of JSON.

When its input closes, as it does if the sweep is killed, the run is saved and the process ends.
"""

import json
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from parl_agents.config import spent_share
from parl_agents.console import say, show_traceback
from parl_agents.errors import InputError
from parl_agents.redaction import safe_message
from parl_agents.startup import collect_garbage_rarely
from parl_agents.storage import tree
from parl_agents.storage.folder import LAST, LOCK
from parl_agents.types import Row

LOCK_SECONDS = 60  # for the process of a killed sweep to save the run and leave
SEND_EVERY_SECONDS = 0.5


def main(folder: Path, cores: int) -> None:
    collect_garbage_rarely()
    events = os.dup(1)
    os.dup2(2, 1)  # an environment may print

    def send(**event: Any) -> None:
        with suppress(OSError):
            os.write(events, f"{json.dumps(event)}\n".encode())

    def note(message: Any, *origin: Any, **more: Any) -> None:
        say(f"note: {message}")
        send(note=str(message))

    options = tree.from_json(sys.stdin.readline())
    threading.Thread(target=_stop_when_closed, args=[_take_stdin()], daemon=True).start()
    from parl_agents.api import train
    from parl_agents.nn import two_cores

    two_cores.has_spare_core = cores > 1
    warnings.showwarning = note
    try:
        result = train(**options, **_output_or_resume(folder), callbacks=_reporter(send))
        send(result={name: getattr(result, name) for name in ("score", "val_loss", "solved", "steps")})
    except KeyboardInterrupt:
        pass
    except Exception as error:
        show_traceback(type(error), error, error.__traceback__)
        cause = error if isinstance(error, InputError | OSError) else repr(error.__cause__ or error)
        send(error=safe_message(str(cause)))


def _take_stdin() -> int:
    """Move standard input to a private descriptor.

    On Windows, a library that inspects standard input as it loads hangs while a thread is reading from it.
    """
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return pipe


def _stop_when_closed(pipe: int) -> None:
    with suppress(OSError):
        os.read(pipe, 1)
    signal.raise_signal(signal.SIGTERM)


def _output_or_resume(folder: Path) -> dict[str, Any]:
    """The keyword of `train` for this folder: `resume` if it holds a checkpoint, and otherwise `output`."""
    if not folder.is_dir():
        return {"output": folder}
    with FileLock(folder / LOCK, timeout=LOCK_SECONDS):
        return {"resume" if (folder / LAST).exists() else "output": folder}


def _reporter(send: Callable[..., None]) -> Callable[[Row, Any], None]:
    sent_at = 0.0

    def report(row: Row, agent: Any) -> None:
        nonlocal sent_at
        objective = row.get("eval_mean", -row["val_loss"] if "val_loss" in row else None)
        if objective is not None or time.monotonic() - sent_at > SEND_EVERY_SECONDS:
            sent_at = time.monotonic()
            send(spent=min(spent_share(agent.header["config"], row), 1), objective=objective)

    return report


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
