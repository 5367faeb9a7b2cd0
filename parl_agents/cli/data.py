"""`parl-agents data`: look into, check, draw and convert episode datasets."""

import argparse
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from parl_agents.cli.shell import Shell
from parl_agents.config import count
from parl_agents.console import say
from parl_agents.curation.cleaning import choose, rename_tasks, trim_idle
from parl_agents.data.editing import resample
from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import FORMATS, check_writable, load, save
from parl_agents.errors import InputError

TASKS_SHOWN = 10
Result = tuple[dict[str, Any], str]  # as JSON, and as text


def main(words: Sequence[str], own_process: bool = True) -> int:
    with Shell("data", words, own_process) as shell:
        _add_arguments(shell.parser)
        _run(shell.parse(), shell)
    return shell.status


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="data_command", required=True, metavar="{info,check,show,convert}")

    info = commands.add_parser("info", help="show a dataset's fields, counts and returns")
    info.add_argument("--contact-sheet", metavar="FILE", help="draw frames of one episode to a .png or .jpg")
    info.add_argument(
        "--episode", type=count, default=0, metavar="N", help="the episode to draw (default: 0)"
    )
    info.add_argument("--frames", type=count, default=8, metavar="N", help="frames to draw (default: 8)")

    check = commands.add_parser("check", help="read the whole dataset, and list problems for training")
    show = commands.add_parser(
        "show", help="plot an episode's states and actions, or write a video of its cameras"
    )
    show.add_argument(
        "--episode", type=count, default=0, metavar="N", help="the episode to show (default: 0)"
    )
    show.add_argument(
        "--output", required=True, metavar="FILE", help="a .png or .svg; for cameras, .mp4 or .gif"
    )
    for command in (info, check, show):
        command.add_argument(
            "sources", metavar="PATH", nargs="+", help="a dataset or its URL; several are joined"
        )

    convert = commands.add_parser("convert", help="write datasets, or a part of them, as one in any format")
    convert.add_argument("sources", metavar="SRC", nargs="+", help="a dataset or its URL; several are joined")
    convert.add_argument(
        "destination", metavar="DST", help="a file for robomimic, d4rl, npz or a Zarr zip, else a folder"
    )
    convert.add_argument("--format", required=True, choices=FORMATS, help="the format to write")
    convert.add_argument(
        "--episodes", metavar="0-9,12", help="the episodes to keep, counted over all sources"
    )
    convert.add_argument("--exclude-episodes", metavar="3,7-9", help="the episodes to leave out")
    convert.add_argument(
        "--trim-idle",
        action=argparse.BooleanOptionalAction,
        help="leave out the steps before each episode's motion starts (default: keep them)",
    )
    convert.add_argument(
        "--rename-task", action="append", metavar="OLD=NEW", help="change a task's description; repeatable"
    )
    convert.add_argument(
        "--fps", type=float, help="resample to this lower frame rate, or set the rate if the source has none"
    )
    convert.add_argument(
        "--video",
        action=argparse.BooleanOptionalAction,
        help="LeRobot: store cameras as lossy MP4, or as exact PNG (default: MP4 only if they were video)",
    )

    for command in (info, check, show, convert):
        command.add_argument(
            "--fields",
            action="append",
            metavar="NAME,...",
            help="only these fields or groups, such as obs,action",
        )
        command.add_argument(
            "--rename",
            action="append",
            metavar="OLD=NEW",
            help="rename a field, or join several, as in x,y=obs; repeatable",
        )
        command.add_argument(
            "--episode-length",
            type=_length,
            metavar="N|all",
            help="split a table that marks no episodes into episodes of N steps; all makes one episode",
        )
        command.add_argument("--split", metavar="NAME", help="read one split (RLDS, robomimic, LeRobot)")
        command.add_argument(
            "--fold-last-step",
            action="store_true",
            help="RLDS: take each episode's last step as its final observation, dropping that step's action",
        )
        command.add_argument(
            "--fill-missing-chunks", action="store_true", help="Zarr: read an absent chunk as the fill value"
        )
        command.add_argument("--json", action="store_true", help="print the result as one JSON object")
    for command in (info, show, convert):
        command.add_argument("--overwrite", action="store_true", help="replace the output if it exists")


def _length(text: str) -> int | str:
    return text if text == "all" else count(text)


def _run(args: argparse.Namespace, shell: Shell) -> None:
    if args.data_command == "convert":
        check_writable(args.destination, args.format, args.overwrite)
    options = {
        name: getattr(args, name) for name in ("episode_length", "fold_last_step", "fill_missing_chunks")
    }
    fields = args.fields and [name.strip() for text in args.fields for name in text.split(",")]
    command = {"info": _info, "check": _check, "show": _show, "convert": _convert}[args.data_command]
    with load(
        args.sources, args.split, fields=fields, rename=_renaming(args.rename or []), **options
    ) as episodes:
        result, text = command(episodes, args)
    for note in result["notes"]:
        say(f"note: {note}")
    shell.show(json.dumps(result) if args.json else text)
    shell.status = int(bool(result.get("problems")))


