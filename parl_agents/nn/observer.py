"""The first layers of a policy that imitates: state features and images become one vector."""

import math
from collections.abc import Sequence

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F

MAX_SIDE = 96
KEYPOINTS = 32


class Observer(nn.Layer):
    """Takes a list: the state features, unless there are none, then one tensor for each image field."""

    def __init__(self, feature_dim: int, image_shapes: Sequence[tuple[int, int, int]] = ()) -> None:
        super().__init__()
        self.cameras = nn.LayerList([Camera(*shape) for shape in image_shapes])
        self.input_shapes = [(feature_dim,)] * bool(feature_dim) + [tuple(shape) for shape in image_shapes]
        self.width = feature_dim + 3 * KEYPOINTS * len(image_shapes)

    def forward(self, obs: Sequence[paddle.Tensor]) -> paddle.Tensor:
        first_image = len(obs) - len(self.cameras)
        seen = [camera(image) for camera, image in zip(self.cameras, obs[first_image:], strict=True)]
        parts = [*obs[:first_image], *seen]
        return paddle.concat(parts, axis=1) if len(parts) > 1 else parts[0]


class Camera(nn.Layer):
    """Three convolutions, then where each feature is (a spatial softmax) and how strong it is there."""

    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.shrink = math.ceil(max(height, width) / MAX_SIDE)
        self.conv1 = nn.Conv2D(channels, 16, 5, stride=2, padding=2)
        self.conv2 = nn.Conv2D(16, 32, 3, stride=2, padding=1)
        self.conv3 = nn.Conv2D(32, KEYPOINTS, 3, padding=1)
        rows, columns = (np.linspace(-1, 1, math.ceil(side / self.shrink / 4)) for side in (height, width))
        grid = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
        self.register_buffer("grid", paddle.to_tensor(grid, "float32"), persistable=False)

    def forward(self, image: paddle.Tensor) -> paddle.Tensor:
        if self.shrink > 1:
            image = F.avg_pool2d(image, self.shrink, ceil_mode=True)
        maps = self.conv3(F.relu(self.conv2(F.relu(self.conv1(2 * image - 1))))).flatten(2)
        attention = F.softmax(maps)
        return paddle.concat([(attention @ self.grid).flatten(1), (attention * maps).sum(-1)], axis=1)
