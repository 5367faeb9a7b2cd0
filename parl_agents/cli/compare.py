"""parl-agents compare."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from parl_agents.cli.shell import DEVICE_HELP, Shell, add_environment
from parl_agents.config import NUMBER, checked, count
from parl_agents.console import say
from parl_agents.errors import InputError
from parl_agents.files import atomic, refuse_existing, user_path
from parl_agents.storage.folder import SWEEP, runs_in
from parl_agents.storage.settings_file import keyword

CODE = ("algo", "model", "encoder", "wrap", "env")
TEXTS = {".txt": "table", ".md": "markdown", ".csv": "csv", ".json": "json"}
FIGURES = (".png", ".pdf", ".svg")


def main(words: Sequence[str], own_process: bool = True) -> int:
    with Shell("compare", words, own_process) as shell:
        _add_arguments(shell.parser)
        _run(shell.parse(), shell)
    return shell.status


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="RUN_OR_SWEEP", help="run folders, or folders of them")
    add("--episodes", type=count, default=100, metavar="N", help="fresh episodes for each run (default: 100)")
    add("--seed", type=count, default=0, metavar="N", help="episode i is seeded with N + i (default: 0)")
    add(
        "--target",
        type=float,
        metavar="X",
        help="report the steps and time needed to reach this score (default: each run's target)",
    )
    add("--ignore", action="append", default=[], metavar="NAME", help="pool runs that differ in this setting")
    add("--format", choices=list(TEXTS.values()), default="table", help="what to print (default: table)")
    add("--json", action="store_const", const="json", dest="format", help="the same as --format json")
    add(
        "--output", action="append", default=[], type=user_path, metavar="FILE",
        help=f"also write a figure ({', '.join(FIGURES)}) or a table ({', '.join(TEXTS)}); repeat for more",
    )  # fmt: skip
    add("--overwrite", action="store_true", help="replace existing files")
    for name in CODE:
        text = f"your own code, if a run was trained with --{name}; repeat for more"
        if name == "env":
            text += ". Or name one environment in which to evaluate all the runs"
        add(f"--{name}", action="append", default=[], metavar="MODULE:NAME", help=text)
    add_environment(parser)
    add("--workers", type=count, default=0, metavar="N", help="step the environments in N subprocesses")
    add("--device", default="auto", help=DEVICE_HELP)


def _run(args: argparse.Namespace, shell: Shell) -> None:
    for path in args.output:
        _check_output(path, args.overwrite)
    target = None if args.target is None else checked("target", args.target, NUMBER)
    if not (folders := runs_in(args.paths)):
        raise InputError("none of these is a run; name run folders, or the folder of a sweep")

    from parl_agents.study import compare, figure, tables

    named = {name: getattr(args, name) for name in CODE}
    passed = ("episodes", "seed", "env_args", "mask", "single_env", "workers", "device")
    options = {name: getattr(args, name) for name in passed}
    paths = [path.parent if path.name == SWEEP else path for path in map(user_path, args.paths)]
    sweeps = [path for path in paths if (path / SWEEP).is_file()]
    groups = compare.compare(folders, named, target, list(map(keyword, args.ignore)), sweeps, **options)
    shell.show(tables.as_text(groups, args.format))
    if args.format == "csv":
        for verdict in compare.verdicts(groups):
            say(verdict)
    for path in args.output:
        with atomic(path, args.overwrite) as draft:
            if form := TEXTS.get(path.suffix.lower()):
                # Without a byte-order mark, Excel takes a CSV to be in the local encoding.
                text = f"{tables.as_text(groups, form)}\n"
                draft.write_text(text, "utf-8-sig" if form == "csv" and not text.isascii() else "utf-8")
            else:
                figure.draw(groups, draft)
        say(f"Wrote {path}")


def _check_output(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (*FIGURES, *TEXTS):
        raise InputError(f"--output {path} must end in one of {', '.join([*FIGURES, *TEXTS])}")
    refuse_existing(path, overwrite)
