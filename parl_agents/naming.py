"""Finding the user's code by `module:Name`. Only what the user names is imported, never a stored name."""

import difflib
import importlib
import importlib.util
import os
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from parl_agents.errors import EnvCrash, InputError


class CodeNotNamed(InputError):
    """A run needs the user's code again. `words` are the flags to add, if flags can name all of it."""

    def __init__(self, message: str, words: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.words = list(words)


def import_module(name: str, flag: str) -> ModuleType:
    """A module from the current folder or the path."""
    if not all(part.isidentifier() for part in name.split(".")) or name.endswith(".py"):
        raise InputError(f"{name!r} is not a module name; for mine.py in this folder, use {flag} mine:Name")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(name)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            raise InputError(
                f"there is no module {name!r}; run from the folder that holds it, or install it"
            ) from error
        raise EnvCrash(f"importing {name} raised the exception above") from error


def resolve(source: Any, flag: str) -> Any:
    """What `from module import Name` gives for "module:Name". Anything but text is returned as it is."""
    if not isinstance(source, str):
        return source
    module_name, _, name = source.partition(":")
    if not name.isidentifier():
        raise InputError(f"{flag} takes module:Name, such as mine:Name for mine.py; got {source!r}")
    module = import_module(module_name, flag)
    if name in dir(module):
        return getattr(module, name)
    if "__path__" in vars(module) and importlib.util.find_spec(f"{module_name}.{name}"):
        return import_module(f"{module_name}.{name}", flag)
    nearest = difflib.get_close_matches(name, dir(module), n=1)
    hint = f"did you mean {nearest[0]}?" if nearest else "check the spelling"
    raise InputError(f"{flag} {source}: the module has no {name!r}; {hint}")


def name_of(source: Any) -> str:
    """The name to store: "module:Name" where that would find it again, and otherwise "<python:Name>"."""
    if isinstance(source, str):
        return source
    if isinstance(source, ModuleType):
        module, _, name = source.__name__.rpartition(".")
    else:
        module, name = getattr(source, "__module__", ""), getattr(source, "__name__", type(source).__name__)
    is_found = module != "__main__" and getattr(sys.modules.get(module), name, None) is source
    return f"{module}:{name}" if is_found else f"<python:{name}>"


def is_importable(name: str) -> bool:
    return not name.startswith("<")


def short_name(name: str) -> str:
    """The Name in "module:Name", "module:Name:ARG" or "<python:Name>"."""
    return (name if is_importable(name) else name[1:-1]).split(":")[1]


def is_same_code(first: str, second: str) -> bool:
    """Whether two names mean the same code. Modules are ignored, as one may have been renamed."""
    return first == second or (":" in first and ":" in second and short_name(first) == short_name(second))


def command_text(words: Sequence[str]) -> str:
    """A subcommand and its arguments, spelled the way this program was started."""
    command, *arguments = words
    script = Path(sys.argv[0])
    is_script = script.name in ("train.py", "evaluate.py") and script.with_name(f"{command}.py").exists()
    start = ["python", str(script.with_name(f"{command}.py"))] if is_script else ["parl-agents", command]
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)([*start, *arguments])
