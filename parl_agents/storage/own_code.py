"""The user's code that a run was made with. A checkpoint only names it; the user must give it again."""

import shlex
import warnings
from collections.abc import Sequence
from typing import Any

from parl_agents.config import flag
from parl_agents.envs.wrappers.by_name import WrapperSource, as_list, is_outside
from parl_agents.errors import InputError
from parl_agents.naming import CodeNotNamed, is_importable, is_same_code, name_of, short_name
from parl_agents.redaction import hide_secrets, safe_message
from parl_agents.storage.paths import hide_paths
from parl_agents.types import State


def own_code(header: State) -> list[tuple[str, str]]:
    """The run's own code, as pairs of a keyword of `train` and the stored name."""
    config = header["config"]
    single = {
        "env": config.get("env"),
        "eval_env": config.get("eval_env"),
        "algo": header["algo"],
        "model": header["model"],
        "encoder": config.get("encoder"),
    }
    named = [(keyword, name) for keyword, name in single.items() if isinstance(name, str) and ":" in name]
    return named + [("wrap", name) for name in config.get("wrap", ()) if is_outside(name)]


def as_header(options: State) -> State:
    """From keywords of `train` to the form in which a checkpoint names code."""
    return {"algo": options.get("algo", "pg"), "model": options.get("model"), "config": options}


def as_flags(code: Sequence[tuple[str, str]]) -> list[str]:
    pairs = [
        (flag(keyword), hide_secrets(name) if is_importable(name) else f"module:{short_name(name)}")
        for keyword, name in code
    ]
    return [word for pair in pairs for word in pair]


def require_named(header: State, origin: str = "this run", /, **given: Any) -> None:
    """Raise if the run has code of its own for one of the `given` keywords, and its value is empty."""
    missing = [
        (keyword, name) for keyword, name in own_code(header) if keyword in given and not given[keyword]
    ]
    if not missing:
        return
    words = as_flags(missing)
    if unnamed := [(keyword, short_name(name)) for keyword, name in missing if not is_importable(name)]:
        keywords = ", ".join(f"{key}=[{name}]" if key == "wrap" else f"{key}={name}" for key, name in unnamed)
        raise CodeNotNamed(
            f"the {unnamed[0][1]} of {origin} was passed in Python, and a file holds no code; pass "
            f"{keywords} again, or name the modules: {shlex.join(words)}"
        )
    raise CodeNotNamed(
        f"{origin} uses code of its own, and a file never imports any by itself; "
        f"if you trust it, add: {shlex.join(words)}",
        words,
    )


def algorithm_for(header: State, given: Any) -> Any:
    """The algorithm to use for a stored run. Its module may have been renamed."""
    if given == "auto" and header.get("auto"):
        given = None
    stored, name = header["algo"], name_of(given or header["algo"])
    if not is_same_code(name, stored):
        fix = "name that with --algo" if ":" in stored else "leave out --algo"
        raise InputError(f"this run trains {stored}, not {name}; {fix}")
    return given or stored


def check_model(header: State, given: Any) -> None:
    stored = header["model"]
    if given and not stored:
        raise InputError("this checkpoint was trained with the built-in model; leave out --model or model=")
    if given and short_name(name_of(given)) != short_name(stored):
        message = f"this run was trained with the model {stored}, and is given {name_of(given)}"
        warnings.warn(safe_message(message), stacklevel=1)


def check_encoder(header: State, given: Any) -> None:
    stored = header["config"].get("encoder", "none")
    if given and not is_same_code(name_of(given), stored):
        fix = "name that" if ":" in stored else "leave out --encoder"
        raise InputError(f"this run's encoder is {stored}, not {name_of(given)}; {fix}")


def wrappers_for(header: State, given: Any) -> list[WrapperSource]:
    """The run's wrappers in order. The user's own must be in `given`; built-in ones may be left out."""
    stored = list(header["config"]["wrap"])
    given = as_list(given)
    mine = [source for source in given if is_outside(name_of(source))]
    ours = [source for source in given if not is_outside(name_of(source))]
    needed = list(filter(is_outside, stored))
    are_the_same = len(mine) == len(needed) and all(map(_is_same_wrapper, mine, needed))
    if not are_the_same or (ours and ours != [name for name in stored if not is_outside(name)]):
        listed = shlex.join(word for name in stored for word in ("--wrap", name)) or "no --wrap"
        raise InputError(f"this run was started with {listed}, and keeps its wrappers; name those again")
    return [mine.pop(0) if is_outside(name) else name for name in stored]


def _is_same_wrapper(source: WrapperSource, stored: str) -> bool:
    name = name_of(source)
    as_stored = [name, hide_secrets(name), hide_paths(hide_secrets(name))]
    return _identity(stored) in map(_identity, as_stored)


def _identity(name: str) -> list[str]:
    """A wrapper's Name and ARG."""
    return name.split(":", 2)[1:] if is_importable(name) else [short_name(name)]
