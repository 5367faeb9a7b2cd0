"""The Model is the network."""

from collections.abc import Sequence
from itertools import pairwise

import paddle
from paddle import nn

from parl_agents.compat import parl


class PolicyModel(parl.Model):
    """Maps `obs_dim` observed values to the probabilities of `act_dim` actions.

    The linear layers fc1, fc2, ... have the widths in `hidden`, with tanh between them.
    """

    def __init__(self, obs_dim: int, act_dim: int, hidden: Sequence[int] = (100,)) -> None:
        super().__init__()
        sizes = pairwise([obs_dim, *hidden, act_dim])
        self.layers = [self.add_sublayer(f"fc{n}", nn.Linear(*size)) for n, size in enumerate(sizes, 1)]

    def logits(self, obs: paddle.Tensor) -> paddle.Tensor:
        """The score of each action before the softmax, for a batch of observations `obs`."""
        features = obs
        for layer in self.layers[:-1]:
            features = paddle.tanh(layer(features))
        return self.layers[-1](features)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        """From `obs`, [N, obs_dim], to probabilities, [N, act_dim]."""
        return nn.functional.softmax(self.logits(obs))
