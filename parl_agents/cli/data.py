"""`parl-agents data`: look into and convert episode datasets."""

import argparse
import json
from collections.abc import Mapping, Sequence
from typing import Any

from parl_agents.cli.shell import Shell
from parl_agents.config import count
from parl_agents.console import say
from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import FORMATS, check_writable, load, save

TASKS_SHOWN = 10


def main(words: Sequence[str], own_process: bool = True) -> int:
    with Shell("data", words, own_process) as shell:
        _add_arguments(shell.parser)
        _run(shell.parse(), shell)
    return shell.status


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="data_command", required=True, metavar="{info,convert}")

    info = commands.add_parser("info", help="show a dataset's fields, counts and returns")
    info.add_argument("source", metavar="PATH", help="a dataset in any of the formats")
    info.add_argument("--contact-sheet", metavar="FILE", help="draw frames of one episode to a .png or .jpg")
    info.add_argument(
        "--episode", type=count, default=0, metavar="N", help="the episode to draw (default: 0)"
    )
    info.add_argument("--frames", type=count, default=8, metavar="N", help="frames to draw (default: 8)")

    convert = commands.add_parser("convert", help="write a dataset in another format")
    convert.add_argument("source", metavar="SRC", help="a dataset in any of the formats")
    convert.add_argument(
        "destination", metavar="DST", help="a file for robomimic or a Zarr zip, else a folder"
    )
    convert.add_argument("--format", required=True, choices=FORMATS, help="the format to write")
    convert.add_argument("--fps", type=float, help="steps per second, if the source does not say")
    convert.add_argument(
        "--video",
        action=argparse.BooleanOptionalAction,
        help="LeRobot: store cameras as lossy MP4, or as exact PNG (default: MP4 only if they were video)",
    )

    for command in (info, convert):
        command.add_argument("--split", metavar="NAME", help="read one split (RLDS, robomimic, LeRobot)")
        command.add_argument(
            "--fold-last-step",
            action="store_true",
            help="RLDS: take each episode's last step as its final observation, dropping that step's action",
        )
        command.add_argument(
            "--fill-missing-chunks", action="store_true", help="Zarr: read an absent chunk as the fill value"
        )
        command.add_argument("--overwrite", action="store_true", help="replace the output if it exists")
        command.add_argument("--json", action="store_true", help="print the result as one JSON object")


def _run(args: argparse.Namespace, shell: Shell) -> None:
    if args.data_command == "convert":
        check_writable(args.destination, args.format, args.overwrite)
    options = {"fold_last_step": args.fold_last_step, "fill_missing_chunks": args.fill_missing_chunks}
    with load(args.source, args.split, **options) as episodes:
        result, text = (_convert if args.data_command == "convert" else _info)(episodes, args)
    for note in result["notes"]:
        say(f"note: {note}")
    shell.show(json.dumps(result) if args.json else text)


def _convert(episodes: Episodes, args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    notes = save(
        episodes,
        args.destination,
        args.format,
        args.overwrite,
        fps=args.fps,
        video=args.video,
        progress=True,
        warn=False,
    )
    count, steps = len(episodes), int(episodes.lengths.sum())
    result = {
        "format": args.format,
        "path": args.destination,
        "episodes": count,
        "steps": steps,
        "notes": notes,
    }
    return result, f"Wrote {count:,} episodes, {steps:,} steps, to {args.destination} ({args.format})"


def _info(episodes: Episodes, args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    from parl_agents.data.summary import summarize, write_contact_sheet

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
