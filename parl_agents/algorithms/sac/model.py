from collections.abc import Sequence
from typing import Any

import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.envs.encoder import Encoder
from parl_agents.nn import critics
from parl_agents.nn.contract import Method, Output


class ActorCritic(critics.WithCritics):
    """A Gaussian policy whose samples are squashed by tanh, and two Q-functions."""

    def __init__(
        self, obs_dim: int, act_dim: int, hidden: Sequence[int], extractor: nn.Layer | None = None
    ) -> None:
        super().__init__(obs_dim, act_dim, 2 * act_dim, hidden, extractor)

    def policy(self, obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        """The mean and the log of the standard deviation, before tanh."""
        mean, log_std = self.act(obs).split(2, axis=1)
        return mean, log_std

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return paddle.tanh(self.policy(obs)[0])


def own_model(kind: Any, encoder: Encoder) -> parl.Model:
    outputs = [Output(meaning, [encoder.act_dim]) for meaning in ("means", "log standard deviations")]
    policy = Method({"obs": encoder.model_shape}, outputs, as_forward=paddle.tanh)
    return critics.own_model(kind, encoder.model_shape, encoder.act_dim, policy=policy)
