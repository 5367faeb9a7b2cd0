"""The Model is the network."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.nn.contract import Method, Output, build_model


class PolicyModel(parl.Model):
    """Linear layers fc1, fc2, ... with tanh between them, ending in a softmax over the actions."""

    def __init__(self, obs_dim: int, act_dim: int, hidden: Sequence[int] = (100,)) -> None:
        super().__init__()
        sizes = pairwise([obs_dim, *hidden, act_dim])
        self.layers = [self.add_sublayer(f"fc{n}", nn.Linear(*size)) for n, size in enumerate(sizes, 1)]

    def logits(self, obs: paddle.Tensor) -> paddle.Tensor:
        """Before the softmax."""
        features = obs
        for layer in self.layers[:-1]:
            features = paddle.tanh(layer(features))
        return self.layers[-1](features)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        """From [N, obs_dim] to probabilities, [N, act_dim]."""
        return nn.functional.softmax(self.logits(obs))


def own_model(kind: Any, obs_dim: int, act_dim: int) -> parl.Model:
    """A user's Model, built as kind(obs_dim, act_dim) and tried out. It may have `logits` as above."""
    obs = {"obs": (obs_dim,)}
    forward = Method(obs, [Output("probabilities", [act_dim], sums_to_one=True)])
    logits = Method(obs, [Output("logits", [act_dim])], optional=True, as_forward=nn.functional.softmax)
    return build_model(kind, {"obs_dim": obs_dim, "act_dim": act_dim}, forward=forward, logits=logits)
