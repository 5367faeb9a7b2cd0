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
    """An epsilon-greedy agent. Its methods take and return NumPy arrays, with a row for each observation.

    Args:
        algorithm: The `DQN` that holds the networks and the optimiser.
        act_dim: The number of actions.
        seed: The seed of the agent's random generator, which it explores with.
        allowed: A function from a batch of observations to their action masks, of shape [N, act_dim].
            Random actions are drawn from the legal ones only. By default every action is legal.
    """

    outputs_values = True  # tells an export to take the argmax of the Model's output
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
        self.act_dim = act_dim
        self.epsilon = 0.05
        self.allowed = allowed

    def sample(self, obs: np.ndarray, epsilon: float | None = None, persistence: float = 0.0) -> np.ndarray:
        """Choose a random action with probability `epsilon`, and otherwise the greedy action.

        Args:
            obs: A batch of observations.
            epsilon: The probability of a random action. The default is the agent's `epsilon` attribute,
                which starts at 0.05.
            persistence: The probability that a row keeps its last choice, which is either one random action
                or acting greedily. It applies to every fourth row only.
        """
        explore = self.rng.random(len(obs)) < (self.epsilon if epsilon is None else epsilon)
        allowed = self.allowed(obs) if self.allowed else None
        choice = np.full(len(obs), GREEDY)  # for each row, a random action or the marker GREEDY
        if explore.any():
            drawn = (
                self.rng.integers(self.act_dim, size=len(obs)) if allowed is None else draw(allowed, self.rng)
            )
            choice[explore] = drawn[explore]
        if persistence:
            choice = self.repeats.apply(choice, persistence, allowed, self.rng)
        if GREEDY not in choice:  # no need to run the network
            return choice
        return np.where(choice == GREEDY, self.predict(obs), choice)

    def predict(self, obs: np.ndarray) -> np.ndarray:
        """Choose the action with the highest Q-value.

        Args:
            obs: A batch of observations.
        """
        with paddle.no_grad():
            return self.alg.predict(tensor(obs)).numpy().argmax(-1)

    def probabilities(self, obs: np.ndarray) -> np.ndarray:
        """Return the greedy policy's probabilities: 1 for the greedy action and 0 for the rest.

        Args:
            obs: A batch of observations.
        """
        return np.eye(self.act_dim, dtype=np.float32)[self.predict(obs)]

    def learn(self, batch: Batch) -> float:
        """Make one update towards `reward + discount * Q(next_obs)`, and return the loss.

        Args:
            batch: Arrays named `obs`, `action`, `reward`, `next_obs` and `discount`, with a row for each
                transition. The discount is 0 after termination. An optional `weight` holds the
                importance-sampling weights of prioritised replay.
        """
        weight = [tensor(batch["weight"][:, None])] if "weight" in batch else []
        loss = self.alg.learn(*as_tensors(batch), *weight)
        self.record(**self.alg.numbers)
        return loss.item()

    def errors(self) -> np.ndarray:
        """The absolute TD error of each transition in the last update that had weights."""
        return abs(self.alg.errors.numpy()[:, 0])

    def start_from(self, state: State) -> None:
        super().start_from(state)
        self.alg.sync_target()  # the stored target network lags behind the stored weights

    def state_dict(self) -> State:
        return super().state_dict() | {"epsilon": self.epsilon}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self.epsilon = state.get("epsilon", self.epsilon)
