"""Who plays for a run: an Actor in this process, or several in Ray workers."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from parl_agents.config import OnlineConfig
from parl_agents.core import Batch, Player
from parl_agents.envs.task import Task
from parl_agents.errors import InputError
from parl_agents.runtime.actor import Actor
from parl_agents.runtime.plan import Plan
from parl_agents.runtime.trained import TrainedAgent


def build_player(
    plan: Plan,
    task: Task,
    trained: TrainedAgent,
    raw: bool,
    finish: Callable[[Batch], Batch],
    cleanup: ExitStack,
) -> Player:
    agent, encoder, config = trained.agent, trained.encoder, plan.config
    if not isinstance(config, OnlineConfig):
        raise InputError(
            "an algorithm that plays needs a Config derived from OnlineConfig, which has num_envs"
        )
    if not plan.actors:
        actor = Actor(
            task,
            agent.sample,
            config.num_envs,
            seed=config.seed,
            encoder=encoder,
            raw=raw,
            remember=agent.remember,
            finish=finish,
        )
        cleanup.callback(actor.close)
        return actor
    from parl_agents.runtime.remote import RemoteActors

    lanes, build = max(config.num_envs, plan.actors), partial(plan.build_agent, encoder)
    actors = RemoteActors(task, agent, encoder, build, lanes, config.seed, raw, finish)
    cleanup.callback(actors.close)
    actors.start(plan.actors, plan.ray_address)
    return actors
