import numpy as np
import paddle

from parl_agents.algorithms.td3.algorithm import TD3
from parl_agents.nn.tensors import tensor
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.noise import Noise
from parl_agents.runtime.replay import as_tensors
from parl_agents.types import Batch


class TD3Agent(BaseAgent):
    """Acts on a batch of observations, with actions from -1 to 1."""

    def __init__(self, algorithm: TD3, act_dim: int, seed: int | None = None) -> None:
        self.act_dim = act_dim
        self.noise = Noise()
        super().__init__(algorithm, seed)

    def sample(self, obs: np.ndarray, at_random: bool = False, persistence: float = 0.0) -> np.ndarray:
        """The policy's action plus noise, or noise alone if `at_random`. `persistence` correlates it."""
        noise = self.noise.draw(self.rng, (len(obs), self.act_dim), persistence)
        if at_random:
            return np.tanh(noise)
        return (self.predict(obs) + self.alg.config.action_noise * noise).clip(-1, 1)

    def predict(self, obs: np.ndarray) -> np.ndarray:
        with paddle.no_grad():
            return self.alg.predict(tensor(obs)).numpy()

    def learn(self, batch: Batch) -> float:
        """One update from obs, action, reward, next_obs and discount. Returns the critics' loss."""
        noise = self.rng.standard_normal(batch["action"].shape, np.float32)
        loss = self.alg.learn(*as_tensors(batch), tensor(noise))
        self.record(**self.alg.numbers)
        return loss.item()
