import copy
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import paddle
from paddle.nn.functional import mse_loss

from parl_agents.algorithms.diffusion.model import LEVEL_FEATURES
from parl_agents.compat import parl
from parl_agents.nn.optim import Follower, FusedAdam


def cosine_schedule(levels: int) -> np.ndarray:
    """The share of the variance that is still signal at each level (Nichol and Dhariwal, 2021)."""
    curve = np.cos((np.arange(levels + 1) / levels + 0.008) / 1.008 * np.pi / 2) ** 2
    return np.cumprod(np.maximum(curve[1:] / curve[:-1], 0.001))


class DiffusionPolicy(parl.Algorithm):
    """DDPM training and DDIM sampling of flat action sequences, [N, plan_size].

    At each level, noisy = signal * action + spread * noise. The model predicts
    velocity = signal * noise - spread * action, from which both follow accurately at every level.
    """

    def __init__(
        self, model: parl.Model, lr: float, noise_levels: int = 100, sampling_steps: int = 10
    ) -> None:
        super().__init__(model)
        self.ema_model = copy.deepcopy(model)
        self._average = Follower(self.ema_model, model)
        self.optimizer = FusedAdam(float(lr), beta2=0.99, parameters=model.parameters())
        kept = cosine_schedule(noise_levels)[:, None]
        phase = (
            np.arange(noise_levels)[:, None]
            / noise_levels
            * np.pi
            * 2.0 ** np.arange(-1, LEVEL_FEATURES // 2 - 1)
        )
        self.signal, self.spread, self.embedding = (
            paddle.to_tensor(table, "float32")
            for table in (np.sqrt(kept), np.sqrt(1 - kept), np.hstack([np.sin(phase), np.cos(phase)]))
        )
        self.visited = np.linspace(noise_levels, 0, sampling_steps, endpoint=False).astype(int) - 1

    def loss(
        self,
        obs: Sequence[paddle.Tensor],
        action: paddle.Tensor,
        level: paddle.Tensor,
        noise: paddle.Tensor,
        averaged: bool = False,
    ) -> paddle.Tensor:
        model = self.ema_model if averaged else self.model
        signal, spread = self.signal.gather(level), self.spread.gather(level)
        velocity = model(signal * action + spread * noise, self.embedding.gather(level), model.observer(obs))
        return mse_loss(velocity, signal * noise - spread * action)

    def learn(
        self, obs: Sequence[paddle.Tensor], action: paddle.Tensor, level: paddle.Tensor, noise: paddle.Tensor
    ) -> paddle.Tensor:
        loss = self.loss(obs, action, level, noise)
        loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad(set_to_zero=False)
        return loss

    def update_average(self, decay: float) -> None:
        self._average.follow(decay)

    def predict(self, obs: Sequence[paddle.Tensor], noise: paddle.Tensor) -> paddle.Tensor:
        """Turn noise into actions with the averaged weights. The observer runs only once."""
        condition, noisy = self.ema_model.observer(obs), noise
        for level, lower in pairwise([*self.visited.tolist(), None]):
            signal, spread = float(self.signal[level, 0]), float(self.spread[level, 0])
            velocity = self.ema_model(noisy, self.embedding[level].expand([len(noisy), -1]), condition)
            action, noise = signal * noisy - spread * velocity, spread * noisy + signal * velocity
            noisy = action if lower is None else self.signal[lower] * action + self.spread[lower] * noise
        return noisy
