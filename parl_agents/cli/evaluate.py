"""parl-agents evaluate."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import parl_agents
from parl_agents.cli.shell import DEVICE_HELP, Shell, add_environment, add_own_code
from parl_agents.config import count
from parl_agents.console import say
from parl_agents.data.formats import FORMATS
from parl_agents.storage.folder import newest_run, shipped_policy


def main(words: Sequence[str], own_process: bool = True) -> int:
    with Shell("evaluate", words, own_process) as shell:
        _add_arguments(shell.parser)
        _run(shell.parse(), shell)
    return shell.status


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "path",
        nargs="?",
        help="a run folder or a checkpoint (default: the newest run, or the shipped policy)",
    )
    add("--env", help="evaluate in this environment (default: the one it was trained on)")
    add_environment(parser)
    add("--workers", type=count, default=0, metavar="N", help="step the environments in N subprocesses")
    add("--max-env-errors", type=count, metavar="N", help="replace up to N episodes that fail")
    add("--step-timeout", type=float, metavar="SECONDS", help="a longer step or reset counts as a failure")
    add_own_code(parser, "algo", "model", "encoder", "wrap")
    add(
        "--opponent",
        metavar="random|RUN|module:function",
        help="with several agents: play each seat in turn against this (default: random, in a game)",
    )
    add("--task", metavar="TEXT", help="the task to perform, for a policy that learnt several tasks")
    add(
        "--replan-every",
        type=count,
        metavar="N",
        help="predict a new action chunk every N steps, and blend chunks that overlap",
    )
    add(
        "--dataset",
        action="append",
        metavar="PATH",
        help="compare the policy's actions with this dataset's held-out episodes, with no environment",
    )
    add("--plot", metavar="FILE", help="where to draw that comparison (default: actions-TIME.png)")
    add(
        "--episodes",
        type=count,
        metavar="N",
        help="episodes to run (default: 100, or 1 with --render or --video)",
    )
    add("--seed", type=count, default=0, metavar="N", help="episode i is seeded with N + i (default: 0)")
    add("--num-envs", type=count, default=50, metavar="N", help="episodes played at once (default: 50)")
    add(
        "--max-episode-steps",
        type=count,
        metavar="N",
        help="truncate episodes at N steps (default: as in training)",
    )
    add("--sample", action="store_true", help="draw actions as in training (default: take the greedy one)")
    add("--render", action="store_true", help="watch in a window; with no display, write a GIF")
    add("--video", metavar="FILE", help="write a .gif or .mp4")
    add("--record", metavar="PATH", help="save the episodes as a dataset")
    add("--format", choices=FORMATS, help="the dataset format for --record")
    add("--overwrite", action="store_true", help="replace an existing video, plot or dataset")
    add("--device", default="auto", help=DEVICE_HELP)
    add("--json", action="store_true", help="print the result as one JSON object")


def _run(args: argparse.Namespace, shell: Shell) -> None:
    path = args.path
    if path is None:
        newest = newest_run()
        path = newest or shipped_policy()
        say(f"Evaluating the {'newest run' if newest else 'shipped policy'}: {path}")
    options = {name: value for name, value in vars(args).items() if name not in ("json", "path")}
    result = parl_agents.evaluate(path, **options)
    if args.dataset:
        _show_comparison(result, args.json, shell)
        return

    returns = result.returns
    if args.json:
        summary = {name: getattr(result, name) if returns else None for name in ("mean", "std", "score")}
        listed = {name: value for name, value in asdict(result).items() if name not in ("infos", "threshold")}
        shell.show(json.dumps({"path": path, **listed, **summary, "info": result.info}, default=str))
        return
    if returns:
        digits = ".3g" if 0 < max(map(abs, returns)) < 10 and any(value % 1 for value in returns) else ".1f"
        noun = "episode" if len(returns) == 1 else "episodes"
        shell.show(
            f"{result.env}: mean {result.mean:{digits}}, std {result.std:{digits}}, range "
            f"{min(returns):{digits}} to {max(returns):{digits}}, over {len(returns)} {noun}"
        )
        if result.scored_by == "max_reward":
            shell.show(f"Score, the mean of each episode's best reward: {result.score:.3f}")
        elif result.scored_by != "return":
            shell.show(f"Score, the mean of {result.scored_by}: {result.score:.4g}")
        for key, mean in result.info.items():
            had = sum(key in numbers for numbers in result.infos)
            line = f"info/{key}: mean {mean:.4g}"
            if had < len(returns):
                line += f", in the {had} episodes that had it"
            shell.show(line)
        if result.env_errors:
            shell.show(f"The environment failed {result.env_errors:,} times; those episodes were replaced.")
    else:
        shell.show("The window was closed before an episode ended.")
    if result.video:
        shell.show(f"Video: {result.video}")
    if args.record and returns:
        shell.show(f"Recorded: {args.record}")


def _show_comparison(result: Any, as_json: bool, shell: Shell) -> None:
    from tabulate import tabulate

    if as_json:
        listed = {
            name: value for name, value in vars(result).items() if name not in ("predicted", "demonstrated")
        }
        shell.show(json.dumps(listed, default=str))
        return
    rows = zip(result.columns, result.error, result.constant_error, strict=True)
    which = "held-out episodes" if result.held_out else "episodes"
    shell.show(f"Over {len(result.episodes):,} {which}:")
    shell.show(tabulate(rows, ["", "mean error", "that of a constant action"], "plain", floatfmt=".4g"))
    shell.show(f"Plot: {result.plot}")
