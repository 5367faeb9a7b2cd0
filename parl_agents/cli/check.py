"""parl-agents check."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict

from parl_agents.cli.shell import Shell, add_environment
from parl_agents.config import count
from parl_agents.envs.checking import Report, check


def main(words: Sequence[str], own_process: bool = True) -> int:
    with Shell("check", words, own_process) as shell:
        _add_arguments(shell.parser)
        options = vars(shell.parse())
        as_json = options.pop("json")
        report = check(**options)
        shell.show(json.dumps(asdict(report)) if as_json else _in_words(report))
        shell.status = 1 if report.problems else 0
    return shell.status


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env", help="a Gymnasium id, or module:Id for your own")
    add_environment(parser)
    add("--wrap", action="extend", nargs="+", metavar="NAME[:ARG]", help="check it inside this wrapper")
    add("--max-episode-steps", type=count, metavar="N", help="truncate episodes at N steps")
    add("--json", action="store_true", help="print the result as one JSON object")


def _in_words(report: Report) -> str:
    found = len(report.problems)
    noun = "problem" if found == 1 else "problems"
    lines = [f"{report.env}: {found or 'no'} {noun}"]
    lines += [f"  {number}. {problem}" for number, problem in enumerate(report.problems, 1)]
    lines += [f"Note: {note}" for note in report.notes]
    if report.random_score is not None:
        lines.append(f"A random policy scores {report.random_score:.4g}, over {report.episodes:,} episodes.")
    if report.steps_per_second:
        lines.append(f"One copy plays {report.steps_per_second:,.0f} steps per second.")
    if report.command:
        lines.append(f"To train: {report.command}")
    return "\n".join(lines)
