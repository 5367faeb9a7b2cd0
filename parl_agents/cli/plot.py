"""parl-agents plot."""

import argparse
from pathlib import Path

from parl_agents.runtime.plots import plot_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="runs that differ only in seed share a band"
    )
    parser.add_argument("--output", default="curves.png", metavar="FILE", help="default: curves.png")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing file")


def run(args: argparse.Namespace) -> int:
    plot_runs(args.runs, args.output, args.overwrite)
    print(args.output)
    return 0
