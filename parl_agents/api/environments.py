"""Building a run's training and evaluation environments from its settings."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from parl_agents.config import OnlineConfig, RunConfig
from parl_agents.envs import lookup
from parl_agents.envs.arguments import Arguments, refuse_placeholders
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.probe import Sample, normalizer_problem, probe, value_problems
from parl_agents.envs.shared import SharedEnv
from parl_agents.envs.vector.failures import ErrorBudget
from parl_agents.envs.wrappers.by_name import WrapperSource
from parl_agents.errors import EnvFault, InputError

# The training environment, the evaluation environment, and a sample of random steps in the first.
Environments = tuple[EnvFactory | None, EnvFactory | None, Sample]


@dataclass(frozen=True)
class Given:
    """The objects that the user passed. The config holds only their names."""

    env: lookup.EnvSource | None
    wrappers: Sequence[WrapperSource] | None
    keywords: Mapping[str, Any]


def open_environments(config: RunConfig, given: Given, cleanup: ExitStack, is_new: bool) -> Environments:
    source = given.env or config.env
    eval_source = given.keywords.get("eval_env") or config.eval_env
    if not source:
        if eval_source or config.env_args or config.eval_env_args:
            raise InputError(
                "--env-arg, --eval-env and --eval-env-arg need an environment; name one with --env"
            )
        return None, None, Sample()
    wrappers = config.wrap if given.wrappers is None else given.wrappers
    options: dict[str, Any] = {
        "masked": config.mask if is_new else bool(config.mask),
        "workers": config.workers,
        "shared": cleanup.enter_context(closing(SharedEnv())) if config.single_env else None,
        "errors": ErrorBudget(config.max_env_errors),
        "timeout": config.step_timeout,
    }
    args = arguments(source, config.env_args, given.keywords.get("env_args"), "env_args")
    task = eval_task = EnvFactory(source, wrappers, config.max_episode_steps, args=args, **options)
    sample = _probed(task, is_new, long=is_new and isinstance(config, OnlineConfig))
    for problem in sample.problems + value_problems(task.spaces, sample):
        warnings.warn(problem, stacklevel=1)
    if eval_source or config.eval_env_args:
        eval_args = arguments(
            eval_source or source, config.eval_env_args, given.keywords.get("eval_env_args"), "eval_env_args"
        )
        options |= {"args": eval_args if eval_source else args | eval_args, "masked": task.masked}
        eval_task = EnvFactory(eval_source or source, wrappers, config.max_episode_steps, **options)
        _probed(eval_task, is_new)
    return task, eval_task, sample


def _probed(factory: EnvFactory, is_new: bool, long: bool = False) -> Sample:
    """Probe the environment. Only a new run refuses a normaliser in it, as old runs must still open."""
    sample = probe(factory, long)
    if sample.traits.normalizers and is_new:
        raise EnvFault(normalizer_problem(sample.traits))
    return sample


def arguments(
    source: lookup.EnvSource, stored: Mapping[str, Any] | None, given: Arguments | None, keyword: str
) -> Arguments:
    """The stored arguments, overridden by the given ones. A ready-made environment ignores stored ones."""
    merged = {**({} if lookup.is_built(source) else stored or {}), **(given or {})}
    refuse_placeholders(merged, keyword)
    return merged
