from collections.abc import Sequence

import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.runtime.networks import image_encoder, linear, mlp


class QNetwork(parl.Model):
    """The value of each action, from a vector or a channel-first image."""

    def __init__(self, obs_shape: Sequence[int], act_dim: int, hidden: Sequence[int] = (128, 128)) -> None:
        super().__init__()
        convolutions = [image_encoder(obs_shape, hidden[0])] if len(obs_shape) > 1 else []
        sizes = [*hidden] if convolutions else [*obs_shape, *hidden]
        self.layers = nn.Sequential(*convolutions, *mlp(sizes, nn.ReLU), linear(sizes[-1], act_dim))

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.layers(obs)
