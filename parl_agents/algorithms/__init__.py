"""One folder per algorithm: config.py, model.py, algorithm.py, agent.py, train.py and presets.json.

A folder's train.py is its `Recipe`. A user's own is named as module:Name, or given as an object.
"""

import importlib
import inspect
import json
from dataclasses import fields
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Union

from parl_agents.config import AutoConfig, RunConfig
from parl_agents.errors import InputError
from parl_agents.naming import name_of, resolve

if TYPE_CHECKING:  # core imports Paddle, which --help must not wait for
    from parl_agents.core import Recipe

FOLDERS = {"pg": "policy_gradient"} | {
    name: name for name in ("ppo", "dqn", "sac", "td3", "bc", "diffusion", "iql")
}
AUTO = "auto"  # not an algorithm, but the request to choose one
AlgorithmSource = Union[str, "Recipe"]
_FUNCTIONS = {"build_agent": ("config", "encoder", "model"), "train": ("config", "run")}


def recipe(algo: AlgorithmSource) -> "Recipe":
    if _is_built_in(algo):
        return importlib.import_module(f"{_package(algo)}.train")
    return _checked(resolve(algo, "--algo"))


def config_class(algo: AlgorithmSource) -> type[RunConfig]:
    """The algorithm's settings. For a built-in one, this does not import Paddle."""
    if algo == AUTO:
        return AutoConfig
    return (
        importlib.import_module(f"{_package(algo)}.config").Config
        if _is_built_in(algo)
        else recipe(algo).Config
    )


def presets(algo: AlgorithmSource) -> dict[str, Any]:
    """The tuned settings in the algorithm's presets.json, in four groups.

    "envs" is keyed by environment id, "images" applies to any task with image observations, "switches" is
    keyed by the flag that turns it on, and "named" by the value of --preset.
    """
    found = None if algo == AUTO else recipe(algo)
    stored: dict[str, Any] = {}
    if isinstance(found, ModuleType) and found.__name__.endswith(".train"):
        file = Path(inspect.getfile(found)).with_name("presets.json")
        try:
            stored = json.loads(file.read_bytes()) if file.exists() else {}
        except ValueError as error:
            raise InputError(f"{file} is not JSON ({error}); mend it") from error
    return {"envs": {}, "images": {}, "switches": {}, "named": {}} | stored


def owner_of(preset: str | None) -> str:
    """The algorithm that a run without --algo trains: the first with a preset of that name, or else pg."""
    named = isinstance(preset, str) and preset != "none"
    return next((algo for algo in FOLDERS if named and preset in presets(algo)["named"]), "pg")


def _is_built_in(algo: AlgorithmSource) -> bool:
    return isinstance(algo, str) and ":" not in algo


def _package(algo: Any) -> str:
    if algo not in FOLDERS:
        raise InputError(
            f"unknown algorithm {algo!r}; choose one of {', '.join(FOLDERS)}, {AUTO}, or your own as "
            "module:Name"
        )
    return f"{__name__}.{FOLDERS[algo]}"


def _checked(found: Any) -> "Recipe":
    """Return a user's recipe, or raise an InputError that says what it lacks."""
    name = name_of(found)
    wanted = {"Config": "Config"} | {key: f"{key}({', '.join(words)})" for key, words in _FUNCTIONS.items()}
    if missing := [text for key, text in wanted.items() if key not in dir(found)]:
        raise InputError(
            f"the algorithm {name} lacks {', '.join(missing)}. Name a class or module that has all of "
            f"{', '.join(wanted.values())}, as examples/own_algorithm.py does"
        )
    for key, words in _FUNCTIONS.items():
        try:
            inspect.signature(getattr(found, key)).bind(*words)
        except TypeError as error:
            raise InputError(
                f"{name} must have {wanted[key]}, in a class as a @staticmethod ({error})"
            ) from error
    kind = found.Config
    if not (isinstance(kind, type) and issubclass(kind, RunConfig)):
        raise InputError(f"the Config of {name} must be a class derived from parl_agents.config.OnlineConfig")
    # A missing annotation or a missing @dataclass would silently leave the inherited default in force.
    for item in fields(kind):
        if inspect.getattr_static(kind, item.name, item.default) is not item.default:
            raise InputError(
                f"the Config of {name} sets {item.name}, but not as a field; give it a type, and the class "
                "@dataclass"
            )
    if inspect.get_annotations(kind) and "__dataclass_fields__" not in vars(kind):
        raise InputError(f"the Config of {name} needs the @dataclass decorator")
    return found
