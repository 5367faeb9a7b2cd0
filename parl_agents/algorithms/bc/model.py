from collections.abc import Sequence
from typing import Any

import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.nn.contract import Method, Output, build_model
from parl_agents.nn.layers import linear, mlp
from parl_agents.nn.vision import FeatureExtractor


class CloningModel(parl.Model):
    """For each predicted step, a continuous action or the logits of a discrete one: [N, *plan_shape]."""

    def __init__(
        self, observer: FeatureExtractor, plan_shape: tuple[int, int], hidden: Sequence[int] = (128, 128)
    ) -> None:
        super().__init__()
        self.observer = observer
        self.plan_shape = plan_shape
        self.body = mlp([observer.width, *hidden], nn.ReLU)
        self.head = linear([observer.width, *hidden][-1], plan_shape[0] * plan_shape[1])

    def forward(self, obs: Sequence[paddle.Tensor]) -> paddle.Tensor:
        return self.head(self.body(self.observer(obs))).reshape([-1, *self.plan_shape])


def own_model(kind: Any, observer: FeatureExtractor, plan_shape: tuple[int, int]) -> parl.Model:
    """Build a user's Model as kind(observer, plan_shape), and check it on a trial batch."""
    forward = Method({"obs": observer.input_shapes}, [Output("actions or their logits", plan_shape)])
    return build_model(kind, {"observer": observer, "plan_shape": plan_shape}, forward=forward)
