"""parl-agents export."""

import argparse
import os
from collections.abc import Sequence

import parl_agents
from parl_agents.cli.shell import Shell, add_own_code


def main(words: Sequence[str], own_process: bool = True) -> int:
    with Shell("export", words, own_process) as shell:
        _add_arguments(shell.parser)
        _run(shell.parse(), shell)
    return shell.status


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="a run folder or a checkpoint")
    parser.add_argument(
        "--format", choices=["paddle", "onnx", "pdparams"], default="paddle", help="default: paddle"
    )
    parser.add_argument(
        "--output", required=True, help="the file; for paddle, the prefix that paddle.jit.load takes"
    )
    add_own_code(parser, "algo", "model", "encoder")
    parser.add_argument(
        "--noise",
        action="store_true",
        help="make a diffusion policy's noise an input of the Paddle model (in ONNX, it is always optional)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace existing files")


def _run(args: argparse.Namespace, shell: Shell) -> None:
    os.environ.setdefault("GLOG_minloglevel", "2")
    options = {name: getattr(args, name) for name in ("algo", "model", "encoder", "noise", "overwrite")}
    for file in parl_agents.export(args.path, args.format, args.output, **options):
        shell.show(file)
