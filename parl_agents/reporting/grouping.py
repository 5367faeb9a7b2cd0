"""Which runs are repeats of one experiment, and what sets the experiments apart."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from parl_agents.envs.arguments import with_arguments
from parl_agents.envs.reference import traces_differ
from parl_agents.storage import checkpoint
from parl_agents.storage.folder import LAST
from parl_agents.types import State

# These change nothing that is learned or scored.
INCIDENTAL = {"seed", "verbose", "tensorboard", "visualdl", "threads", "log_every", "workers", "save_every"}
INCIDENTAL |= {"max_env_errors", "step_timeout"}


def read_header(folder: Path) -> State:
    return checkpoint.read_header(folder / LAST)


def differences(headers: Sequence[State], ignored: Collection[str]) -> list[dict[str, Any]]:
    """For each run, its "algo" and "env", and the settings that vary among runs with the same two."""
    runs = []
    kinds: dict[str, list[Any]] = {}
    for header in headers:
        config = header["config"] | {"model": header["model"], "mask": bool(header["config"].get("mask"))}
        arguments = config.pop("env_args", None)
        name = with_arguments(config.pop("env") or "", None if "env_args" in ignored else arguments)
        # Different environments can share a name, as two lambdas do. Their stored traces tell them apart.
        known = kinds.setdefault(name, [])
        identity = None if "env_args" in ignored else header.get("environment")
        kind = next((n for n, other in enumerate(known) if not traces_differ(other, identity)), len(known))
        if kind == len(known):
            known.append(identity)
        runs.append((header["algo"], name, kind, config))
    alike: dict[tuple[str, str, int], list[State]] = {}
    for algo, name, kind, config in runs:
        alike.setdefault((algo, name, kind), []).append(config)
    varied = {group: _varied_keys(configs, ignored) for group, configs in alike.items()}
    found = []
    for algo, name, kind, config in runs:
        settings = {key: config.get(key) for key in varied[algo, name, kind]}
        env = f"{name} #{kind + 1}" if len(kinds[name]) > 1 else name
        found.append({"algo": algo, "env": env, **settings})
    return found


def _varied_keys(configs: Sequence[State], ignored: Collection[str]) -> list[str]:
    keys = dict.fromkeys(key for config in configs for key in config if key not in ignored)
    return [key for key in keys if any(config.get(key) != configs[0].get(key) for config in configs)]


def label(settings: dict[str, Any]) -> str:
    words = [value if key in ("algo", "env") else f"{key}={shown(value)}" for key, value in settings.items()]
    return " ".join(filter(None, words))


def shown(value: Any) -> str:
    return f"[{','.join(map(shown, value))}]" if isinstance(value, list | tuple) else str(value)
