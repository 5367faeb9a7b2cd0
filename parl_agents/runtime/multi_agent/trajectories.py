"""From joint steps to one policy's experience, with a row for each of its agents in each environment."""

from typing import Any

import numpy as np

from parl_agents.data.replay.n_step import cut_before_gaps
from parl_agents.envs.multi_agent.roster import (
    ACTING,
    REWARD,
    TERMINATED,
    TRUNCATED,
    Roster,
    errors_name,
    status,
)
from parl_agents.envs.multi_agent.views import AgentView
from parl_agents.envs.vector.base import Step
from parl_agents.errors import InputError
from parl_agents.runtime.batches import stack
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.transforms.fields import transformed
from parl_agents.types import Batch, Fields, State


class Trajectories:
    """Turns joint steps into one policy's transitions.

    An agent's move stays open, and accumulates rewards, until the agent's next turn or the end of its
    episode. Rows are ordered by agent, and then by environment.
    """

    def __init__(self, policy: TrainedAgent, roster: Roster, num_envs: int) -> None:
        self.agent = policy.agent
        self.encoder = policy.encoder
        self.views = [AgentView(roster, agent) for agent in self.encoder.agents]
        self.columns = [view.column for view in self.views]
        self._num_envs = num_envs
        self._rows = num_envs * len(self.views)
        self._closed: list[Batch] = []
        self.forget()

    def forget(self) -> None:
        """Drop the open moves and the hidden state, because every environment begins a new episode."""
        spec = self.encoder.actions.spec
        width = int(np.prod(self.encoder.shape)) + self.encoder.critic_width
        self._memory = np.zeros((self._rows, self.encoder.memory), np.float32)
        self._is_open = np.zeros(self._rows, bool)
        self._move = {
            "obs": np.zeros((self._rows, width), np.float32),
            "action": np.zeros((self._rows, *spec.shape), spec.dtype),
            "reward": np.zeros(self._rows),
            "valid": np.zeros(self._rows, bool),
        }

    def as_rows(self, by_agent: np.ndarray) -> np.ndarray:
        """Convert [environments, all agents] to this policy's rows."""
        return by_agent[:, self.columns].T.ravel()

    def encode(self, joint: Fields, learn: np.ndarray) -> np.ndarray:
        """Return flat observations. Agents that act in the `learn` environments update the statistics."""
        each = [view.observe(joint) for view in self.views]
        fields = {name: np.concatenate([own[name] for own in each]) for name in each[0]}
        fields |= {"agent": np.arange(len(each)).repeat(self._num_envs), "memory": self._memory}
        counted = self.as_rows((status(joint)[:, ACTING] > 0) & learn[:, None])
        try:
            return self.encoder.encode(fields, counted).reshape(self._rows, -1)
        except InputError:  # encode each agent alone, so that the error names the one at fault
            for view, own in zip(self.views, each, strict=True):
                with errors_name(view.name):
                    transformed(own | {"agent": np.zeros(self._num_envs, int)}, self.encoder.to_numbers)
            raise

    def act(self, obs: np.ndarray, moving: np.ndarray, at_random: np.ndarray, rng: Any) -> Fields:
        """Return this policy's parts of the joint action.

        `obs` includes the critic's columns, and `moving` is [environments, agents]. In an environment that
        moves `at_random`, all open moves become invalid. Otherwise the policy would learn to count on its
        opponent's random replies.
        """
        moves = self.as_rows(moving)
        by_chance = np.tile(at_random, len(self.views))
        is_random = moves & by_chance
        actions = self.encoder.actions
        chosen = np.zeros_like(self._move["action"])
        own = obs[:, : obs.shape[1] - self.encoder.critic_width]
        if moves.any():
            seen = own[moves].reshape(-1, *self.encoder.shape)
            chosen[moves] = self.agent.sample(seen)
            if self.encoder.memory:
                self._memory[moves] = self.agent.next_memory(seen)
        if is_random.any():
            chosen[is_random] = actions.random_choice(rng, self.encoder.allowed(own[is_random]))
        self._is_open |= moves
        self._move["obs"][moves] = obs[moves]
        self._move["action"][moves] = chosen[moves]
        self._move["reward"][moves] = 0
        self._move["valid"] = (self._move["valid"] | moves) & ~by_chance
        joint: Fields = {}
        for view, rows in zip(self.views, np.split(chosen, len(self.views)), strict=True):
            joint |= view.as_joint(actions.decode(rows))
        return joint

    def close_moves(self, step: Step, next_obs: np.ndarray) -> None:
        """Add a step's rewards to the open moves, and close those whose agent acts next or has finished."""
        agent_status = status(step.final_obs)
        is_valid = np.tile(step.valid, len(self.views))
        is_over = np.tile(step.terminated | step.truncated | ~step.valid, len(self.views))
        terminated = self.as_rows(agent_status[:, TERMINATED] > 0) & is_valid
        ended = terminated | self.as_rows(agent_status[:, TRUNCATED] > 0) | is_over
        closes = self._is_open & (ended | self.as_rows(agent_status[:, ACTING] > 0))
        self._move["reward"] += self.as_rows(agent_status[:, REWARD]) * is_valid
        self._move["valid"] &= is_valid
        closed = {name: values.copy() for name, values in self._move.items()}
        closed |= {"next_obs": next_obs, "terminated": terminated, "truncated": ended & ~terminated}
        self._closed.append(closed | {"closes": closes})
        self._is_open &= ~closes
        self._memory[ended] = 0

    def take(self) -> Batch:
        """Return the closed moves as [time, rows]. A row with fewer moves is padded with invalid steps."""
        steps, self._closed = stack(self._closed), []
        closes = steps.pop("closes")
        steps["valid"] &= closes
        times = np.argsort(~closes, axis=0, kind="stable")[: closes.sum(axis=0).max()]
        rollout = {name: values[times, np.arange(self._rows)] for name, values in steps.items()}
        if not self.encoder.critic_width:
            for name in ("obs", "next_obs"):
                rollout[name] = rollout[name].reshape(len(times), self._rows, *self.encoder.shape)
        return cut_before_gaps(rollout | {"reward": rollout["reward"].astype(np.float32)})

    def state_dict(self) -> State:
        return {"memory": self._memory, "is_open": self._is_open, "move": self._move}

    def load_state_dict(self, state: State) -> None:
        self._memory = state["memory"].copy()
        self._is_open = state["is_open"].copy()
        self._move = {name: values.copy() for name, values in state["move"].items()}
