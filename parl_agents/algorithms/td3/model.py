from collections.abc import Sequence

import paddle
from paddle import nn

from parl_agents.nn.critics import WithCritics


class ActorCritic(WithCritics):
    """A deterministic policy and two Q-functions."""

    def __init__(
        self, obs_dim: int, act_dim: int, hidden: Sequence[int], extractor: nn.Layer | None = None
    ) -> None:
        super().__init__(obs_dim, act_dim, act_dim, hidden, extractor)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return paddle.tanh(self.act(obs))
