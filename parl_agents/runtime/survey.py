"""A run's first look at its environment."""

import warnings
from contextlib import closing
from typing import NamedTuple

from parl_agents.config import OnlineConfig
from parl_agents.core import State
from parl_agents.envs.identity import made_with
from parl_agents.envs.probe import Sample, offers_mask, probe, value_problems
from parl_agents.runtime.plan import Plan


class Survey(NamedTuple):
    sample: Sample
    identity: State | None
    rewards_differ: bool = False  # between the environment and its wrappers


def survey(plan: Plan) -> Survey:
    """Warn of what would spoil training."""
    task, config = plan.task, plan.config
    if task is None:
        return Survey(Sample(), None)
    plays = isinstance(config, OnlineConfig)
    with closing(task.local_pool(1, training=True)) as pool:
        mark = made_with(task, pool)
        if plays and not task.masked and offers_mask(pool):
            warnings.warn(
                "the environment offers a mask of allowed actions, and this run does not use it; add --mask",
                stacklevel=1,
            )
        sample = probe(task, pool, long=plays and not plan.resumed)
    for problem in sample.problems + value_problems(task, sample):
        warnings.warn(problem, stacklevel=1)
    task.repeats = sample.trace is not None
    return Survey(sample, {"made_with": mark, "trace": sample.trace}, pool.rewards_differ)
