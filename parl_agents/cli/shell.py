"""What every command does alike: its parser, its exit status, and keeping standard output for its result."""

import argparse
import ctypes
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any, NoReturn, TypeVar

from parl_agents.console import SafeStream, say, show_traceback
from parl_agents.errors import InputError
from parl_agents.naming import CodeNotNamed, command_text
from parl_agents.redaction import escape_controls, hide_in_flags, safe_message
from parl_agents.startup import collect_garbage_rarely

COMMANDS = {
    "train": "train a policy, or resume a run",
    "check": "run an environment briefly, and list problems for training",
    "evaluate": "score, watch or record a policy",
    "export": "write a policy for use without this package",
    "sweep": "train several seeds of a grid of settings, or search for good ones",
    "compare": "score runs on fresh episodes, and compare their settings with error bars",
    "plot": "draw the learning curves of several runs",
    "data": "inspect, check, draw and convert episode datasets",
    "run": "run an old PARL script as it is",
    "port": "list what an old PARL script must change",
}
DEVICE_HELP = "where to compute: auto (the default), cpu, gpu, gpu:N, or what else this Paddle offers"
Entered = TypeVar("Entered", bound="Shell")


class Shell:
    """Runs one command. In `with Shell(...) as shell:`, a user's mistake becomes a message and a `status`.

    Only what is passed to `shell.show` reaches standard output. Everything else that is printed, even from C,
    goes to standard error. With --json and `own_process`, that lasts until the process exits.
    """

    def __init__(self, command: str, words: Sequence[str], own_process: bool) -> None:
        self.command = command
        self.status = 0
        self.words = [_hyphenated(word) for word in words]
        self._shown_words = hide_in_flags(self.words)  # this also hides their secrets in later messages
        self.parser = _Parser(f"parl-agents {command}", description=COMMANDS[command], allow_abbrev=False)
        if own_process:
            sys.excepthook = show_traceback
        self._stays_diverted = own_process and "--json" in self.words
        self._result = io.StringIO()
        self._stack = ExitStack()

    def parse(self) -> argparse.Namespace:
        with redirect_stdout(self._result):  # for --help
            return self.parser.parse_args(self.words)

    def show(self, text: object) -> None:
        print(escape_controls(str(text)), file=self._result)

    def __enter__(self: Entered) -> Entered:
        collect_garbage_rarely()
        self._stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *origin, **more: say(f"note: {message}")
        self._stack.enter_context(self._diverted())
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> bool:
        self._stack.close()
        if isinstance(error, InputError | OSError):
            say(f"error: {error}{self._corrected_command(error)}")
        self.status = {KeyboardInterrupt: 130, InputError: 2, OSError: 2}.get(
            _handled_kind(error), self.status
        )
        return _handled_kind(error) is not None

    @contextmanager
    def _diverted(self) -> Iterator[None]:
        sys.stdout.flush()
        output = os.dup(1)
        os.dup2(2, 1)
        try:
            with redirect_stdout(sys.stderr):
                yield
        finally:
            SafeStream(sys.stdout).flush()
            if os.name == "posix":
                ctypes.CDLL(None).fflush(None)  # what C code has printed is still in its buffer
            os.dup2(output, 1)
            os.close(output)
            print(self._result.getvalue(), end="", file=SafeStream(sys.stdout), flush=True)
            if self._stays_diverted:  # a simulator may say more as it is unloaded
                os.dup2(2, 1)

    def _corrected_command(self, error: Exception) -> str:
        words = error.words if isinstance(error, CodeNotNamed) else ()
        return f"\n  {command_text([self.command, *self._shown_words, *words])}" if words else ""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(safe_message(message))


def add_own_code(parser: argparse.ArgumentParser, *names: str) -> None:
    """Add the flags with which the user names a stored run's own code again."""
    for name in names:
        options: dict[str, Any] = {"action": "extend", "nargs": "+"} if name == "wrap" else {}
        text = f"your own code, if the run was trained with --{name}"
        parser.add_argument(f"--{name}", metavar="MODULE:NAME", help=text, **options)


def add_environment(parser: argparse.ArgumentParser) -> None:
    """The flags that say how to build and play an environment, for commands other than `train`."""
    add = parser.add_argument
    add(
        "--env-arg",
        action=KeyValues,
        dest="env_args",
        help="an argument of the environment's constructor; repeat for more",
    )
    add(
        "--mask",
        action=argparse.BooleanOptionalAction,
        help="keep to the environment's action mask (default: if it has one)",
    )
    add("--single-env", action="store_true", help="use one instance, if the simulator can exist only once")


class KeyValues(argparse.Action):
    """A dict, from a flag that is repeated with KEY=VALUE."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.metavar = "KEY=VALUE"

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        from parl_agents.envs.arguments import parse_arguments

        given = parse_arguments([values], option_string or "")
        setattr(namespace, self.dest, (getattr(namespace, self.dest, None) or {}) | given)


def _handled_kind(error: BaseException | None) -> Any:
    return next((kind for kind in (KeyboardInterrupt, InputError, OSError) if isinstance(error, kind)), None)


def _hyphenated(word: str) -> str:
    """Accept PARL's spelling, --max_episodes."""
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word
