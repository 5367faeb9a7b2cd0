from collections.abc import Sequence
from typing import Any

import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.nn.contract import Method, Output, build_model
from parl_agents.nn.fused import FusedSequential
from parl_agents.nn.layers import as_rows, image_encoder, linear, mlp


class QNetwork(parl.Model):
    """The value of each action, from a vector or a channel-first image."""

    def __init__(
        self,
        obs_shape: Sequence[int],
        act_dim: int,
        hidden: Sequence[int] = (128, 128),
        sight: nn.Layer | None = None,
        dueling: bool = False,
    ) -> None:
        super().__init__()
        self.sees_images = bool(sight) or len(obs_shape) > 1
        convolutions = [sight or image_encoder(obs_shape, hidden[0])] if self.sees_images else []
        sizes = [*hidden] if convolutions else [*obs_shape, *hidden]
        body = mlp(sizes, nn.ReLU)
        self.layers = FusedSequential(
            *convolutions, *body, (Dueling if dueling else linear)(sizes[-1], act_dim)
        )

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        """From [N, *obs_shape] to [N, act_dim]."""
        return self.layers(obs if self.sees_images else as_rows(obs))


class Dueling(nn.Layer):
    """Q = V + A - mean(A), so that what one action teaches about a state holds for the others."""

    def __init__(self, inputs: int, act_dim: int) -> None:
        super().__init__()
        self.value, self.advantage = linear(inputs, 1), linear(inputs, act_dim)

    def forward(self, features: paddle.Tensor) -> paddle.Tensor:
        advantage = self.advantage(features)
        return advantage + (self.value(features) - advantage.mean(axis=1, keepdim=True))


def own_model(kind: Any, obs_shape: tuple[int, ...], act_dim: int) -> parl.Model:
    """A user's Model, built as kind(obs_shape, act_dim) and tried out."""
    forward = Method({"obs": obs_shape}, [Output("action values", [act_dim])])
    return build_model(kind, {"obs_shape": obs_shape, "act_dim": act_dim}, forward=forward)
