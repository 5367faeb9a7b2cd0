"""The actor with two critics that SAC and TD3 share, with the method names that PARL uses."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.errors import InputError
from parl_agents.nn.contract import Method, Output, build_model, has_method
from parl_agents.nn.fused import FusedSequential, both
from parl_agents.nn.layers import as_rows, linear, mlp

IMAGE_FEATURES = 64  # few, so that they do not drown out the action in a critic's input


class WithCritics(parl.Model):
    """The feature extractor is shared, and only the critics' loss updates it. Checkpoints call it `sight`."""

    def __init__(
        self, obs_dim: int, act_dim: int, outputs: int, hidden: Sequence[int], extractor: nn.Layer | None
    ) -> None:
        super().__init__()
        self.sight = extractor
        inputs = IMAGE_FEATURES if extractor else obs_dim
        self.actor = FusedSequential(*mlp([inputs, *hidden], nn.ReLU), linear(hidden[-1], outputs))
        self.critic1, self.critic2 = (
            FusedSequential(*mlp([inputs + act_dim, *hidden], nn.ReLU), linear(hidden[-1], 1))
            for _ in range(2)
        )

    def act(self, obs: paddle.Tensor) -> paddle.Tensor:
        if self.sight is None:
            return self.actor(as_rows(obs))
        with paddle.no_grad():
            seen = self.sight(obs)
        return self.actor(seen)

    def value(self, obs: paddle.Tensor, action: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        inputs = paddle.concat([as_rows(obs) if self.sight is None else self.sight(obs), action], axis=1)
        return both(self.critic1, self.critic2, inputs)

    def get_actor_params(self) -> list[paddle.Tensor]:
        return self.actor.parameters()

    def get_critic_params(self) -> list[paddle.Tensor]:
        return [w for part in (self.sight, self.critic1, self.critic2) if part for w in part.parameters()]


def own_model(kind: Any, obs_shape: tuple[int, ...], act_dim: int, **methods: Method) -> parl.Model:
    """Build a user's Model as kind(obs_shape, act_dim), and check it. `methods` are more to check."""
    obs, size = {"obs": obs_shape}, (act_dim,)
    model = build_model(
        kind,
        {"obs_shape": obs_shape, "act_dim": act_dim},
        forward=Method(obs, [Output("actions from -1 to 1", size, is_squashed=True)]),
        value=Method(obs | {"action": size}, [Output("values", [1]), Output("second values", [1])]),
        **methods,
    )
    names = ("get_actor_params", "get_critic_params")
    if not all(has_method(model, name) for name in names):
        raise InputError(
            f"the model needs {' and '.join(names)}, each of which returns a list of its weights"
        )
    actors, critics = (set(map(id, getattr(model, name)())) for name in names)
    if not (actors and critics):
        raise InputError(f"the model's {' and '.join(names)} must each return some of its weights")
    for name, weight in model.named_parameters():
        if not weight.stop_gradient and (id(weight) in actors) == (id(weight) in critics):
            raise InputError(
                f"the model's weight {name} must be in exactly one of {' and '.join(names)}. List a layer "
                "that both use with the critics"
            )
    return model
