import copy
from collections.abc import Sequence

import numpy as np
import paddle
from paddle.nn.functional import mse_loss

from parl_agents.algorithms.diffusion.model import LEVEL_FEATURES
from parl_agents.compat import parl
from parl_agents.nn.optim import FusedAdam, PolyakAverage
from parl_agents.nn.two_cores import on_two_cores


def cosine_schedule(levels: int) -> np.ndarray:
    """Alpha-bar, the signal's share of the variance, at each noise level (Nichol and Dhariwal, 2021)."""
    curve = np.cos((np.arange(levels + 1) / levels + 0.008) / 1.008 * np.pi / 2) ** 2
    return np.cumprod(np.maximum(curve[1:] / curve[:-1], 0.001))


class Schedule(paddle.nn.Layer):
    """The noise schedule, as tables with a row for each noise level.

    `signal` is sqrt(alpha-bar), `spread` is sqrt(1 - alpha-bar), and `embedding` is the level's sinusoidal
    embedding. This is a Layer because an export includes only the tensors that Layers hold.
    """

    def __init__(self, levels: int, sampling_steps: int) -> None:
        super().__init__()
        alpha_bar = cosine_schedule(levels)[:, None]
        phase = np.arange(levels)[:, None] / levels * np.pi * 2.0 ** np.arange(-1, LEVEL_FEATURES // 2 - 1)
        tables = {"signal": np.sqrt(alpha_bar), "spread": np.sqrt(1 - alpha_bar)}
        for name, table in (tables | {"embedding": np.hstack([np.sin(phase), np.cos(phase)])}).items():
            self.register_buffer(name, paddle.to_tensor(table, "float32"), persistable=False)
        visited = (np.linspace(levels, 0, sampling_steps, endpoint=False).astype(int) - 1).tolist()
        coefficients = [*np.hstack(list(tables.values()))[visited].tolist(), [1.0, 0.0]]
        # Each sampling step's level, its signal and spread, and those of the next.
        self.steps = [(level, *coefficients[i], *coefficients[i + 1]) for i, level in enumerate(visited)]


class DiffusionPolicy(parl.Algorithm):
    """Chi et al., 2023, "Diffusion Policy: Visuomotor Policy Learning via Action Diffusion".

    It trains as DDPM and samples as DDIM, on flat action sequences of shape [N, plan_size]. At each level,

        noisy    = signal * action + spread * noise
        velocity = signal * noise - spread * action
        loss     = mean((model(noisy, level, obs) - velocity)^2)

    The model predicts the velocity because both the action and the noise follow from it accurately at every
    level. Actions come from `ema_model`, an exponential moving average of the weights.

    Args:
        model: The denoising network. Its `observer` turns observations into the conditioning vector.
        lr: Adam's learning rate.
        noise_levels: The number of levels in the noise schedule.
        sampling_steps: The number of DDIM steps from noise to actions.
    """

    def __init__(
        self, model: parl.Model, lr: float, noise_levels: int = 100, sampling_steps: int = 10
    ) -> None:
        super().__init__(model)
        self.ema_model = copy.deepcopy(model)
        self._average = PolyakAverage(self.ema_model, model)
        self.optimizer = FusedAdam(float(lr), beta2=0.99, parameters=model.parameters())
        self.schedule = Schedule(noise_levels, sampling_steps)

    def loss(
        self,
        obs: Sequence[paddle.Tensor],
        action: paddle.Tensor,
        level: paddle.Tensor,
        noise: paddle.Tensor,
        averaged: bool = False,
    ) -> paddle.Tensor:
        """The mean squared error of the predicted velocity. `averaged` selects the EMA weights."""
        model = self.ema_model if averaged else self.model
        schedule = self.schedule
        signal, spread = schedule.signal.gather(level), schedule.spread.gather(level)
        condition = model.observer(obs)
        draws = len(action) // len(condition)
        if draws > 1:  # each observation's actions come several times, with different noise
            condition = paddle.concat([condition] * draws)
        noisy = signal * action + spread * noise
        predicted = model(noisy, schedule.embedding.gather(level), condition)
        velocity = signal * noise - spread * action
        return mse_loss(predicted, velocity)

    @on_two_cores()
    def learn(
        self, obs: Sequence[paddle.Tensor], action: paddle.Tensor, level: paddle.Tensor, noise: paddle.Tensor
    ) -> paddle.Tensor:
        loss = self.loss(obs, action, level, noise)
        loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad(set_to_zero=False)
        return loss

    def update_average(self, decay: float) -> None:
        self._average.update(decay)

    def predict(self, obs: Sequence[paddle.Tensor], noise: paddle.Tensor) -> paddle.Tensor:
        """Denoise `noise` into actions by DDIM, with the EMA weights. `obs` is encoded only once."""
        condition = self.ema_model.observer(obs)
        noisy = noise
        blank = paddle.zeros_like(noisy[:, :1])  # broadcasts a level's embedding over the batch
        for level, signal, spread, next_signal, next_spread in self.schedule.steps:
            velocity = self.ema_model(noisy, blank + self.schedule.embedding[level], condition)
            action = signal * noisy - spread * velocity
            noise = spread * noisy + signal * velocity
            noisy = next_signal * action + next_spread * noise
        return noisy
