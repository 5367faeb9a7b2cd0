"""parl-agents plot."""

import argparse
from collections.abc import Sequence

from parl_agents.cli.shell import Shell
from parl_agents.reporting.plots import plot_runs
from parl_agents.storage.folder import runs_in


def main(words: Sequence[str], own_process: bool = True) -> int:
    with Shell("plot", words, own_process) as shell:
        _add_arguments(shell.parser)
        _run(shell.parse(), shell)
    return shell.status


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="runs or sweeps; runs that differ only in seed are averaged"
    )
    parser.add_argument("--column", metavar="NAME", help="any column of metrics.csv (default: eval_mean)")
    parser.add_argument("--output", default="curves.png", metavar="FILE", help="default: curves.png")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing file")


def _run(args: argparse.Namespace, shell: Shell) -> None:
    plot_runs(runs_in(args.runs), args.output, args.overwrite, args.column)
    shell.show(args.output)
