import numpy as np
import paddle

from parl_agents.algorithms.diffusion.config import Config
from parl_agents.algorithms.diffusion.model import LEVEL_FEATURES, Denoiser
from parl_agents.imitation.agent import ImitationAgent, Inputs
from parl_agents.nn.tensors import tensor


class DiffusionAgent(ImitationAgent):
    """`sample` starts from unit noise, and `predict` from noise scaled by the temperature."""

    config: Config

    def _learn(self, obs: Inputs, action: np.ndarray) -> paddle.Tensor:
        loss = self.alg.learn(obs, *self._with_noise(action, self.rng))
        # The decay starts low, so that the moving average soon forgets the initial weights.
        self.alg.update_average(min(self.config.ema_decay, self.updates / (self.updates + 10)))
        return loss

    def _loss(self, obs: Inputs, action: np.ndarray, rng: np.random.Generator) -> paddle.Tensor:
        return self.alg.loss(obs, *self._with_noise(action, rng), averaged=True)

    @property
    def noise_shape(self) -> tuple[int, ...]:
        return self.config.pred_horizon, self.act_dim

    def window(self, obs: Inputs, noise: paddle.Tensor) -> paddle.Tensor:
        return self.alg.predict(obs, noise.flatten(1)).reshape([-1, *self.noise_shape])

    def feature_rows(self) -> dict[str, int]:
        start = self.config.pred_horizon * self.act_dim + LEVEL_FEATURES
        return {"stem.weight": start} if type(self.alg.model) is Denoiser else {}

    def noise_scale(self, greedy: bool) -> float:
        return self.config.temperature if greedy else 1

    def _with_noise(self, action: np.ndarray, rng: np.random.Generator) -> tuple[paddle.Tensor, ...]:
        """The flat actions, repeated `noise_draws` times, and a random level and noise for each row."""
        flat = np.tile(action.reshape(len(action), -1), (self.config.noise_draws, 1))
        level = rng.integers(self.config.noise_levels, size=len(flat))
        return tensor(flat), tensor(level, "int64"), tensor(rng.standard_normal(flat.shape, np.float32))
