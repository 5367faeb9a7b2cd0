"""settings.yaml, and files that people write like it.

PyYAML only parses. Each value is then read as its flag would be, so that `1e-3` is a number and no tag builds
an object.
"""

import functools
import math
import platform
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import yaml

from parl_agents.config import count
from parl_agents.envs.arguments import literal
from parl_agents.errors import InputError
from parl_agents.files import StrPath, user_path
from parl_agents.redaction import escape_controls, hide_secrets
from parl_agents.storage import checkpoint, own_code, sb3
from parl_agents.storage.folder import SETTINGS, policy_file
from parl_agents.types import State

FORMAT_VERSION = 1
MAX_BYTES = 1 << 20
MAX_VALUES = 100_000  # aliases let a short file stand for very many values
MAX_DEPTH = 100
ALIASES = {"env_arg": "env_args", "eval_env_arg": "eval_env_args", "max_episodes": "episodes"}
TUPLE = "!tuple"
STANDARD = "tag:yaml.org,2002:"
_PLAIN_TAGS = {STANDARD + name for name in ("str", "int", "float", "bool", "null", "timestamp", "seq", "map")}
_UNBOUNDED = {".inf": math.inf, "+.inf": math.inf, "-.inf": -math.inf, ".nan": math.nan}
_PACKAGES = ("parl-agents", "paddlepaddle", "paddlepaddle-gpu", "gymnasium", "numpy")


@functools.cache  # a sweep reads its settings file for each run
def versions() -> dict[str, str]:
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in _PACKAGES}
    found = {name: package.version for name, package in installed.items() if package}
    return found | {"python": platform.python_version()}


def as_text(header: State, actors: int = 0) -> str:
    """A run's settings as YAML. All are written, so that later defaults or presets do not matter."""
    named = {"algo": header["algo"], "model": header["model"], "preset": "none"}
    settings = {name: list(v) if isinstance(v, tuple) else v for name, v in header["config"].items()}
    about = {"format_version": FORMAT_VERSION, "versions": versions()}
    content = named | hide_secrets(settings) | ({"actors": actors} if actors else {}) | about
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


def read(path: Path) -> dict[str, yaml.Node]:
    """The file's YAML nodes by keyword. `setting_value` converts each to a value."""
    if not path.is_file():
        raise FileNotFoundError(f"there is no settings file at {path}; check the path")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, so it is no settings file; name a YAML file")
    root = parse(path.read_bytes(), str(path))
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path} holds no settings; write each on a line as NAME: VALUE, such as lr: 0.001")
    nodes: dict[str, yaml.Node] = {}
    for key, node in root.value:
        name = keyword(str(key.value))
        if name in nodes:
            raise InputError(
                f"{path}, line {key.start_mark.line + 1}, sets {name} again; keep one of the two"
            )
        nodes[name] = node
    version = plain_value(nodes.pop("format_version")) if "format_version" in nodes else FORMAT_VERSION
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this parl-agents reads version {FORMAT_VERSION}; "
            "upgrade parl-agents"
        )
    if "versions" in nodes:
        _compare_versions(path, plain_value(nodes.pop("versions")))
    return nodes


def located(file: StrPath) -> Path:
    """The settings file that a path means. For a run folder, that is the one inside it."""
    path = user_path(file)
    return path / SETTINGS if path.is_dir() else path


def stored_algorithm(file: StrPath | None, init: StrPath | None) -> str | None:
    """The algorithm of a settings file, or else of the run to start from. Only a built-in one is accepted."""
    nodes = {} if file is None else read(located(file))
    algo, its_init = (plain_value(nodes[name]) if name in nodes else None for name in ("algo", "init"))
    origin = file
    if not algo and (origin := init or its_init):
        if found := sb3.located(str(origin)):
            return sb3.read_archive(found[0]).algorithm
        algo = checkpoint.read_header(policy_file(str(origin))).get("algo")
    if not algo:
        return None
    own_code.require_named(own_code.as_header({"algo": str(algo)}), str(origin), algo=None)
    return str(algo)


def keyword(key: str) -> str:
    name = key.strip().removeprefix("--").replace("-", "_")
    return ALIASES.get(name, name)


