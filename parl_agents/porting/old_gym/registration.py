"""`gym.make` and `gym.register`."""

import copy
import dataclasses
import importlib
import importlib.util
import pkgutil
import re
import sys
from typing import Any, cast

import gymnasium
from gymnasium.envs.registration import EnvSpec

from parl_agents.envs.legacy import is_modern
from parl_agents.envs.lookup import creator_of, find
from parl_agents.errors import InputError
from parl_agents.extras import MissingExtra, how_to_add
from parl_agents.porting.notes import note
from parl_agents.porting.old_gym import core
from parl_agents.porting.old_gym.old_api import with_old_api
from parl_agents.porting.renamed import in_words, successor


class _Registry(dict[str, Any]):
    """The registry was a dict in gym 0.26, and before that an object with `env_specs` and `all`."""

    @property
    def env_specs(self) -> dict[str, Any]:
        return self

    def all(self) -> Any:
        return self.values()


registry = _Registry(gymnasium.registry)


def register(id: str, entry_point: Any = None, **details: Any) -> None:
    known = {field.name for field in dataclasses.fields(EnvSpec)} & details.keys()
    tags = details.get("tags") or {}
    limit = details.get("timestep_limit") or tags.get("wrapper_config.TimeLimit.max_episode_steps")
    given: dict[str, Any] = {"max_episode_steps": limit} | {
        key: details[key] for key in known if details[key] is not None
    }
    registry[id] = EnvSpec(id, entry_point, **given)


def spec(id: str) -> Any:
    module, _, id = id.rpartition(":")
    if module:
        importlib.import_module(module)
    if id in registry and registry[id] is not gymnasium.registry.get(id):
        return registry[id]  # the user's own
    if id not in gymnasium.registry and not successor(id) and importlib.util.find_spec("ale_py"):
        importlib.import_module("ale_py")
    if nearest := successor(id):
        new, arguments = nearest
        note("retired-id", in_words(id, new, arguments))
        found = gymnasium.registry[new]
        # Wrappers look for words such as NoFrameskip in the id.
        return dataclasses.replace(found, id=id, kwargs=found.kwargs | arguments)
    if id not in gymnasium.registry and "ale_py" not in sys.modules and re.fullmatch(r"[A-Za-z-]+-v[04]", id):
        hint = f" An Atari game needs an extra. {how_to_add('atari')}"
    else:
        hint = ""
    try:
        return find(id)
    except MissingExtra:
        raise
    except InputError:
        raise gymnasium.error.NameNotFound(
            f"no environment is registered as {id}. Import the package that registers it first.{hint}"
        ) from None


def make(id: Any, max_episode_steps: int | None = None, new_step_api: bool = False, **arguments: Any) -> Any:
    found = spec(id) if isinstance(id, str) else id
    if str(found.entry_point).startswith("ale_py"):
        note("atari-id")
    is_old_path = isinstance(found.entry_point, str) and found.entry_point.startswith("gym.")
    creator = pkgutil.resolve_name(found.entry_point) if is_old_path else creator_of(found)
    if isinstance(creator, type) and is_modern(creator) and not issubclass(creator, core.Env):
        creator = with_old_api(cast(Any, creator))
    for checker in ("disable_env_checker", "apply_api_compatibility"):
        arguments.pop(checker, None)
    arguments = copy.deepcopy(found.kwargs) | arguments
    env = creator(**arguments)
    limit = max_episode_steps or found.max_episode_steps
    inner = getattr(env, "unwrapped", env)
    inner.spec = dataclasses.replace(found, kwargs=arguments, max_episode_steps=limit)
    if new_step_api:
        inner.five_values = True
    return core.TimeLimit(env, limit) if limit else env
