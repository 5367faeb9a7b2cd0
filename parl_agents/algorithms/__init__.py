"""One folder per algorithm: config.py, model.py, algorithm.py, agent.py, train.py and presets.json."""

import importlib
import json
from importlib.resources import files
from typing import Any

from parl_agents.errors import InputError

FOLDERS = {"pg": "policy_gradient", "ppo": "ppo", "dqn": "dqn", "bc": "bc", "diffusion": "diffusion"}


def config_class(algo: str) -> Any:
    """The algorithm's settings. This does not import Paddle."""
    return importlib.import_module(f"{__name__}.{_folder(algo)}.config").Config


def recipe(algo: str) -> Any:
    """The module with `Encoder`, `build_agent(config, encoder, model)` and `train(config, run)`."""
    return importlib.import_module(f"{__name__}.{_folder(algo)}.train")


def presets(algo: str) -> dict[str, Any]:
    """Tuned settings: by environment id under "envs", for any "images", and by name under "named"."""
    stored = json.loads((files(f"{__name__}.{_folder(algo)}") / "presets.json").read_text(encoding="utf-8"))
    return {"envs": {}, "images": {}, "named": {}} | stored


def _folder(algo: str) -> str:
    if algo not in FOLDERS:
        raise InputError(f"unknown algorithm {algo!r}; choose one of {', '.join(FOLDERS)}")
    return FOLDERS[algo]