def parse(text: str | bytes, origin: str) -> yaml.Node | None:
    try:
        _check_size(text, origin)
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.reader.ReaderError as error:
        raise InputError(f"{origin} is not text in UTF-8 ({error.reason}); save it as that") from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}," if error.problem_mark else ""
        raise InputError(
            f"{origin}{line} is not YAML: {' '.join(filter(None, [error.context, error.problem]))}. Put a "
            "space after each colon, indent with spaces, and quote text that holds punctuation"
        ) from error
    except RecursionError:  # in a file that only the parser in Python reads
        raise InputError(f"{origin} is nested too deeply to be settings") from None
    waiting = [root] if root else []
    seen = 0
    while waiting:
        node = waiting.pop()
        seen += 1
        if seen > MAX_VALUES:  # through aliases
            raise _too_many(origin)
        if node.tag not in _PLAIN_TAGS | {TUPLE}:
            raise InputError(
                f"{origin}, line {node.start_mark.line + 1}, has {node.tag.replace(STANDARD, '!!')}; write "
                "plain values only"
            )
        if not isinstance(node, yaml.ScalarNode):
            waiting += [part for item in node.value for part in (item if type(item) is tuple else [item])]
    return root


def _check_size(text: str | bytes, origin: str) -> None:
    """Refuse a huge or deeply nested file. This uses the C parser, as the Python one takes many seconds."""
    values = depth = 0
    with suppress(yaml.YAMLError):  # the other parser says what is wrong
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            values += isinstance(event, yaml.NodeEvent)
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if values > MAX_VALUES:
                raise _too_many(origin)
            if depth > MAX_DEPTH:
                raise InputError(f"{origin} is nested too deeply to be settings")


def _too_many(origin: str) -> InputError:
    return InputError(f"{origin} holds over {MAX_VALUES:,} values, too many for settings")


def setting_value(node: yaml.Node, about: Mapping[str, Any]) -> Any:
    """Convert a node to the setting's type. A value of another type is left for the rule to refuse."""
    kind = about["rule"].kind
    if node.tag == STANDARD + "null":
        return None
    if kind is dict:
        value = plain_value(node)
        is_named = isinstance(value, dict) and all(isinstance(key, str) for key in value)
        return {key.replace("-", "_"): item for key, item in value.items()} if is_named else value
    if not about["many"] and not (about["repeatable"] and isinstance(node, yaml.SequenceNode)):
        return _of_kind(node, kind)
    if isinstance(node, yaml.SequenceNode):
        return [_of_kind(item, kind) for item in node.value]
    if isinstance(node, yaml.ScalarNode) and kind is not str:  # 64,64
        return [_number(word, kind) for word in re.split(r"[,\s]+", node.value.strip("(), "))]
    return [_of_kind(node, kind)]


def plain_value(node: yaml.Node) -> Any:
    """A value of no known kind, as --env-arg reads it. Quoted text stays text."""
    if isinstance(node, yaml.ScalarNode):
        if node.style:
            return node.value
        if node.tag in (STANDARD + "bool", STANDARD + "null"):
            return yaml.SafeLoader.bool_values.get(node.value.lower())
        return _UNBOUNDED.get(node.value.lower(), literal(node.value))
    source = node.start_mark.buffer[node.start_mark.pointer : node.end_mark.pointer]
    # YAML would split [(1, 2), (3, 4)] at every comma.
    if node.flow_style and "(" in source and not isinstance(value := literal(source), str):
        return value
    if isinstance(node, yaml.SequenceNode):
        return (tuple if node.tag == TUPLE else list)(map(plain_value, node.value))
    pairs = [(plain_value(key), plain_value(item)) for key, item in node.value]
    keys = [key for key, _ in pairs]
    if any(isinstance(key, list | dict) for key in keys) or len(set(keys)) < len(keys):
        raise InputError(f"line {node.start_mark.line + 1} repeats a key, or has a list as one; mend it")
    return dict(pairs)


def _of_kind(node: yaml.Node, kind: type) -> Any:
    if not isinstance(node, yaml.ScalarNode):
        return plain_value(node)
    if kind is bool:
        return (yaml.SafeLoader.bool_values | {"1": True, "0": False}).get(node.value.lower(), node.value)
    return node.value if kind is str else _number(node.value, kind)


def _number(text: str, kind: type) -> Any:
    try:
        return count(text) if kind is int else float(text)
    except ValueError:
        return text


def _compare_versions(path: Path, then: Any) -> None:
    now = versions()
    then = then if isinstance(then, dict) else {}
    if others := [f"{name} {then[name]}" for name in now if str(then.get(name, now[name])) != now[name]]:
        listed = escape_controls(", ".join(others))
        warnings.warn(
            f"{path} was written with {listed}; with other versions a run may not repeat exactly",
            stacklevel=1,
        )


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        return self.represent_scalar(STANDARD + "str", text, None if literal(text) == text else "'")


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(tuple, lambda dumper, items: dumper.represent_sequence(TUPLE, items))
