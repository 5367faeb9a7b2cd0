"""The Model is the network, and nothing else."""

from collections.abc import Sequence
from itertools import pairwise

import paddle
from paddle import nn

from parl_agents.compat import parl


class PolicyModel(parl.Model):
    """Linear layers fc1, fc2, ... with tanh between them, ending in a softmax over the actions."""

    def __init__(self, obs_dim: int, act_dim: int, hidden: Sequence[int] = (100,)) -> None:
        super().__init__()
        sizes = pairwise([obs_dim, *hidden, act_dim])
        self.layers = [self.add_sublayer(f"fc{n}", nn.Linear(*size)) for n, size in enumerate(sizes, 1)]

    def logits(self, obs: paddle.Tensor) -> paddle.Tensor:
        features = obs
        for layer in self.layers[:-1]:
            features = paddle.tanh(layer(features))
        return self.layers[-1](features)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return nn.functional.softmax(self.logits(obs))
