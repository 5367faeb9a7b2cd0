"""Turning what the user names as a policy or an opponent into a Policy for evaluation."""

import os
import re
from typing import Any

from parl_agents.api.loading import agent_from, read_policy
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.lookup import has_parameter
from parl_agents.errors import InputError
from parl_agents.naming import resolve
from parl_agents.runtime.multi_agent.lineup import Lineup
from parl_agents.runtime.multi_agent.team import Team, as_policy
from parl_agents.runtime.policies import FunctionPolicy, Policy, RandomPolicy
from parl_agents.runtime.trained import TrainedAgent

RANDOM = "random"


def find_opponent(source: Any, model: Any) -> Any:
    """Resolve --opponent to RANDOM, a function or a trained policy. `model` is for a run with its own."""
    if source == RANDOM or callable(source) or isinstance(source, Team | TrainedAgent):
        return source
    if isinstance(source, str) and re.fullmatch(r"[\w.]+:\w+", source) and not os.path.exists(source):
        source = resolve(source, "--opponent")
        if callable(source):
            return source
    elif isinstance(source, str | os.PathLike) and os.path.exists(os.path.expanduser(source)):
        state = read_policy(source, None)
        return agent_from(state, None, model if state["model"] else None, None)
    raise InputError(f"--opponent takes random, a run or checkpoint, or module:function; got {source!r:.200}")


def player_for(source: Any, factory: EnvFactory, sample: bool, task: str | None) -> Policy:
    """The Policy for `source`: RANDOM, a function or a trained policy. `task` picks one of several tasks."""
    if isinstance(source, TrainedAgent):
        stored = source.header["config"].get("task") if source.encoder.tasks else None
        return as_policy(source.with_task(stored if task is None else task), factory, sample)
    if isinstance(source, Team):
        return source.fitted_to(factory, sample)
    if factory.roster:
        return lineup_of(source, factory, sample)
    return RandomPolicy(factory.spaces) if source == RANDOM else FunctionPolicy(source, factory.spaces)


def lineup_of(player: Any, factory: EnvFactory, sample: bool) -> Lineup:
    """A policy for every agent, from what `find_opponent` returns. A function may take its `agent`'s id."""
    roster = factory.roster
    assert roster
    if isinstance(player, TrainedAgent):
        raise InputError(f"that policy is for one agent, and {factory.name} has several; name a run on those")
    if isinstance(player, Team):
        is_unmasked = not factory.masked and any(policy.encoder.masked for policy in player.policies)
        if is_unmasked:
            raise InputError("the opponent keeps to the environment's mask; add --mask")
        return player.fitted_to(factory, sample)
    if player == RANDOM:
        return Lineup.at_random(roster)
    members = {}
    for agent, spaces in roster.spaces.items():
        keywords = {"agent": roster.ids[agent]} if has_parameter(player, "agent") else {}
        members[agent] = FunctionPolicy(player, spaces, **keywords)
    return Lineup(roster, members)
