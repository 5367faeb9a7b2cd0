"""A process that loads Matplotlib while a command loads Paddle. That saves a sixth of a CartPole run."""

import io
import pickle
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_START = (
    "import sys; sys.path[:] = sys.argv[1:]; import parl_agents.reporting.drawing_process as m; m.serve()"
)
_running: list[Any] = []


@contextmanager
def drawing_process() -> Iterator[None]:
    """Inside this block, `draw` runs in a child process. The child ends with its parent, even on a crash."""
    process = subprocess.Popen(
        [sys.executable, "-c", _START, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,  # after Ctrl-C, a run still draws its curve
    )
    _running.append(process)
    with process:
        try:
            yield
        finally:
            _running.clear()
            process.kill()


def draw(function: Callable[..., None], *arguments: Any) -> None:
    """Call `function` in the drawing process, or in this process if there is none or it fails."""
    if _running:
        process = _running.pop()
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            process.stdin.write(pickle.dumps((function, arguments)))
            for message in pickle.load(process.stdout):
                warnings.warn(message, stacklevel=1)
            _running.append(process)
            return
    function(*arguments)


def serve() -> None:
    answers = sys.stdout.buffer
    sys.stdout = sys.stderr
    from parl_agents.reporting.plots import new_figure

    new_figure(figsize=(1, 1)).add_subplot().figure.savefig(io.BytesIO())  # loads the fonts and the renderer
    while True:
        function, arguments = pickle.load(sys.stdin.buffer)
        with warnings.catch_warnings(record=True) as caught:
            function(*arguments)
        pickle.dump([str(warning.message) for warning in caught], answers)
        answers.flush()
