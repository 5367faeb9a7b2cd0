"""The first layers of a policy that imitates: state features and images become one vector."""

import math
from collections.abc import Callable, Sequence

import paddle
from paddle import nn
from paddle.nn import functional as F

from parl_agents.nn.vision import KEYPOINTS, Shape, SpatialSoftmax, output_width

MAX_SIDE = 96


class Observer(nn.Layer):
    """Takes a list: the state features, unless there are none, then one tensor for each camera.

    A camera's `steps` are stacked as channels. An encoder of `kind` sees them one by one.
    """

    def __init__(
        self,
        feature_dim: int,
        image_shapes: Sequence[Shape] = (),
        steps: int = 1,
        kind: Callable[[Shape], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        stacks = [(steps * channels, height, width) for channels, height, width in image_shapes]
        self.input_shapes = [(feature_dim,)] * bool(feature_dim) + stacks
        self.frame_shapes = list(image_shapes) if kind else stacks
        self.cameras = nn.LayerList([(kind or Camera)(shape) for shape in self.frame_shapes])
        self.widths = [
            output_width(camera, shape) * (steps if kind else 1)
            for camera, shape in zip(self.cameras, self.frame_shapes, strict=True)
        ]
        self.width = feature_dim + sum(self.widths)

    def freeze(self) -> None:
        for weight in self.cameras.parameters():
            weight.stop_gradient = True

    def forward(self, obs: Sequence[paddle.Tensor]) -> paddle.Tensor:
        first_image = len(obs) - len(self.cameras)
        parts = list(obs[:first_image])
        for place in range(len(self.cameras)):
            seen = obs[first_image + place]
            if seen.ndim > 2:  # or else a frozen encoder has seen these frames already
                seen = self.cameras[place](seen.reshape([-1, *self.frame_shapes[place]]))
            parts.append(seen.reshape([-1, self.widths[place]]))
        return paddle.concat(parts, axis=1) if len(parts) > 1 else parts[0]


class Camera(nn.Layer):
    """`--encoder stacked`: three convolutions over all observed steps at once, then keypoints."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        channels, *sides = shape
        self.shrink = math.ceil(max(sides) / MAX_SIDE)
        self.conv1 = nn.Conv2D(channels, 16, 5, stride=2, padding=2)
        self.conv2 = nn.Conv2D(16, 32, 3, stride=2, padding=1)
        self.conv3 = nn.Conv2D(32, KEYPOINTS, 3, padding=1)
        self.pool = SpatialSoftmax(*(math.ceil(side / self.shrink / 4) for side in sides))

    def forward(self, image: paddle.Tensor) -> paddle.Tensor:
        if self.shrink > 1:
            image = F.avg_pool2d(image, self.shrink, ceil_mode=True)
        return self.pool(self.conv3(F.relu(self.conv2(F.relu(self.conv1(2 * image - 1))))))
