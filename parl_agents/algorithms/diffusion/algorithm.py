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
    """The share of the variance that is still signal at each level (Nichol and Dhariwal, 2021)."""
    curve = np.cos((np.arange(levels + 1) / levels + 0.008) / 1.008 * np.pi / 2) ** 2
    return np.cumprod(np.maximum(curve[1:] / curve[:-1], 0.001))


class Schedule(paddle.nn.Layer):
    """A row for each level. It is a Layer because an export takes along only the tensors of those."""

    def __init__(self, levels: int, sampling_steps: int) -> None:
        super().__init__()
        kept = cosine_schedule(levels)[:, None]
        phase = np.arange(levels)[:, None] / levels * np.pi * 2.0 ** np.arange(-1, LEVEL_FEATURES // 2 - 1)
        tables = {"signal": np.sqrt(kept), "spread": np.sqrt(1 - kept)}
        for name, table in (tables | {"embedding": np.hstack([np.sin(phase), np.cos(phase)])}).items():
            self.register_buffer(name, paddle.to_tensor(table, "float32"), persistable=False)
        visited = (np.linspace(levels, 0, sampling_steps, endpoint=False).astype(int) - 1).tolist()
        shares = [*np.hstack(list(tables.values()))[visited].tolist(), [1.0, 0.0]]
        # Each sampling step's level, its signal and spread, and those of the next.
        self.steps = [(level, *shares[at], *shares[at + 1]) for at, level in enumerate(visited)]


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
        model, schedule = self.ema_model if averaged else self.model, self.schedule
        signal, spread = schedule.signal.gather(level), schedule.spread.gather(level)
        condition = model.observer(obs)
        if (draws := len(action) // len(condition)) > 1:  # each observation's actions, noised several times
            condition = paddle.concat([condition] * draws)
        velocity = model(signal * action + spread * noise, schedule.embedding.gather(level), condition)
        return mse_loss(velocity, signal * noise - spread * action)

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
        """Turn noise into actions with the averaged weights. The observer runs only once."""
        condition, noisy = self.ema_model.observer(obs), noise
        blank = paddle.zeros_like(noisy[:, :1])
        for level, signal, spread, next_signal, next_spread in self.schedule.steps:
            velocity = self.ema_model(noisy, blank + self.schedule.embedding[level], condition)
            action, noise = signal * noisy - spread * velocity, spread * noisy + signal * velocity
            noisy = next_signal * action + next_spread * noise
        return noisy
