"""The flags of `train` that say what to train. Most come from an algorithm's Config."""

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

from parl_agents.algorithms import AUTO, FOLDERS, config_class
from parl_agents.cli.shell import DEVICE_HELP, KeyValues
from parl_agents.config import RunConfig, check_names_are_free, count, flag
from parl_agents.storage import checkpoint, own_code
from parl_agents.storage.folder import LAST, run_to_resume
from parl_agents.storage.settings_file import stored_algorithm


def add_choices(parser: argparse.ArgumentParser) -> None:
    """The flags that `train` and `sweep` have besides the settings."""
    parser.argument_default = argparse.SUPPRESS
    add = parser.add_argument
    parser.epilog = "Defaults are for an unknown environment; well-known ones have tuned settings."
    add(
        "--algo",
        help=f"{AUTO} to have one chosen; {', '.join(FOLDERS)}; or your own as module:Name (default: pg)",
    )
    add("--model", metavar="MODULE:NAME", help="your own Model class, in place of the algorithm's")
    add("--preset", help="a named set of settings, such as tutorial; none for the plain defaults")
    add("--config", metavar="FILE", help="read settings from this YAML file; flags override it")
    add("--device", help=DEVICE_HELP)
    add("--actors", type=count, metavar="N", help="collect experience in N Ray workers")


def add_settings(parser: argparse.ArgumentParser, words: Sequence[str]) -> None:
    """Add every algorithm's flags. A name that several share gets its type from the chosen algorithm."""
    chosen = chosen_algorithm(words)
    kinds = {chosen: config_class(chosen)} | {
        algo: config_class(algo) for algo in FOLDERS if ":" not in chosen
    }
    check_names_are_free(kinds[chosen], chosen)
    users: dict[str, dict[str, type[RunConfig]]] = {}
    for algo, kind in kinds.items():
        for name in kind.settings():
            users.setdefault(name, {})[algo] = kind
    groups: dict[str, Any] = {}
    for name, configs in users.items():
        title = "settings" if len(configs) == len(kinds) else f"settings of {', '.join(configs)}"
        groups[title] = groups.get(title) or parser.add_argument_group(title)
        about = next(iter(configs.values())).settings()[name]
        _add_setting(
            groups[title], name, about, {algo: getattr(kind, name) for algo, kind in configs.items()}
        )


def chosen_algorithm(words: Sequence[str]) -> str:
    """Find the algorithm before the full parse, as it decides which flags exist."""
    early = argparse.ArgumentParser("parl-agents train", add_help=False, allow_abbrev=False)
    for name in ("algo", "resume", "config", "init", "env", "eval-env", "model", "encoder", "wrap"):
        early.add_argument(f"--{name}")
    given = vars(early.parse_known_args(words)[0])
    resume, file, init = (given.pop(name) for name in ("resume", "config", "init"))
    if resume is None:
        return given["algo"] or stored_algorithm(file, init) or "pg"
    header = checkpoint.read_header(run_to_resume(resume) / LAST)
    if "algo" not in header:  # train says what is wrong with it
        return "pg"
    own_code.require_named(header, **given)
    return own_code.algorithm_for(header, given["algo"])


def _add_setting(group: Any, name: str, about: Mapping[str, Any], defaults: dict[str, Any]) -> None:
    kind = about["rule"].kind
    names = [flag(name)]
    if name == "episodes":
        names.append("--max-episodes")
    shown = {
        algo: ",".join(map(str, v)) if isinstance(v, tuple) else v
        for algo, v in defaults.items()
        if v not in (None, ())
    }
    same = len(shown) == len(defaults) and len(set(shown.values())) == 1
    listed = str(next(iter(shown.values()))) if same else ", ".join(f"{a} {v}" for a, v in shown.items())
    text = f"{about['help']} (default: {listed})" if listed else about["help"]
    options: dict[str, Any] = {"help": text.replace("%", "%%")}
    convert = count if kind is int else kind
    if kind is bool:
        options["action"] = argparse.BooleanOptionalAction
    elif kind is dict:
        options["action"] = KeyValues
    else:
        options |= {"type": convert, "metavar": {int: "N", float: "X"}.get(kind, name.upper())}
    if about["many"] or about["repeatable"]:
        options |= {"action": _Items, "nargs": "+", "type": str, "const": convert}
    group.add_argument(*names, dest=name, default=argparse.SUPPRESS, **options)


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
