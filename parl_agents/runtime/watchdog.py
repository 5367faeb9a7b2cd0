"""A separate process that enforces SIGTERM, even if a simulator's C code never returns to Python.

The parent's signals arrive on standard input, a byte each, from `signal.set_wakeup_fd`. After a SIGTERM, the
watchdog repeats that signal so that the parent can check for a hang. It kills a parent that stops answering.
"""

import os
import select
import signal
import sys
import time

ALIVE, BUSY, FREE = 200, 201, 202  # from the parent; no signal has these numbers
ASK_EVERY_SECONDS = 3
SILENCE_SECONDS = 15


def watch(parent: int) -> None:
    heard = asked = None
    busy = False
    while os.getppid() == parent:
        messages = os.read(0, 1024) if select.select([0], [], [], 1)[0] else None
        if messages == b"":
            return
        now = time.monotonic()
        for message in messages or b"":
            busy = {BUSY: True, FREE: False}.get(message, busy)
            if message == signal.SIGTERM and heard is None:
                heard = asked = now
            elif message in (ALIVE, FREE) and heard is not None:
                heard = now
        if heard is None or asked is None or busy:
            continue
        if now - heard > SILENCE_SECONDS:
            os.kill(parent, signal.SIGKILL)
        elif now - asked >= ASK_EVERY_SECONDS:
            os.kill(parent, signal.SIGTERM)
            asked = now


if __name__ == "__main__":
    watch(int(sys.argv[1]))
