from collections.abc import Sequence

import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.runtime.imitation.observer import Observer
from parl_agents.runtime.networks import linear, mlp


class CloningModel(parl.Model):
    """For each predicted step, a continuous action or the logits of a discrete one: [N, *plan_shape]."""

    def __init__(
        self, observer: Observer, plan_shape: tuple[int, int], hidden: Sequence[int] = (128, 128)
    ) -> None:
        super().__init__()
        self.observer, self.plan_shape = observer, plan_shape
        self.body = mlp([observer.width, *hidden], nn.ReLU)
        self.head = linear([observer.width, *hidden][-1], plan_shape[0] * plan_shape[1])

    def forward(self, obs: Sequence[paddle.Tensor]) -> paddle.Tensor:
        return self.head(self.body(self.observer(obs))).reshape([-1, *self.plan_shape])
