import numpy as np
import paddle

from parl_agents.algorithms.ppo.algorithm import PPO
from parl_agents.algorithms.ppo.values import ValueScale
from parl_agents.errors import InputError
from parl_agents.nn.tensors import borrowed, tensor
from parl_agents.runtime.agent import BaseAgent, acting
from parl_agents.types import Batch

MAX_FORWARD_ROWS = 1024  # bounds the memory of a pass over a rollout of images


class PPOAgent(BaseAgent):
    """Acts on a batch of observations.

    The critic learns normalised values. `value_scale` converts them, so this class takes and returns
    values in the units of the rewards.
    """

    def __init__(self, algorithm: PPO, seed: int | None = None, scales_values: bool = False) -> None:
        self.value_scale = ValueScale(scales_values)
        super().__init__(algorithm, seed)

    def probabilities(self, obs: np.ndarray) -> np.ndarray:
        if not self.alg.discrete:
            raise InputError(
                "continuous actions, or those of several parts, have no probabilities; use predict"
            )
        return self._policy(obs)

    def sample(self, obs: np.ndarray) -> np.ndarray:
        log_std = None if self.alg.discrete else self.alg.log_std.numpy()
        return self.alg.policy.sample(self._policy(obs), log_std, self.rng)

    def predict(self, obs: np.ndarray) -> np.ndarray:
        return self.alg.policy.greedy(self._policy(obs))

    @acting
    def next_memory(self, obs: np.ndarray) -> np.ndarray:
        with paddle.no_grad():
            return self.alg.model.next_memory(tensor(obs)).numpy()

    @acting
    def evaluate_actions(self, obs: np.ndarray, action: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-probability of each action and the value of each observation."""
        slices = [slice(start, start + MAX_FORWARD_ROWS) for start in range(0, len(obs), MAX_FORWARD_ROWS)]
        with paddle.no_grad():
            chunks = [
                self.alg.evaluate_actions(borrowed(obs[rows]), self.alg.policy.as_tensor(action[rows]))
                for rows in slices
            ]
        log_prob = np.concatenate([chunk[0].numpy()[:, 0] for chunk in chunks])
        value = np.concatenate([chunk[1].numpy()[:, 0] for chunk in chunks])
        return log_prob, self.value_scale.to_values(value)

    def learn(self, batch: Batch) -> float:
        """One update from obs, action, log_prob, advantage and target. Returns the loss."""
        advantage = batch["advantage"]
        if len(advantage) > 1:
            epsilon = 1e-8 * (self.value_scale.std or 1)  # negligible at any reward scale
            advantage = (advantage - advantage.mean()) / (advantage.std() + epsilon)
        target = self.value_scale.to_outputs(batch["target"])
        columns = (tensor(values[:, None]) for values in (batch["log_prob"], advantage, target))
        kept = tensor(batch["kept"], "int64") if "kept" in batch else None
        loss = self.alg.learn(
            borrowed(batch["obs"]), self.alg.policy.as_tensor(batch["action"]), *columns, kept
        )
        self.record(**self.alg.numbers)
        return loss.item()

    def _policy(self, obs: np.ndarray) -> np.ndarray:
        with paddle.no_grad():
            return self.alg.predict(tensor(obs)).numpy()
