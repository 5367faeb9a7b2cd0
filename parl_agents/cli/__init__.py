"""The `parl-agents` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import importlib
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from parl_agents.errors import InputError
from parl_agents.startup import collect_garbage_rarely

COMMANDS = {
    "train": "train a policy, or resume a run",
    "evaluate": "score, watch or record a policy",
    "export": "write a policy for use without this package",
    "plot": "draw the learning curves of several runs",
    "data": "inspect and convert episode datasets",
}


def main(argv: Sequence[str] | None = None) -> int:
    collect_garbage_rarely()
    words = [_hyphenated(word) for word in (sys.argv[1:] if argv is None else argv)]
    parser = argparse.ArgumentParser(
        prog="parl-agents", description="Reinforcement learning on Paddle and PARL."
    )
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:  # only this command pays for its imports
            command = importlib.import_module(f"{__name__}.{name}")
            command.add_arguments(subparser)
    args = parser.parse_args(words)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_note
            return command.run(args)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _show_note(message: Warning | str, *origin: Any, **more: Any) -> None:
    print(f"note: {message}", file=sys.stderr)


def _hyphenated(word: str) -> str:
    """Accept PARL's spelling, --max_episodes."""
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word
