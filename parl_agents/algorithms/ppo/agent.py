from typing import Any

import numpy as np
import paddle

from parl_agents.core import Batch
from parl_agents.errors import InputError
from parl_agents.nn.distributions import draw
from parl_agents.nn.tensors import tensor
from parl_agents.runtime.agent import BaseAgent, acting

CHUNK = 1024  # bounds the memory of a pass over a rollout of images


class PPOAgent(BaseAgent):
    """Acts on a batch of observations."""

    def probabilities(self, obs: np.ndarray) -> np.ndarray:
        if not self.alg.discrete:
            raise InputError("continuous actions have no probabilities; use predict")
        return self._policy(obs)

    def sample(self, obs: np.ndarray) -> np.ndarray:
        output = self._policy(obs)
        if self.alg.discrete:
            return draw(output, self.rng)
        return output + np.exp(self.alg.model.log_std.numpy()) * self.rng.standard_normal(
            output.shape, np.float32
        )

    def predict(self, obs: np.ndarray) -> np.ndarray:
        output = self._policy(obs)
        return output.argmax(-1) if self.alg.discrete else output

    @acting
    def assess(self, obs: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-probability of each action and the value of each observation."""
        with paddle.no_grad():
            chunks = [
                self.alg.assess(tensor(obs[at : at + CHUNK]), self._actions(action[at : at + CHUNK]))
                for at in range(0, len(obs), CHUNK)
            ]
        log_prob, value = (np.concatenate([chunk[part].numpy()[:, 0] for chunk in chunks]) for part in (0, 1))
        return log_prob, value

    def learn(self, batch: Batch) -> float:
        """One update from obs, action, log_prob, advantage and target. Returns the loss."""
        advantage = batch["advantage"]
        if len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        columns = (tensor(values[:, None]) for values in (batch["log_prob"], advantage, batch["target"]))
        loss = self.alg.learn(tensor(batch["obs"]), self._actions(batch["action"]), *columns)
        self.record(**self.alg.numbers)
        return loss.item()

    def _policy(self, obs: np.ndarray) -> np.ndarray:
        with paddle.no_grad():
            return self.alg.predict(tensor(obs)).numpy()

    def _actions(self, action: np.ndarray) -> Any:
        return tensor(action[:, None], "int64") if self.alg.discrete else tensor(action)
