"""Self-play against a pool of earlier policies. Some moves are random, so that strategies do not cycle."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.multi_agent.roster import returns_in
from parl_agents.envs.multi_agent.views import AgentView
from parl_agents.generators import draw_seeds
from parl_agents.runtime.multi_agent.lineup import Lineup, outcome
from parl_agents.runtime.multi_agent.team import POLICIES, Team, for_acting
from parl_agents.types import Fields, Row, State

POOL_SIZE = 10
# Rollouts between snapshots. When the pool is full, this doubles and every second member is dropped.
FIRST_INTERVAL = 4
# The fraction of games against the pool. In the others, the current policy has every seat.
POOL_SHARE = 0.25
# Each game has its own fraction of random moves, up to this. The policy does not learn from those moves, but
# from the positions that they lead to.
MOST_RANDOM = 0.6
ELO_STEP = 4.0
ELO_SCALE = 400.0


@dataclass
class Member:
    state: State
    rating: float
    team: Team | None = None  # built on first use


class SelfPlay:
    """Keeps the pool of opponents. `rating` is the current policy's Elo rating against it, starting at 0."""

    def __init__(self, task: EnvFactory, team: Team, num_envs: int, build: Callable[[State], Any]) -> None:
        assert task.roster
        self._task = task
        self._team = team
        self._build = build
        self._agents = list(task.roster.spaces)
        self._views = [AgentView(task.roster, agent) for agent in self._agents]
        self.pool: list[Member] = []
        self.rating = 0.0
        self._rollouts = 0
        self._interval = FIRST_INTERVAL
        self._is_ours = np.ones((num_envs, len(self._agents)), bool)  # the seats of the present policy
        self._random_share = np.zeros(num_envs)

    def lineup(self, member: Member) -> Lineup:
        member.team = member.team or self._build(member.state)
        return member.team.fitted_to(self._task, sample=True)

    def begin_rollout(self, rng: np.random.Generator) -> None:
        """Choose this rollout's opponent from the pool. It also takes over the games that are under way."""
        if len(self.pool) == POOL_SIZE and self._rollouts % self._interval == 0:
            self.pool = self.pool[::2]
            self._interval = 2 * self._interval
        if self._rollouts % self._interval == 0:
            self.pool.append(Member(self._snapshot(), self.rating))
        self._rollouts += 1
        self._member = self.pool[rng.integers(len(self.pool))]
        self._opponent = self.lineup(self._member)
        self._opponent.reset(draw_seeds(rng, 1)[0])

    def assign_seats(self, restarted: np.ndarray, rng: np.random.Generator) -> None:
        """Choose the seats and the share of random moves for the games that begin."""
        count = int(restarted.sum())
        seats = len(self._agents)
        own_seat = np.arange(seats) == rng.integers(seats, size=(count, 1))
        self._is_ours[restarted] = own_seat | (rng.random((count, 1)) >= POOL_SHARE)
        self._random_share[restarted] = rng.uniform(0, MOST_RANDOM, count)
        self._opponent.forget(restarted)

    def split_moves(self, acting: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the current policy's moves, as [environments, agents], and which games move at random."""
        in_self_play = self._is_ours.all(axis=1)  # games against the pool are rated, so have no random moves
        at_random = in_self_play & (rng.random(len(acting)) < self._random_share)
        return acting & self._is_ours, at_random

    def with_opponents_moves(self, joint: Fields, ours: Fields) -> Fields:
        action = self._opponent.act(joint)
        for view in self._views:
            rows = self._is_ours[:, view.column]
            for name in view.action_names:
                action[name][rows] = ours[name][rows]
        return action

    def rated(self, episodes: dict[int, Row]) -> dict[int, Row]:
        """Update the rating from the games against the pool, and add it to each episode's statistics."""
        for row, episode in episodes.items():
            if not self._is_ours[row].all():
                result = outcome(returns_in(episode, self._agents), self._agents[self._is_ours[row].argmax()])
                expected = 1 / (1 + 10 ** ((self._member.rating - self.rating) / ELO_SCALE))
                self.rating += ELO_STEP * (result["wins"] + result["draws"] / 2 - expected)
        return {row: episode | {"rating": self.rating} for row, episode in episodes.items()}

    def state_dict(self) -> State:
        return {
            "pool": [{"state": member.state, "rating": member.rating} for member in self.pool],
            "rating": self.rating,
            "rollouts": self._rollouts,
            "interval": self._interval,
            "is_ours": self._is_ours,
            "random_share": self._random_share,
        }

    def load_state_dict(self, state: State) -> None:
        self.pool = [Member(member["state"], member["rating"]) for member in state["pool"]]
        self.rating = state["rating"]
        self._rollouts = state["rollouts"]
        self._interval = state["interval"]
        self._is_ours = state["is_ours"].copy()
        self._random_share = state["random_share"].copy()

    def _snapshot(self) -> State:
        return for_acting({POLICIES: copy.deepcopy(self._team.state_dict()[POLICIES])})
