"""parl-agents run. The script runs in this process, and keeps its own output and exit status."""

import argparse
from collections.abc import Sequence

from parl_agents.cli.shell import COMMANDS
from parl_agents.console import say
from parl_agents.errors import InputError
from parl_agents.porting.launch.start import run


def main(words: Sequence[str], own_process: bool = True) -> int:
    parser = argparse.ArgumentParser("parl-agents run", description=COMMANDS["run"], allow_abbrev=False)
    parser.add_argument(
        "--gym",
        metavar="RELEASE",
        help="the Gym release that the script expects, such as 0.18 or 0.26 (default: detected)",
    )
    parser.add_argument(
        "script", metavar="SCRIPT [ARG...]", help="the script, and the arguments to pass to it"
    )
    ours = 1  # how many of the words are for this command, up to the script's name
    if words[:1] == ["--gym"]:
        ours = 3
    elif words and words[0].startswith("--gym="):
        ours = 2
    options = parser.parse_args(words[:ours])
    try:
        return run(options.script, list(words[ours:]), options.gym)
    except InputError as error:
        say(f"error: {error}")
        return 2
