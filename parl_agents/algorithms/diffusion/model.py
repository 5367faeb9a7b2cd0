from collections.abc import Sequence

import paddle
from paddle import nn
from paddle.nn.functional import relu

from parl_agents.compat import parl
from parl_agents.runtime.imitation.observer import Observer
from parl_agents.runtime.networks import RowLinear

LEVEL_FEATURES = 8


class Denoiser(parl.Model):
    """A residual network over a whole sequence of actions, with one block for each `hidden` width.

    It uses only products, sums and ReLU, which are what Paddle does quickly on a CPU.
    """

    def __init__(self, observer: Observer, plan_size: int, hidden: Sequence[int] = (192, 192)) -> None:
        super().__init__()
        self.observer, width = observer, hidden[0]
        self.stem = RowLinear(plan_size + LEVEL_FEATURES + observer.width, width)
        blocks = [nn.Sequential(RowLinear(width, inner), nn.ReLU(), _quiet(inner, width)) for inner in hidden]
        self.blocks = nn.LayerList(blocks)
        self.head = _quiet(width, plan_size)

    def forward(self, noisy: paddle.Tensor, level: paddle.Tensor, condition: paddle.Tensor) -> paddle.Tensor:
        """`noisy` is [N, plan_size], `level` is [N, LEVEL_FEATURES], and `condition` is the observer's."""
        stream = self.stem(paddle.concat([noisy, level, condition], axis=1))
        for block in self.blocks:
            stream = stream + block(relu(stream))
        return self.head(relu(stream))


def _quiet(inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts near zero, so that the network needs no normalisation layers."""
    return RowLinear(inputs, outputs, paddle.ParamAttr(initializer=nn.initializer.XavierUniform(gain=0.1)))
