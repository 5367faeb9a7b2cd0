"""The `parl-agents` command. Each subcommand is a module with `main(words)`."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from importlib import metadata

from parl_agents.cli.shell import COMMANDS


def main(argv: Sequence[str] | None = None) -> int:
    """Run a `parl-agents` command from Python, and return its exit status.

    ```python
    status = main(["train", "--seed", "1"])
    ```

    Args:
        argv: The command and its flags. The default is this process's command line.
    """
    words = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser("parl-agents", description="Reinforcement learning on Paddle and PARL.")
    parser.add_argument("--version", action="version", version=metadata.version("parl-agents"))
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary)
    if not words or words[0] not in COMMANDS:
        parser.parse_args(words[:1])  # prints the help or the mistake, and exits
    # Only this command pays for its imports.
    return importlib.import_module(f"{__name__}.{words[0]}").main(words[1:], own_process=argv is None)
