"""parl-agents sweep."""

import argparse
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from parl_agents.cli.flags import add_choices, add_settings
from parl_agents.cli.shell import Shell
from parl_agents.config import count
from parl_agents.redaction import hide_secrets
from parl_agents.runtime.result import command_line
from parl_agents.storage.folder import LAST
from parl_agents.storage.own_code import as_header, own_code

if TYPE_CHECKING:
    from parl_agents.study.sweep import SweepResult


def main(words: Sequence[str], own_process: bool = True) -> int:
    with Shell("sweep", words, own_process) as shell:
        _add_arguments(shell.parser)
        add_settings(shell.parser, shell.words)
        given = vars(shell.parse())
        as_json = given.pop("json")
        plan = {name: given.pop(name, None) for name in ("vary", "seeds", "trials", "jobs", "ray_address")}

        from parl_agents.study.sweep import sweep

        swept = sweep(given, **plan)
        shell.status = int(bool(swept.failed))
        _report(swept, as_json, shell)
    return shell.status


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seeds", type=count, metavar="N", help="runs of each setting, seeded from --seed up (default: 3)")
    add(
        "--vary", action="append", default=[], metavar="NAME=A,B",
        help="values to try, as lr=0.01,0.001 or hidden=[64,64],[256] or env-arg.KEY=1,2; with --trials also "
        "a range, as lr=1e-4..1e-2; repeat for more",
    )  # fmt: skip
    add(
        "--trials",
        type=count,
        metavar="N",
        help="search N trials with Optuna, then retrain the best on new seeds",
    )
    add("--jobs", type=count, default=1, metavar="N", help="runs at a time (default: 1)")
    add("--json", action="store_true", help="print the result as one JSON object")
    add_choices(parser)
    add("--output", metavar="DIR", help="the sweep's folder (default: under models/, named by the command)")
    add("--ray-address", metavar="HOST:PORT", help="train each run on a node of this Ray cluster")


def _report(swept: "SweepResult", as_json: bool, shell: Shell) -> None:
    from parl_agents.study import compare, tables
    from parl_agents.study.sweep import WINNER

    folder = swept.sweep_state.folder.path
    entries = {name: swept.sweep_state.entries[name] for name in swept.names}
    code = list(dict.fromkeys(p for entry in entries.values() for p in own_code(as_header(entry.options))))
    code = [("env" if keyword == "eval_env" else keyword, name) for keyword, name in code]
    finished = [name for name, entry in entries.items() if entry.result]
    report: dict[str, Any] = {"output": folder, "failed": len(swept.failed)}
    report["runs"] = [
        {"output": folder / name, "settings": entry.values, "error": entry.error, **(entry.result or {})}
        for name, entry in entries.items()
    ]
    lines = [f"{len(finished)} of {len(entries)} runs finished in {folder}"]
    lines += [f"  {name} failed: {entries[name].error}" for name in swept.failed]
    if swept.winner:
        report["winner"] = {
            "settings": swept.sweep_state.entries[swept.winner].values,
            "file": folder / WINNER,
        }
        lines.append(f"The winner's settings, for --config: {folder / WINNER}")
        if any((entries[name].result or {})["score"] is not None for name in finished):
            named = {
                flag: [name for key, name in code if key == flag]
                for flag in ("algo", "model", "encoder", "wrap", "env")
            }
            runs = [folder / name for name in entries if (folder / name / LAST).exists()]
            (group, *_) = compare.compare(runs, named, sweeps=[folder], env_args=_secret_arguments(swept))
            report["winner"]["confirmed"] = group.summary()
            lines += ["On fresh seeds and fresh episodes:", tables.as_text([group], "table")]
    elif finished:
        lines.append(f"Compare them: {command_line(['compare'], folder, code)}")
    shell.show(json.dumps(report, default=str) if as_json else "\n".join(lines))


def _secret_arguments(swept: "SweepResult") -> dict[str, Any]:
    """The environment's secret arguments. The runs' files do not hold them, so they are passed again."""
    options = swept.sweep_state.entries[swept.names[0]].options
    given = {} if options.get("eval_env") else options.get("env_args", {})
    given = given | options.get("eval_env_args", {})
    return {key: value for key, value in given.items() if hide_secrets(value, key) != value}
