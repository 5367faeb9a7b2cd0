from collections.abc import Sequence
from typing import Any

import paddle
from paddle import nn
from paddle.nn.functional import relu

from parl_agents.compat import parl
from parl_agents.nn.contract import Method, Output, build_model, check_method
from parl_agents.nn.layers import FusedLinear
from parl_agents.nn.vision import FeatureExtractor

LEVEL_FEATURES = 8  # the size of a noise level's embedding
MIN_WIDTH = 192


class Denoiser(parl.Model):
    """A residual network over a whole sequence of actions, with one block for each `hidden` width.

    It uses only products, sums and ReLU, which are what Paddle does quickly on a CPU.
    """

    def __init__(self, observer: FeatureExtractor, plan_size: int, hidden: Sequence[int] = ()) -> None:
        super().__init__()
        # The noise on every input must reach the output, and a signed value takes two ReLU units.
        hidden = hidden or [max(MIN_WIDTH, 2 * plan_size)] * 2
        self.observer = observer
        width = hidden[0]
        self.stem = FusedLinear(plan_size + LEVEL_FEATURES + observer.width, width)
        blocks = [
            nn.Sequential(FusedLinear(width, inner), nn.ReLU(), _near_zero_linear(inner, width))
            for inner in hidden
        ]
        self.blocks = nn.LayerList(blocks)
        self.head = _near_zero_linear(width, plan_size)

    def forward(self, noisy: paddle.Tensor, level: paddle.Tensor, condition: paddle.Tensor) -> paddle.Tensor:
        """`noisy` is [N, plan_size], `level` is [N, LEVEL_FEATURES], and `condition` is observer(obs)."""
        stream = self.stem(paddle.concat([noisy, level, condition], axis=1))
        for block in self.blocks:
            stream = stream + block(relu(stream))
        return self.head(relu(stream))


def own_model(kind: Any, observer: FeatureExtractor, plan_size: int) -> parl.Model:
    """Build a user's Model as kind(observer, plan_size), and check it. It must keep `observer`."""
    arguments = {"observer": observer, "plan_size": plan_size}
    model = build_model(kind, arguments)
    condition = check_method(
        model, "observer", Method({"obs": observer.input_shapes}, [Output("a condition", [None])])
    )
    inputs = {"noisy": (plan_size,), "level": (LEVEL_FEATURES,), "condition": tuple(condition.shape[1:])}
    check_method(model, "forward", Method(inputs, [Output("velocities", [plan_size])]))
    return model


def _near_zero_linear(inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts near zero, so that the network needs no normalisation layers."""
    return FusedLinear(inputs, outputs, paddle.ParamAttr(initializer=nn.initializer.XavierUniform(gain=0.1)))
