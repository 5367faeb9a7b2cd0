"""The Agent converts between NumPy and tensors. BaseAgent adds `save`, `restore`, `record` and `rng`."""

from typing import Any

import numpy as np
import paddle
from numpy.typing import ArrayLike

from parl_agents.errors import InputError
from parl_agents.nn.distributions import draw
from parl_agents.nn.tensors import borrowed, tensor
from parl_agents.runtime.agent import BaseAgent


class PolicyAgent(BaseAgent):
    """Each method takes as `obs` one observation or a batch of them."""

    def probabilities(self, obs: ArrayLike) -> np.ndarray:
        """The probability of each action."""
        with paddle.no_grad():
            prob = self.alg.predict(tensor(np.atleast_2d(obs))).numpy()
        return prob if np.ndim(obs) > 1 else prob[0]

    def sample(self, obs: ArrayLike) -> Any:
        """An action drawn from the policy, for training."""
        return draw(self.probabilities(obs), self.rng)

    def predict(self, obs: ArrayLike) -> Any:
        """The most likely action, for evaluation."""
        return self.probabilities(obs).argmax(-1)

    def learn(self, obs: ArrayLike, act: ArrayLike, reward: ArrayLike) -> float:
        """One update from N steps: `act` is the action taken, `reward` the reward-to-go. Returns the loss."""
        obs = np.atleast_2d(obs)
        act = np.reshape(act, (-1, 1))
        reward = np.reshape(reward, (-1, 1))
        if not len(obs) == len(act) == len(reward) > 0:
            raise InputError(
                f"learn needs one action and one reward for each of {len(obs)} observations; "
                f"got {len(act)} and {len(reward)}"
            )
        return self.alg.learn(borrowed(obs), tensor(act, "int64"), tensor(reward)).item()
