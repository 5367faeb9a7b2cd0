"""A copy of a run's policy at one moment. Training and the copy do not affect each other."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np

from parl_agents.envs.encoder import Encoder
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.multi_agent.team import Trained, policy_states, together
from parl_agents.runtime.spec import RunSpec
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.types import State


def snapshot_of(state: State, spec: RunSpec) -> Trained:
    return together([Snapshot(policy, spec) for policy in policy_states(state)])


class Snapshot(TrainedAgent):
    """A TrainedAgent whose networks are built on first use, as most callbacks never use them."""

    def __init__(self, state: State, spec: RunSpec) -> None:
        self.header = spec.header
        self.training = False
        self._memory = np.empty((0, 0))
        self.encoder = Encoder.from_state_dict(state["encoder"])
        self.task = getattr(spec.config, "task", None) if self.encoder.tasks else None
        self._state = state["agent"]
        is_from_earlier_algorithm = spec.header["auto"] and state.get("algo") not in (
            None,
            spec.header["algo"],
        )
        self._build = spec.builder_for(state) if is_from_earlier_algorithm else spec.build_agent

    @cached_property
    def agent(self) -> BaseAgent:  # type: ignore[override]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # building the run's own agent gave the same warnings
            agent = self._build(self.encoder)
            agent.load_state_dict(self._state)
        return agent

    @property
    def alg(self) -> Any:
        return self.agent.alg
