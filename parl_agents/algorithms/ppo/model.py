import math
from collections.abc import Sequence

import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.runtime.networks import image_encoder, linear, mlp

GAIN = math.sqrt(2)


class ActorCritic(parl.Model):
    """A policy and a value: two tanh networks for vectors, two heads on one convolutional network for images.

    A continuous policy is a Gaussian around the policy's output, with a learned `log_std`.
    """

    def __init__(
        self, obs_shape: Sequence[int], act_dim: int, discrete: bool, hidden: Sequence[int] = (64, 64)
    ) -> None:
        super().__init__()
        self.shared = image_encoder(obs_shape, hidden[0], GAIN) if len(obs_shape) > 1 else None
        sizes = [*hidden] if self.shared else [*obs_shape, *hidden]
        # A small last layer starts the policy near uniform.
        self.actor = nn.Sequential(*mlp(sizes, nn.Tanh, GAIN), linear(sizes[-1], act_dim, 0.01))
        self.critic = nn.Sequential(*mlp(sizes, nn.Tanh, GAIN), linear(sizes[-1], 1, 1.0))
        self.log_std = None if discrete else self.create_parameter([act_dim], is_bias=True)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        """The probability of each discrete action, or the mean continuous action."""
        output = self.actor(self.shared(obs) if self.shared else obs)
        return nn.functional.softmax(output) if self.log_std is None else output

    def policy_and_value(self, obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        """Logits or the mean action, [N, act_dim], and the value, [N, 1]."""
        features = self.shared(obs) if self.shared else obs
        return self.actor(features), self.critic(features)
