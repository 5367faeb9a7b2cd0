"""parl-agents train."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict

from parl_agents.algorithms import FOLDERS
from parl_agents.cli.flags import add_settings
from parl_agents.cli.shell import Shell, count
from parl_agents.runtime.result import Interrupted, TrainResult, command_line
from parl_agents.storage import checkpoint
from parl_agents.storage.folder import BEST


def main(words: Sequence[str], own_process: bool = True) -> int:
    with Shell("train", words, own_process) as shell:
        _add_arguments(shell.parser)
        add_settings(shell.parser, shell.words)
        options = vars(shell.parse())
        as_json = options.pop("json", False)

        from parl_agents.api.training import train  # only now, so that --help needs no Paddle

        try:
            result = train(**options)
        except Interrupted as stop:
            result, shell.status = stop.result, 128 + stop.signal
        if as_json:
            shell.show(json.dumps({**asdict(result), "interrupted": bool(shell.status)}, default=str))
        else:
            shell.show(f"Stopped and saved in {result.output}" if shell.status else _summary(result))
    return shell.status


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.argument_default, add = argparse.SUPPRESS, parser.add_argument
    parser.epilog = "Defaults are for an unknown environment; well-known ones have tuned settings."
    add("--algo", help=f"{', '.join(FOLDERS)}, or your own as module:Name (default: pg)")
    add("--model", metavar="MODULE:NAME", help="your own Model class, in place of the algorithm's")
    add("--preset", help="a named set of settings, such as tutorial; none for the plain defaults")
    add("--output", metavar="DIR", help="a new folder for the run (default: under models/)")
    add("--resume", metavar="DIR", help="continue the run in this folder")
    add("--device", choices=["auto", "cpu", "gpu"], help="where to compute (default: auto)")
    add("--actors", type=count, metavar="N", help="play in N Ray workers")
    add("--ray-address", metavar="HOST:PORT", help="find the workers on this Ray cluster")
    add("--json", action="store_true", help="print the result as one JSON object")


def _summary(result: TrainResult) -> str:
    spent = f"{result.episodes:,} episodes, " * bool(result.episodes) + f"{result.steps:,} steps"
    if result.score is None:
        outcome = "Trained" if result.val_loss is None else f"Best validation loss {result.val_loss:.4g}"
        return f"{outcome} after {spent}. Saved in {result.output}"
    outcome = f"Solved {result.env} with score" if result.solved else f"Best score on {result.env}"
    header = checkpoint.read(result.output / BEST, skip=["agent", "encoder"])
    watch = command_line(["evaluate"], result.output, header, "--render")
    return f"{outcome} {result.score:.4g} after {spent}. Saved in {result.output}. Watch it: {watch}"
