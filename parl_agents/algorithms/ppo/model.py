import math
import warnings
from collections.abc import Sequence
from typing import Any

import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.nn.contract import Method, ModelFault, Output, build_model, check_method
from parl_agents.nn.fused import FusedSequential, both
from parl_agents.nn.layers import as_rows, image_encoder, linear, mlp

GAIN = math.sqrt(2)  # of the hidden layers' orthogonal initialisation
INITIAL_LOG_STD = -0.7
MAX_INITIAL_MEAN = 10  # an untrained Model with larger mean actions probably scales them itself


class ActorCritic(parl.Model):
    """A policy and a value: two networks for vectors, two heads on one convolutional network for images.

    A continuous policy is a Gaussian around the policy's output, with a learned `log_std`.
    For actions of several parts, `discrete` is False. The outputs are then all the logits, then the means.
    """

    def __init__(
        self,
        obs_shape: Sequence[int],
        act_dim: int,
        discrete: bool,
        hidden: Sequence[int] = (64, 64),
        extractor: nn.Layer | None = None,
        activation: str = "tanh",
    ) -> None:
        super().__init__()
        self.shared = extractor or (image_encoder(obs_shape, hidden[0], GAIN) if len(obs_shape) > 1 else None)
        sizes = [*hidden] if self.shared else [*obs_shape, *hidden]
        nonlinearity = nn.Tanh if activation == "tanh" else nn.ReLU
        # A small last layer starts the policy near uniform.
        self.actor = FusedSequential(*mlp(sizes, nonlinearity, GAIN), linear(sizes[-1], act_dim, 0.01))
        self.critic = FusedSequential(*mlp(sizes, nonlinearity, GAIN), linear(sizes[-1], 1, 1.0))
        self.log_std = (
            None
            if discrete
            else self.create_parameter(
                [act_dim], default_initializer=nn.initializer.Constant(INITIAL_LOG_STD)
            )
        )

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        """The probability of each discrete action, or the mean continuous action."""
        output = self.actor(self._features(obs))
        return nn.functional.softmax(output) if self.log_std is None else output

    def policy_and_value(self, obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        """Logits or the mean action, [N, act_dim], and the value, [N, 1]."""
        return both(self.actor, self.critic, self._features(obs))

    def get_critic_params(self) -> list[paddle.Tensor]:
        """The weights that only the value uses. A Model of your own may leave this out."""
        return self.critic.parameters()

    def _features(self, obs: paddle.Tensor) -> paddle.Tensor:
        return self.shared(obs) if self.shared else as_rows(obs)


def own_model(kind: Any, encoder: Encoder, obs_shape: tuple[int, ...]) -> parl.Model:
    """Build a user's Model as kind(obs_shape, act_dim, discrete), and check it on a trial batch."""
    obs = {"obs": obs_shape}
    size = [encoder.act_dim]
    discrete = encoder.discrete
    policy = Output("logits" if discrete else "mean actions", size)
    model = build_model(
        kind,
        {"obs_shape": obs_shape, "act_dim": encoder.act_dim, "discrete": discrete},
        forward=Method(obs, [Output("probabilities", size, sums_to_one=True) if discrete else policy]),
        policy_and_value=Method(
            obs,
            [policy, Output("values", [1])],
            as_forward=nn.functional.softmax if discrete else paddle.assign,
        ),
    )
    log_std = getattr(model, "log_std", None)
    if discrete:
        fits = log_std is None
        wanted = "None for discrete actions"
    else:
        fits = isinstance(log_std, paddle.Tensor) and log_std.shape[-1:] in (size, [1], [])
        wanted = f"a parameter of shape {size} for continuous actions"
    if not fits:
        raise InputError(f"the model's log_std must be {wanted}")
    if encoder.actions.boxes and not getattr(model, "scales_actions", False):
        means = check_method(model, "forward", Method(obs, [policy])).numpy()[:, encoder.actions.options :]
        largest = abs(means).max()
        if largest > MAX_INITIAL_MEAN:
            message = (
                f"the untrained model's mean action reaches {largest:.3g}, and its -1 to 1 is taken to "
                "span each action's range. If it gives their own units, declare scales_actions = True"
            )
            warnings.warn(message, ModelFault, stacklevel=1)
    return model
