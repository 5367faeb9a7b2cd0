from collections.abc import Callable

import numpy as np
import paddle

from parl_agents.algorithms.dqn.algorithm import DQN
from parl_agents.nn.distributions import draw
from parl_agents.nn.tensors import tensor
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.noise import GREEDY, Repeats
from parl_agents.runtime.replay import as_tensors
from parl_agents.types import Batch, State


class DQNAgent(BaseAgent):
    """Acts on a batch of observations. `allowed` gives the mask that they hold, if they hold one."""

    outputs_values = True  # so an export turns the Model's output into a choice
    unsaved = ("epsilon",)  # state_dict adds it

    def __init__(
        self,
        algorithm: DQN,
        act_dim: int,
        seed: int | None = None,
        allowed: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self.repeats = Repeats()
        super().__init__(algorithm, seed)
        self.act_dim, self.epsilon, self.allowed = act_dim, 0.05, allowed

    def sample(self, obs: np.ndarray, epsilon: float | None = None, persistence: float = 0.0) -> np.ndarray:
        """A random action with probability `epsilon`, by default the agent's own, or else the greedy one."""
        explore = self.rng.random(len(obs)) < (self.epsilon if epsilon is None else epsilon)
        allowed = self.allowed(obs) if self.allowed else None
        random = np.full(len(obs), GREEDY)
        if explore.any():
            drawn = (
                self.rng.integers(self.act_dim, size=len(obs)) if allowed is None else draw(allowed, self.rng)
            )
            random[explore] = drawn[explore]
        if persistence:
            random = self.repeats.apply(random, persistence, allowed, self.rng)
        return np.where(random == GREEDY, self.predict(obs), random) if GREEDY in random else random

    def predict(self, obs: np.ndarray) -> np.ndarray:
        """The action of the highest value."""
        with paddle.no_grad():
            return self.alg.predict(tensor(obs)).numpy().argmax(-1)

    def probabilities(self, obs: np.ndarray) -> np.ndarray:
        """1 for the greedy action and 0 for the rest."""
        return np.eye(self.act_dim, dtype=np.float32)[self.predict(obs)]

    def learn(self, batch: Batch) -> float:
        """One update towards reward + discount * Q(next_obs). The discount is 0 after termination."""
        weight = [tensor(batch["weight"][:, None])] if "weight" in batch else []
        loss = self.alg.learn(*as_tensors(batch), *weight)
        self.record(**self.alg.numbers)
        return loss.item()

    def errors(self) -> np.ndarray:
        """How far each step of the last weighted update was from its target."""
        return abs(self.alg.errors.numpy()[:, 0])

    def start_from(self, state: State) -> None:
        super().start_from(state)
        self.alg.sync_target()  # the stored one lags behind

    def state_dict(self) -> State:
        return super().state_dict() | {"epsilon": self.epsilon}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.epsilon = state.get("epsilon", self.epsilon)
