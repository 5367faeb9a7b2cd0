import numpy as np
import paddle

from parl_agents.algorithms.ppo.algorithm import PPO
from parl_agents.algorithms.ppo.values import ValueScale
from parl_agents.errors import InputError
from parl_agents.nn.tensors import borrowed, tensor
from parl_agents.runtime.agent import BaseAgent, acting
from parl_agents.types import Batch

CHUNK = 1024  # bounds the memory of a pass over a rollout of images


class PPOAgent(BaseAgent):
    """Acts on a batch of observations. Its values are in the rewards' units, and the critic's are scaled."""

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
        with paddle.no_grad():
            chunks = [
                self.alg.evaluate_actions(
                    borrowed(obs[at : at + CHUNK]), self.alg.policy.as_tensor(action[at : at + CHUNK])
                )
                for at in range(0, len(obs), CHUNK)
            ]
        log_prob, value = (np.concatenate([chunk[part].numpy()[:, 0] for chunk in chunks]) for part in (0, 1))
        return log_prob, self.value_scale.to_values(value)

    def learn(self, batch: Batch) -> float:
        """One update from obs, action, log_prob, advantage and target. Returns the loss."""
        advantage = batch["advantage"]
        if len(advantage) > 1:
            advantage = (advantage - advantage.mean()) / (
                advantage.std() + 1e-8 * (self.value_scale.std or 1)
            )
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
