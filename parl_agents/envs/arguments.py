"""The arguments of an environment's constructor, from `--env-arg KEY=VALUE` to a checkpoint and back."""

import ast
import difflib
import inspect
import math
import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from parl_agents.config import flag
from parl_agents.errors import InputError
from parl_agents.redaction import has_hidden, hide_secrets

Arguments = dict[str, Any]
OBJECT = "<python:"  # begins the name that is stored in place of an object
_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": math.inf, "-inf": -math.inf}


def literal(text: str) -> Any:
    """Parse text as a Python or JSON literal, such as a number or a list. Other text is returned as it is."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        value = _JsonConstants().visit(ast.parse(text, mode="eval"))
        value = ast.literal_eval(value)
    except (ValueError, TypeError, SyntaxError, RecursionError):
        return text
    is_other_number = isinstance(value, int | float) and (
        text[:2].lower() in ("00", "0x", "0b", "0o") or "#" in text
    )
    return value if is_plain(value) and not is_other_number else text


def parse_arguments(words: Iterable[str], option: str) -> Arguments:
    arguments: Arguments = {}
    for word in words:
        key, equals, text = word.partition("=")
        key = key.strip().replace("-", "_")
        if not equals or not key.isidentifier():
            raise InputError(f"{option} takes KEY=VALUE, such as size=5; got {word!r}")
        arguments[key] = literal(text)
    return arguments


def as_words(arguments: Mapping[str, Any]) -> list[str]:
    """Format each argument as KEY=VALUE, so that `parse_arguments` reads it back."""
    return [
        f"{key}={v if isinstance(v, str) and literal(v) == v else repr(v)}" for key, v in arguments.items()
    ]


def with_arguments(name: str, arguments: Mapping[str, Any] | None) -> str:
    return f"{name} ({shlex.join(as_words(hide_secrets(storable(arguments))))})" if arguments else name


def is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return all(is_plain(key) and is_plain(member) for key, member in value.items())
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def storable(arguments: Mapping[str, Any]) -> Arguments:
    """Return the arguments for a checkpoint. An object becomes a placeholder, and must be passed again."""
    values = {
        key: value.item() if isinstance(value, np.generic) else value for key, value in arguments.items()
    }
    return {key: v if is_plain(v) else f"{OBJECT}{type(v).__name__}>" for key, v in values.items()}


def refuse_placeholders(arguments: Mapping[str, Any], keyword: str) -> None:
    for key, value in arguments.items():
        if is_plain(value) and has_hidden(value):
            raise InputError(
                f"the environment needs {key} again, as files do not hold secrets, nor a policy file "
                f"absolute paths; add {flag(keyword)} {key}=VALUE"
            )
        if isinstance(value, str) and value.startswith(OBJECT):
            raise InputError(
                f"this run's environment was given {key} as a {value[len(OBJECT) : -1]}, which a checkpoint "
                f"cannot hold; pass {keyword}={{{key!r}: ...}} again"
            )


def check_accepted(creator: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
    try:
        parameters = inspect.signature(creator).parameters.values()
    except ValueError:  # written in C
        return
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    names = [parameter.name for parameter in named]
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        for key in sorted(arguments.keys() - names):
            nearest = difflib.get_close_matches(key, names, n=1)
            hint = f"did you mean {nearest[0]}?" if nearest else f"it takes {', '.join(names) or 'none'}"
            raise InputError(f"the environment takes no argument {key}; {hint}")
    for parameter in named:
        if parameter.default is parameter.empty and parameter.name not in {"render_mode", *arguments}:
            raise InputError(f"the environment needs an argument; add --env-arg {parameter.name}=VALUE")


class _JsonConstants(ast.NodeTransformer):
    """JSON's true, false and null, inside a list or dict too."""

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(_WORDS[node.id]) if node.id in _WORDS else node
