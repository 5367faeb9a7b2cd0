"""The agents of a joint environment, and where each one's part of its observations and actions lies."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from parl_agents.envs.outcomes import INFO
from parl_agents.envs.spaces import Spaces
from parl_agents.errors import InputError
from parl_agents.types import Fields, Row

# Beside each agent's own, a joint observation has these parts.
STATUS, STATE = "(status)", "(state)"
# The rows of the status, which has a column for each agent. All but the first describe the last step.
ACTING, REWARD, TERMINATED, TRUNCATED = range(4)
RETURN = "return/"  # in `info`, before an agent's name


class Rewards(Enum):
    """How the agents' rewards went together in random play."""

    UNSEEN = "unseen"  # none varied
    SHARED = "shared"
    INDIVIDUAL = "individual"
    OPPOSED = "opposed"


@dataclass(frozen=True)
class Roster:
    spaces: dict[str, Spaces]  # of each agent, by its name
    ids: dict[str, Any]  # what the environment calls each, which need not be text
    takes_turns: bool
    state_size: int  # 0 if there is no state to use
    # What only a probe can show:
    rewards: Rewards = Rewards.UNSEEN
    masked: frozenset[str] = frozenset()  # the agents that offer a mask
    moves: float | None = None  # of each agent in an episode, if any ended

    @property
    def is_game(self) -> bool:
        """Whether it is learned by self-play. Otherwise the agents are a team."""
        return self.takes_turns and len(self.spaces) > 1 and self.rewards is not Rewards.SHARED

    def groups(self, separate: bool) -> list[list[str]]:
        """The agents of each policy."""
        groups: list[list[str]] = []
        for agent, spaces in self.spaces.items():
            alike = [group for group in groups if self.spaces[group[0]] == spaces]
            if alike and not separate:
                alike[0].append(agent)
            else:
                groups.append([agent])
        return groups

    def spaces_of(self, agent: str) -> Spaces:
        if agent not in self.spaces:
            raise InputError(
                f"the policy plays the agent {agent}, and the environment has only {', '.join(self.spaces)}. "
                "Name the right one with --env and --env-arg"
            )
        return self.spaces[agent]

    def describe(self) -> str:
        """How it will be learned, in a sentence."""
        noun = "agents" if len(self.spaces) > 1 else "agent"
        agents = f"{len(self.spaces)} {noun}"
        if self.is_game:
            return f"It is a game of {agents}, learned by self-play. Scores are against random moves"
        moving = "in turn" if self.takes_turns else "at once"
        team = f"It is a team of {agents}, acting {moving}. Its score is the mean of their returns"
        if self.rewards is Rewards.OPPOSED:
            return f"{team}; as their rewards are opposed, the latest policy counts as the best"
        return team


@contextmanager
def errors_name(agent: Any) -> Iterator[None]:
    """Add the agent's name to any InputError that is raised in this block."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"for the agent {agent}, {error}") from error


def joint_name(name: str, agent: str) -> str:
    """From an agent's own name for a field, such as "obs/board", to the joint one, "obs/AGENT/board"."""
    role, slash, rest = name.partition("/")
    return f"{role}/{agent}{slash}{rest}"


def status(joint: Fields) -> np.ndarray:
    """Return the status part of a batch of joint observations, as [environments, 4, agents]."""
    return joint[f"obs/{STATUS}"]


def returns_in(episode: Row, agents: Sequence[str], prefix: str = INFO) -> dict[str, float]:
    return {agent: episode[f"{prefix}{RETURN}{agent}".strip()] for agent in agents}
