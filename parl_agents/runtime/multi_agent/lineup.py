"""A policy for each agent of a joint environment, and games between two such lineups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from parl_agents.envs.multi_agent.roster import Roster, errors_name, returns_in
from parl_agents.envs.multi_agent.views import AgentView
from parl_agents.envs.vector.base import VecEnv
from parl_agents.errors import InputError
from parl_agents.generators import derived_seed
from parl_agents.runtime.evaluation import Evaluation, play
from parl_agents.runtime.policies import Policy, RandomPolicy, SampledPolicy
from parl_agents.types import Fields, Row


class Lineup:
    """A Policy of the joint environment. Each member gets its agent's fields, and the flags "acting"."""

    def __init__(self, roster: Roster, members: Mapping[str, Policy]) -> None:
        self.roster = roster
        self.members = dict(members)
        self._views = [AgentView(roster, agent) for agent in members]

    @classmethod
    def at_random(cls, roster: Roster) -> "Lineup":
        return cls(roster, {agent: RandomPolicy(spaces) for agent, spaces in roster.spaces.items()})

    def against(self, opponent: "Lineup", seat: str) -> "Lineup":
        """Return a lineup in which this one controls the agent `seat`, and the opponent all others."""
        return Lineup(self.roster, opponent.members | {seat: self.members[seat]})

    def reset(self, seed: int) -> None:
        for agent, member in self.members.items():
            member.reset(derived_seed(seed, agent))

    def forget(self, rows: np.ndarray) -> None:
        """Clear the hidden state in the rows where new episodes begin. This is for sampled policies."""
        for member in self.members.values():
            assert isinstance(member, SampledPolicy)
            member.trained.reset(rows=rows)

    def act(self, fields: Fields) -> Fields:
        joint: Fields = {}
        for view in self._views:
            acting = view.is_acting(fields)
            if not acting.any():
                joint |= view.as_joint(view.idle(len(acting)))
                continue
            own = view.observe(fields)
            with errors_name(view.name):
                action = self.members[view.name].act(own | {"acting": acting})
                if "mask" in own and not view.actions.are_allowed(action, own["mask"]).all():
                    raise InputError("the policy chose an action that the mask forbids; keep to the mask")
            joint |= view.as_joint(action)
        return joint


def play_each_seat(
    policy: Lineup,
    opponent: Lineup,
    envs: VecEnv,
    seeds: Sequence[int],
    result: Evaluation,
    one_by_one: bool = False,
) -> None:
    """As `play`, with `policy` in each seat in turn. The returns are its own, and `info` has the outcome."""
    agents = list(policy.roster.spaces)
    episodes = []
    try:
        for number, seat in enumerate(agents):
            own = replace(result, returns=[], lengths=[], max_rewards=[], infos=[])
            episodes.append((seat, own))
            lineup = policy.against(opponent, seat)
            play(lineup, envs, seeds[number :: len(agents)], own, one_by_one=one_by_one)
    finally:  # keep the finished games, even if the user closed the window
        for index in range(len(episodes[0][1].returns)):
            for seat, own in episodes:
                if index < len(own.returns):
                    _add_game(result, own, index, seat, agents)


def outcome(returns: Mapping[str, float], seat: str) -> Row:
    """Return the flags of a game's result. A win is a highest return, unless all returns are equal."""
    best, worst = max(returns.values()), min(returns.values())
    return {"wins": returns[seat] == best > worst, "draws": best == worst, "losses": returns[seat] < best}


def _add_game(result: Evaluation, played: Evaluation, index: int, seat: str, agents: Sequence[str]) -> None:
    info = played.infos[index]
    returns = returns_in(info, agents, prefix="")
    result.returns.append(returns[seat])
    result.lengths.append(played.lengths[index])
    result.max_rewards.append(played.max_rewards[index])
    # Of the agents' returns, only the policy's own stays, so that each column is its mean in that seat.
    others = {f"return/{agent}" for agent in agents if agent != seat}
    result.infos.append(
        {key: value for key, value in info.items() if key not in others} | outcome(returns, seat)
    )
