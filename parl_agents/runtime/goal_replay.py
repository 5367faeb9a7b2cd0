"""A run's replay for a goal-conditioned environment."""

import numpy as np

from parl_agents.data.replay.hindsight import Hindsight
from parl_agents.envs import goals
from parl_agents.envs.vector.base import VecEnv
from parl_agents.runtime.replay import Replay
from parl_agents.types import Batch, State


class GoalReplay(Replay):
    """Hindsight replay: it also stores each step with other goals. Call `use_hindsight` before `add`."""

    def use_hindsight(self, envs: VecEnv, attributes: State, copies: int, seed: int) -> None:
        """`envs` only compute rewards, with whatever `attributes` a curriculum has set by then."""

        def outcomes(achieved: np.ndarray, desired: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
            pairs = (self.encoder.decode_field(goals.ACHIEVED, columns) for columns in (achieved, desired))
            return envs.call(goals.outcomes, *pairs, attributes)[0]

        achieved, desired = (self.encoder.flatten.columns[name] for name in (goals.ACHIEVED, goals.DESIRED))
        self._hindsight = Hindsight(achieved, desired, outcomes, copies, self.n_step, self.gamma, seed)

    def add(self, steps: Batch) -> None:
        super().add(steps)
        for transitions in self._hindsight.relabel(steps):
            self.add_transitions(transitions)

    def state_dict(self) -> State:
        return super().state_dict() | {"hindsight": self._hindsight.state_dict()}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._hindsight.load_state_dict(state["hindsight"])
