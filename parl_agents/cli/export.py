"""parl-agents export."""

import argparse
import os

import parl_agents


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="a run folder or a checkpoint")
    parser.add_argument(
        "--format", choices=["paddle", "onnx", "pdparams"], default="paddle", help="default: paddle"
    )
    parser.add_argument(
        "--output", required=True, help="the file; for paddle, the prefix that paddle.jit.load takes"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace existing files")


def run(args: argparse.Namespace) -> int:
    os.environ.setdefault("GLOG_minloglevel", "2")
    for file in parl_agents.export(args.path, args.format, args.output, overwrite=args.overwrite):
        print(file)
    return 0
