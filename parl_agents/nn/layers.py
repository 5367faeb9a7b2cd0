"""Building blocks for Models."""

import functools
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import paddle
from paddle import nn

from parl_agents.nn.fused import FusedConv2D, FusedLinear, FusedSequential

# (filters, kernel, stride) of each convolution
NATURE_CNN = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
SMALL_CNN = [(16, 3, 2), (32, 3, 1)]
NATURE_MIN_SIDE = 36


class Greedy(nn.Layer):
    """From a network of action values to 1 for the best action and 0 for the rest."""

    def __init__(self, values: nn.Layer) -> None:
        super().__init__()
        self.values = values

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        values = self.values(obs)
        return nn.functional.one_hot(values.argmax(1), values.shape[1])


def as_rows(batch: paddle.Tensor) -> paddle.Tensor:
    """Flatten each observation to a vector, as for a small matrix that is not an image."""
    return batch if batch.ndim == 2 else batch.flatten(1)


def linear(inputs: int, outputs: int, gain: float | None = None) -> nn.Linear:
    """Orthogonal weights scaled by `gain`, or else uniform ones within 1 / sqrt(inputs), as in PyTorch."""
    return FusedLinear(inputs, outputs, *_initializers(inputs, gain))


def mlp(sizes: Sequence[int], activation: Any, gain: float | None = None) -> nn.Sequential:
    """A linear layer and an activation between each pair of sizes."""
    return FusedSequential(
        *[part for size in pairwise(sizes) for part in (linear(*size, gain), activation())]
    )


def image_encoder(
    shape: Sequence[int], features: int, gain: float | None = None, pad: bool = False
) -> nn.Sequential:
    """From (channels, height, width) to a vector, by the Nature DQN's convolutions or smaller ones.

    Without `pad`, their strides leave out the last rows and columns of most sizes.
    """
    channels, *sides = shape
    convolutions = NATURE_CNN if min(sides) >= NATURE_MIN_SIDE else SMALL_CNN
    layers = []
    stride = math.prod(stride for _, _, stride in convolutions)
    # The smallest side that gives one output pixel. Larger sides fit exactly in steps of `stride`.
    smallest = functools.reduce(lambda side, layer: (side - 1) * layer[2] + layer[1], convolutions[::-1], 1)
    rows, columns = ((smallest - side) % stride for side in sides)
    if pad and (rows or columns):
        # Unlike zeros, a repeated edge commutes with input scaling, which an export folds into the weights.
        layers.append(nn.Pad2D([columns // 2, (columns + 1) // 2, rows // 2, (rows + 1) // 2], "replicate"))
        sides = [sides[0] + rows, sides[1] + columns]
    for filters, kernel, stride in convolutions:
        weight, bias = _initializers(channels * kernel**2, gain)
        layers += [
            FusedConv2D(channels, filters, kernel, stride, weight_attr=weight, bias_attr=bias),
            nn.ReLU(),
        ]
        channels = filters
        sides = [(side - kernel) // stride + 1 for side in sides]
    return FusedSequential(
        *layers, nn.Flatten(), linear(channels * math.prod(sides), features, gain), nn.ReLU()
    )


def _initializers(fan_in: int, gain: float | None) -> tuple[paddle.ParamAttr, paddle.ParamAttr]:
    uniform = nn.initializer.Uniform(-(fan_in**-0.5), fan_in**-0.5)
    pair = (
        (uniform, uniform) if gain is None else (nn.initializer.Orthogonal(gain), nn.initializer.Constant(0))
    )
    return paddle.ParamAttr(initializer=pair[0]), paddle.ParamAttr(initializer=pair[1])
