"""parl-agents run. The process becomes the script's, so its output and exit status are left alone."""

import argparse
from collections.abc import Sequence

from parl_agents.cli.shell import COMMANDS
from parl_agents.console import say
from parl_agents.errors import InputError
from parl_agents.porting.launch.start import run


def main(words: Sequence[str], own_process: bool = True) -> int:
    parser = argparse.ArgumentParser("parl-agents run", description=COMMANDS["run"], allow_abbrev=False)
    parser.add_argument(
        "--gym", metavar="RELEASE", help="such as 0.18 or 0.26 (default: as the script shows)"
    )
    parser.add_argument("script", metavar="SCRIPT [ARG...]", help="all that follows the script is its own")
    ours = 3 if words[:1] == ["--gym"] else 2 if words and words[0].startswith("--gym=") else 1
    options = parser.parse_args(words[:ours])
    try:
        return run(options.script, list(words[ours:]), options.gym)
    except InputError as error:
        say(f"error: {error}")
        return 2
