"""From settings, and the objects that they only name, to the environments of a run."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from parl_agents.config import OnlineConfig, RunConfig
from parl_agents.envs import lookup
from parl_agents.envs.arguments import Arguments, refuse_placeholders
from parl_agents.envs.single import Slot
from parl_agents.envs.task import Task
from parl_agents.envs.wrappers.by_name import WrapperSource
from parl_agents.errors import InputError


@dataclass(frozen=True)
class Given:
    """What the user passed, as they passed it."""

    env: lookup.EnvSource | None
    wrappers: Sequence[WrapperSource] | None
    keywords: Mapping[str, Any]


def open_tasks(config: RunConfig, given: Given, cleanup: ExitStack) -> tuple[Task | None, Task | None]:
    """The task to train on, and the one to judge on."""
    source = given.env or config.env
    eval_source = given.keywords.get("eval_env") or config.eval_env
    if not source:
        if eval_source or config.env_args or config.eval_env_args:
            raise InputError(
                "--env-arg, --eval-env and --eval-env-arg need an environment; name one with --env"
            )
        return None, None
    wrappers = config.wrap if given.wrappers is None else given.wrappers
    options: dict[str, Any] = {
        "masked": isinstance(config, OnlineConfig) and config.mask,
        "workers": config.workers,
        "slot": cleanup.enter_context(closing(Slot())) if config.single_env else None,
    }
    args = arguments(source, config.env_args, given.keywords.get("env_args"), "env_args")
    task = Task(source, wrappers, config.max_episode_steps, args=args, **options)
    if not (eval_source or config.eval_env_args):
        return task, task
    eval_args = arguments(
        eval_source or source, config.eval_env_args, given.keywords.get("eval_env_args"), "eval_env_args"
    )
    eval_args = eval_args if eval_source else args | eval_args
    return task, Task(eval_source or source, wrappers, config.max_episode_steps, args=eval_args, **options)


def arguments(
    source: lookup.EnvSource, stored: Mapping[str, Any] | None, given: Arguments | None, keyword: str
) -> Arguments:
    """The given ones over the stored ones, which an environment that is already built has no use for."""
    merged = {**({} if lookup.is_built(source) else stored or {}), **(given or {})}
    refuse_placeholders(merged, keyword)
    return merged
