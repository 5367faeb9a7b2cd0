from collections.abc import Sequence
from typing import Any

import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.nn.contract import Method, Output, build_model, check_method
from parl_agents.nn.fused import FusedSequential
from parl_agents.nn.layers import linear, mlp
from parl_agents.nn.vision import FeatureExtractor


class OfflineModel(parl.Model):
    """A policy, a state value V and two Q-functions. Each takes `seen`, the output of `observer`."""

    def __init__(self, observer: FeatureExtractor, act_dim: int, hidden: Sequence[int] = (128, 128)) -> None:
        super().__init__()

        def network(inputs: int, outputs: int) -> FusedSequential:
            return FusedSequential(*mlp([inputs, *hidden], nn.ReLU), linear([inputs, *hidden][-1], outputs))

        self.observer = observer
        self.actor = network(observer.width, act_dim)
        self.state_critic = network(observer.width, 1)
        self.critic1, self.critic2 = (network(observer.width + act_dim, 1) for _ in range(2))

    def forward(self, seen: paddle.Tensor) -> paddle.Tensor:
        """A continuous action, or the logits of a discrete one."""
        return self.actor(seen)

    def value(self, seen: paddle.Tensor) -> paddle.Tensor:
        return self.state_critic(seen)

    def action_values(
        self, seen: paddle.Tensor, action: paddle.Tensor
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        """The two Q-values. A discrete `action` is one-hot."""
        both = paddle.concat([seen, action], axis=1)
        return self.critic1(both), self.critic2(both)


def own_model(kind: Any, observer: FeatureExtractor, act_dim: int) -> parl.Model:
    """Build a user's Model as kind(observer, act_dim), and check it. It must keep `observer`."""
    model = build_model(kind, {"observer": observer, "act_dim": act_dim})
    features = check_method(
        model, "observer", Method({"obs": observer.input_shapes}, [Output("features", [None])])
    )
    seen = {"seen": tuple(features.shape[1:])}
    values = Output("values", [1])
    check_method(model, "forward", Method(seen, [Output("actions or their logits", [act_dim])]))
    check_method(model, "value", Method(seen, [values]))
    check_method(model, "action_values", Method(seen | {"action": (act_dim,)}, [values, values]))
    return model
