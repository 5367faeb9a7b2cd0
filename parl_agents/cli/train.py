"""parl-agents train. Its flags come from each algorithm's Config."""

import argparse
import json
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import asdict
from typing import Any

import parl_agents
from parl_agents.algorithms import FOLDERS, config_class
from parl_agents.runtime.config import flag
from parl_agents.runtime.result import Interrupted, TrainResult, command_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.argument_default = argparse.SUPPRESS
    parser.epilog = "Defaults are for an unknown environment; well-known ones have tuned settings."
    parser.add_argument("--algo", choices=list(FOLDERS), help="the algorithm (default: pg)")
    parser.add_argument("--preset", help="a named set of settings, such as tutorial")
    parser.add_argument("--output", metavar="DIR", help="a new folder for the run (default: under models/)")
    parser.add_argument("--resume", metavar="DIR", help="continue the run in this folder")
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], help="where to compute (default: auto)")
    parser.add_argument("--actors", type=int, metavar="N", help="play in N Ray workers")
    parser.add_argument("--ray-address", metavar="HOST:PORT", help="find the workers on this Ray cluster")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")

    users: dict[str, dict[str, Any]] = {}
    for algo in FOLDERS:
        for name in config_class(algo).settings():
            users.setdefault(name, {})[algo] = config_class(algo)
    groups: dict[str, Any] = {}
    for name, configs in users.items():
        title = "settings" if len(configs) == len(FOLDERS) else f"settings of {', '.join(configs)}"
        groups[title] = groups.get(title) or parser.add_argument_group(title)
        about = next(iter(configs.values())).settings()[name]
        _add_setting(
            groups[title], name, about, {algo: getattr(kind, name) for algo, kind in configs.items()}
        )


def run(args: argparse.Namespace) -> int:
    options = {name: value for name, value in vars(args).items() if name not in ("command", "json")}
    status = 0
    try:
        with redirect_stdout(sys.stderr):  # whatever an environment prints is not the result
            result = parl_agents.train(**options)
    except Interrupted as stop:
        result, status = stop.result, 128 + stop.signal
    if "json" in args:
        print(json.dumps({**asdict(result), "interrupted": bool(status)}, default=str))
    else:
        print(f"Stopped and saved in {result.output}" if status else _summary(result))
    return status


def _summary(result: TrainResult) -> str:
    spent = f"{result.episodes:,} episodes, " * bool(result.episodes) + f"{result.steps:,} steps"
    if result.score is None:
        outcome = "Trained" if result.val_loss is None else f"Best validation loss {result.val_loss:.4g}"
        return f"{outcome} after {spent}. Saved in {result.output}"
    outcome = f"Solved {result.env} with score" if result.solved else f"Best score on {result.env}"
    watch = command_line("evaluate", result.env, result.output, "--render")
    return f"{outcome} {result.score:.4g} after {spent}. Saved in {result.output}. Watch it: {watch}"


def _add_setting(group: Any, name: str, about: Mapping[str, Any], defaults: dict[str, Any]) -> None:
    kind, names = about["rule"].kind, [flag(name)] + ["--max-episodes"] * (name == "episodes")
    shown = {
        algo: ",".join(map(str, v)) if about["many"] else v
        for algo, v in defaults.items()
        if v not in (None, ())
    }
    same = len(shown) == len(defaults) and len(set(shown.values())) == 1
    listed = str(next(iter(shown.values()))) if same else ", ".join(f"{a} {v}" for a, v in shown.items())
    options: dict[str, Any] = {
        "help": (about["help"] + f" (default: {listed})" * bool(listed)).replace("%", "%%")
    }
    if kind is bool:
        options["action"] = argparse.BooleanOptionalAction
    else:
        options |= {"type": kind, "metavar": {int: "N", float: "X"}.get(kind, name.upper())}
    if about["many"]:
        options |= {"action": _Items, "nargs": "+", "type": str, "const": kind}
    group.add_argument(*names, default=argparse.SUPPRESS, **options)


class _Items(argparse.Action):
    """A list: repeat the flag, or separate items by spaces. Numbers may also be separated by commas."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        try:
            items = (
                values if self.const is str else [self.const(n) for value in values for n in value.split(",")]
            )
        except ValueError:
            parser.error(f"{option_string} takes numbers, such as 64,64, not {' '.join(values)!r}")
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, []), *items])
