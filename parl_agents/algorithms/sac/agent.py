import numpy as np
import paddle

from parl_agents.algorithms.sac.algorithm import SAC
from parl_agents.nn.tensors import tensor
from parl_agents.runtime.agent import BaseAgent
from parl_agents.runtime.noise import Noise
from parl_agents.runtime.replay import as_tensors
from parl_agents.types import Batch


class SACAgent(BaseAgent):
    """Acts on a batch of observations, with actions from -1 to 1."""

    def __init__(self, algorithm: SAC, act_dim: int, seed: int | None = None) -> None:
        self.act_dim = act_dim
        self.noise = Noise()
        super().__init__(algorithm, seed)

    def sample(self, obs: np.ndarray, at_random: bool = False, persistence: float = 0.0) -> np.ndarray:
        """Draw from the policy, or ignore it if `at_random`. `persistence` correlates the noise in time."""
        noise = self.noise.draw(self.rng, (len(obs), self.act_dim), persistence)
        if at_random:
            return np.tanh(noise)
        with paddle.no_grad():
            return self.alg.sample(tensor(obs), tensor(noise))[0].numpy()

    def predict(self, obs: np.ndarray) -> np.ndarray:
        with paddle.no_grad():
            return self.alg.predict(tensor(obs)).numpy()

    def learn(self, batch: Batch) -> float:
        """One update from obs, action, reward, next_obs and discount. Returns the critics' loss."""
        noises = self.rng.standard_normal((2, *batch["action"].shape), np.float32)
        loss = self.alg.learn(*as_tensors(batch), *map(tensor, noises))
        self.record(**self.alg.numbers)
        return loss.item()