def _renaming(words: Sequence[str]) -> dict[str, str]:
    rules: dict[str, str] = {}
    for word in words:
        if not re.fullmatch(r"[^=]+=[^=,]+(,[^=]+=[^=,]+)*", word):
            raise InputError(f"--rename takes OLD=NEW, such as state=obs/state or x,y=obs; got {word!r}")
        for old, new in re.findall(r"([^=]+)=([^=,]+),?", word):
            if rules.setdefault(old.strip(), new.strip()) != new.strip():
                raise InputError(f"--rename gives {old!r} two names; keep one")
    return rules


def _task_names(words: Sequence[str]) -> dict[str, str]:
    for word in words:
        if word.count("=") != 1:
            raise InputError(
                f'--rename-task takes OLD=NEW with one =, such as "Pick up=pick up"; got {word!r}'
            )
    return {old: new for old, _, new in (word.partition("=") for word in words)}


def _check(episodes: Episodes, args: argparse.Namespace) -> Result:
    from parl_agents.curation.checks import find_problems

    problems = find_problems(episodes, progress=True)
    lines = [f"episode {episode}{f', {field}' if field else ''}: {text}" for episode, field, text in problems]
    faulty = len({problem.episode for problem in problems})
    lines += [f"{faulty:,} of {len(episodes):,} episodes have problems" if faulty else "No problems found"]
    found = [problem._asdict() for problem in problems]
    return {"episodes": len(episodes), "problems": found, "notes": episodes.notes}, "\n".join(lines)


def _show(episodes: Episodes, args: argparse.Namespace) -> Result:
    from parl_agents.reporting.episodes import show_episode

    notes = episodes.notes + show_episode(episodes, args.episode, args.output, args.overwrite)
    return {"path": args.output, "episode": args.episode, "notes": notes}, f"Wrote {args.output}"


def _convert(episodes: Episodes, args: argparse.Namespace) -> Result:
    trimmed = None
    if args.episodes is not None or args.exclude_episodes is not None:
        episodes = choose(episodes, args.episodes, args.exclude_episodes)
    if args.rename_task:
        episodes = rename_tasks(episodes, _task_names(args.rename_task))
    if args.trim_idle:
        episodes, trimmed = trim_idle(episodes)
    if args.fps is not None:
        episodes = resample(episodes, args.fps)
    notes = save(
        episodes,
        args.destination,
        args.format,
        args.overwrite,
        video=args.video,
        progress=True,
        warn=False,
    )
    count = len(episodes)
    steps = int(episodes.lengths.sum())
    result = {
        "format": args.format,
        "path": args.destination,
        "episodes": count,
        "steps": steps,
        "notes": [*notes, f"{trimmed}."] if trimmed else notes,
    }
    return result, f"Wrote {count:,} episodes, {steps:,} steps, to {args.destination} ({args.format})"


def _info(episodes: Episodes, args: argparse.Namespace) -> Result:
    from parl_agents.curation.summary import summarize
    from parl_agents.reporting.cameras import write_contact_sheet

    summary = summarize(episodes)
    lines = {
        "format": summary["format"],
        "environment": summary["env_id"],
        "fps": summary["fps"],
        "splits": ", ".join(summary["splits"]),
        "episodes": f"{summary['episodes']:,}",
        "steps": f"{summary['steps']:,}",
        "length": _figures(summary["lengths"]),
        "return": _figures(summary["returns"]) or "no rewards",
        "endings": ", ".join(f"{count:,} {flag}" for flag, count in summary["endings"].items()),
    }
    if args.contact_sheet:
        write_contact_sheet(episodes, args.episode, args.contact_sheet, args.frames, args.overwrite)
        lines["frames"] = summary["contact_sheet"] = args.contact_sheet
    text = [f"{label:<13}{value}" for label, value in lines.items() if value]
    width = max(map(len, ["field", *summary["fields"]])) + 2
    text += ["", f"{'field':<{width}}{'dtype':<9}shape of a step"]
    for name, field in sorted(summary["fields"].items()):
        text.append(f"{name:<{width}}{field['dtype']:<9}{tuple(field['shape'])}")
    if tasks := list(summary["tasks"].items()):
        text += ["", "episodes  task", *(f"{count:>8,}  {task!r}" for task, count in tasks[:TASKS_SHOWN])]
    if len(tasks) > TASKS_SHOWN:
        text.append(f"and {len(tasks) - TASKS_SHOWN:,} more tasks; --json lists them all")
    return summary, "\n".join(text)


def _figures(spread: Mapping[str, float | None] | None) -> str:
    figures = (spread or {}).items()
    return ", ".join(f"{name} {'not finite' if value is None else f'{value:.6g}'}" for name, value in figures)
