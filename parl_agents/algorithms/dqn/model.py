from collections.abc import Sequence
from typing import Any

import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.nn.contract import Method, Output, build_model
from parl_agents.nn.fused import FusedSequential
from parl_agents.nn.layers import as_rows, image_encoder, linear, mlp


class QNetwork(parl.Model):
    """A network from an observation to the Q-value of each action.

    Args:
        obs_shape: The shape of one observation: (size,) for a vector, or (channels, height, width) for an
            image, which goes through convolutions first.
        act_dim: The number of actions.
        hidden: The widths of the hidden layers. With an image or `sight`, the first is the number of
            features that the feature extractor outputs.
        sight: A feature extractor to use in place of the built-in convolutions. It maps a batch of
            observations to [N, hidden[0]].
        dueling: Whether to end in separate heads for the state's value and the actions' advantages.
    """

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
        head = Dueling(sizes[-1], act_dim) if dueling else linear(sizes[-1], act_dim)
        self.layers = FusedSequential(*convolutions, *body, head)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        """Return the Q-values, of shape [N, act_dim].

        Args:
            obs: A batch of observations, of shape [N, *obs_shape].
        """
        return self.layers(obs if self.sees_images else as_rows(obs))


class Dueling(nn.Layer):
    """The head Q = V + A - mean(A), with which an update of one action also teaches the state's value.

    See Wang et al., 2016, "Dueling Network Architectures for Deep Reinforcement Learning".
    """

    def __init__(self, inputs: int, act_dim: int) -> None:
        super().__init__()
        self.value = linear(inputs, 1)
        self.advantage = linear(inputs, act_dim)

    def forward(self, features: paddle.Tensor) -> paddle.Tensor:
        advantage = self.advantage(features)
        return advantage + (self.value(features) - advantage.mean(axis=1, keepdim=True))


def own_model(kind: Any, obs_shape: tuple[int, ...], act_dim: int) -> parl.Model:
    """Build a user's Model as kind(obs_shape, act_dim), and check it on a trial batch."""
    forward = Method({"obs": obs_shape}, [Output("action values", [act_dim])])
    return build_model(kind, {"obs_shape": obs_shape, "act_dim": act_dim}, forward=forward)
