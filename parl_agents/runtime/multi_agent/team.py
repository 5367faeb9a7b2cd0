"""The policies of a multi-agent run as one object."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.multi_agent.roster import errors_name
from parl_agents.errors import InputError
from parl_agents.files import StrPath
from parl_agents.nn import state as states
from parl_agents.runtime.multi_agent.lineup import Lineup
from parl_agents.runtime.policies import Policy, SampledPolicy
from parl_agents.runtime.progress import Means
from parl_agents.runtime.trained import TrainedAgent, stored_header
from parl_agents.storage import checkpoint
from parl_agents.types import Row, State

POLICIES = "policies"  # in a checkpoint, in place of one "encoder" and "agent"


class Team:
    """What `load_agent` returns for a PettingZoo environment. Each agent acts on its own observation alone.

    `policies` has one trained agent for each network, and `agents` has the names of all the agents.
    """

    def __init__(self, policies: Sequence[TrainedAgent]) -> None:
        self.policies = list(policies)
        self.header = policies[0].header
        self.agents = [agent for policy in policies for agent in policy.encoder.agents]

    def predict(self, obs: Any, mask: Any = None, *, agent: Any = None) -> Any:
        """Return the greedy action of one agent, or a dict with the actions of several.

        Args:
            obs: With `agent`, that agent's observation or a batch of them. Without it, a dict by agent.
            mask: The allowed actions, or without `agent` a dict of them by agent. By default, a mask inside
                the observation is used.
            agent: The name of the agent that acts.
        """
        return self._for_each("predict", obs, mask, agent)

    def sample(self, obs: Any, mask: Any = None, *, agent: Any = None) -> Any:
        """Do as `predict` does, but sample the actions as in training.

        Args:
            obs: One agent's observation, or a dict by agent, as for `predict`.
            mask: The allowed actions, as for `predict`.
            agent: The name of the agent that acts.
        """
        return self._for_each("sample", obs, mask, agent)

    def probabilities(self, obs: Any, mask: Any = None, *, agent: Any = None) -> Any:
        """Return the probability of each discrete action, for one agent or as a dict by agent.

        Args:
            obs: One agent's observation, or a dict by agent, as for `predict`.
            mask: The allowed actions, as for `predict`.
            agent: The name of the agent that acts.
        """
        return self._for_each("probabilities", obs, mask, agent)

    def reset(self, seed: int | None = None, *, rows: Any = None, agent: Any = None) -> None:
        """Clear the hidden state of recurrent agents. Call it between episodes.

        Args:
            seed: A seed that is passed to each member's `reset`.
            rows: The rows of the last batch to clear, as booleans or indices. The default is all of them.
            agent: The name of the agent to reset. The default is every agent.
        """
        for member in self._members.values() if agent is None else [self.member(agent)]:
            member.reset(seed, rows=rows)

    def member(self, agent: Any) -> TrainedAgent:
        """Return one agent's policy, with its own hidden state. It is used like any single agent.

        Args:
            agent: The agent's name.
        """
        if str(agent) not in self._members:
            raise InputError(f"this team has no agent {agent!r}; its agents are {', '.join(self.agents)}")
        return self._members[str(agent)]

    def fitted_to(self, task: EnvFactory, sample: bool = False) -> Lineup:
        """Return a policy for all agents of that environment. The agents and their spaces must match."""
        fitted = Team([policy.fitted_to(task) for policy in self.policies])
        assert task.roster
        members: dict[str, Policy] = {}
        for agent in task.roster.spaces:
            member = fitted.member(agent)
            members[agent] = SampledPolicy(member) if sample else member
        return Lineup(task.roster, members)

    def state_dict(self) -> State:
        policies = [
            {"encoder": policy.encoder.state_dict(), "agent": policy.agent.state_dict()}
            for policy in self.policies
        ]
        return stored_header(self.header) | {POLICIES: policies}

    def save(self, save_path: StrPath) -> None:
        """Write a checkpoint for `load_agent`, `evaluate` and `export`.

        Args:
            save_path: The file to write.
        """
        checkpoint.write(save_path, self.state_dict())

    @cached_property
    def _members(self) -> dict[str, TrainedAgent]:
        members = {}
        for policy in self.policies:
            for index, agent in enumerate(policy.encoder.agents):
                members[agent] = copy.copy(policy)
                members[agent].agent = policy.agent
                members[agent].agent_index = index
        return members

    def _for_each(self, method: str, obs: Any, mask: Any, agent: Any) -> Any:
        if agent is not None:
            member = self.member(agent)
            with errors_name(agent):
                return getattr(member, method)(obs, mask)
        if not (isinstance(obs, Mapping) and all(str(key) in self.agents for key in obs)):
            raise InputError(
                f"name the agent with agent=, or give a dict by agent; they are {', '.join(self.agents)}"
            )
        return {key: self._for_each(method, obs[key], (mask or {}).get(key), key) for key in obs}


Trained = TrainedAgent | Team


def policy_states(state: State) -> list[State]:
    """Split a checkpoint's state into one for each policy, each laid out like a single agent's."""
    return [state | policy for policy in state.get(POLICIES, [{}])]


def for_acting(state: State) -> State:
    """A checkpoint's state without its optimisers."""
    if POLICIES in state:
        return state | {POLICIES: list(map(for_acting, state[POLICIES]))}
    return state | {"agent": states.for_acting(state["agent"])}


def as_policy(trained: Trained, task: EnvFactory, sample: bool) -> Policy:
    if isinstance(trained, TrainedAgent):
        fitted = trained.fitted_to(task)
        return SampledPolicy(fitted) if sample else fitted
    team: Team = trained
    return team.fitted_to(task, sample)


def policies_of(trained: Trained) -> list[TrainedAgent]:
    return trained.policies if isinstance(trained, Team) else [trained]


def mean_numbers(trained: Trained) -> Row:
    """Return the metrics that were recorded since the last call, averaged over the policies."""
    numbers = [policy.agent.take_numbers() for policy in policies_of(trained)]
    if len(numbers) == 1:
        return numbers[0]
    means = Means()
    for each in numbers:
        means.add(each)
    return means.take()


def together(policies: Sequence[TrainedAgent]) -> Trained:
    return Team(policies) if policies[0].encoder.agents else policies[0]
