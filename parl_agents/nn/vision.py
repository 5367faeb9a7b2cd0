"""The feature extractor of policies that learn from datasets, and its image encoders.

Each encoder maps [N, channels, height, width], from 0 to 1, to [N, values].
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F

from parl_agents.errors import InputError
from parl_agents.nn import fused, private
from parl_agents.nn.contract import Method, Output, check_method
from parl_agents.nn.fused import FusedConv2D, FusedSequential
from parl_agents.nn.modes import Modes

Shape = tuple[int, int, int]
KEYPOINTS = 32
MIN_CONTRAST = 0.02
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TORCH_NAMES = {"running_mean": "_mean", "running_var": "_variance"}


class SpatialSoftmax(nn.Layer):
    """Keypoints: for each channel of a feature map, the softmax-weighted position and activation."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        grid = np.stack(np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height)), axis=-1)
        self.register_buffer("grid", paddle.to_tensor(grid.reshape(-1, 2), "float32"), persistable=False)

    def forward(self, maps: paddle.Tensor) -> paddle.Tensor:
        maps = maps.flatten(2)
        attention = F.softmax(maps)
        return paddle.concat([(attention @ self.grid).flatten(1), (attention * maps).sum(-1)], axis=1)


class Keypoints(nn.Layer):
    """An encoder small enough to train on a CPU: a patch embedding, convolutions and a spatial softmax."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        channels, *sides = shape
        patch = min(max(max(sides) // 24, 1), max(min(sides) // 2, 1))
        height, width = (math.ceil(side / patch / 2) for side in sides)
        self.padding = [0, 2 * patch * width - sides[1], 0, 2 * patch * height - sides[0]]
        self.layers = FusedSequential(
            *(FusedConv2D(channels, 32, patch, patch), nn.ReLU()),
            *(FusedConv2D(32, 48, 4, 2, 1), nn.ReLU()),
            *(FusedConv2D(48, 48, 3, 1, 1), nn.ReLU()),
            FusedConv2D(48, KEYPOINTS, 1),
        )
        self.pool = SpatialSoftmax(height, width)
        self.register_buffer("mean", paddle.full([channels, 1, 1], 0.5))
        self.register_buffer("scale", paddle.full([channels, 1, 1], 2.0))

    def fit(self, frames: np.ndarray) -> None:
        """Standardise each channel. A plain background then gives nothing, and what lies on it stands out."""
        pixels = frames.swapaxes(0, 1).reshape(frames.shape[1], 1, -1).astype(np.float64)
        mean, std = pixels.mean(2, keepdims=True), pixels.std(2, keepdims=True)
        self.mean.set_value(mean.astype(np.float32))
        self.scale.set_value((1 / np.maximum(std, MIN_CONTRAST)).astype(np.float32))

    def forward(self, frames: paddle.Tensor) -> paddle.Tensor:
        frames = (frames - self.mean) * self.scale
        return self.pool(self.layers(F.pad(frames, self.padding) if any(self.padding) else frames))


class ResNet18(nn.Layer):
    """Paddle's ResNet-18 up to its last feature map, followed by a spatial softmax.

    If it is pretrained, BatchNorm's statistics are frozen. Otherwise GroupNorm replaces BatchNorm, whose
    statistics would not match a moving average of the weights.
    """

    def __init__(self, shape: Shape, pretrained: bool) -> None:
        from paddle.vision.models import resnet18

        super().__init__()
        if shape[0] not in (1, 3):
            raise InputError(f"resnet18 takes frames of 1 or 3 channels, not {shape[0]}; leave out --encoder")
        self.network = resnet18(num_classes=0, with_pool=False)
        for parent in self.network.sublayers(include_self=True):
            for name, layer in parent.named_children():
                if isinstance(layer, nn.BatchNorm2D):
                    width = layer.weight.shape[0]
                    kept = FixedNorm(width) if pretrained else nn.GroupNorm(width // 16, width)
                    parent.add_sublayer(name, kept)
        for name, values in {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}.items():
            self.register_buffer(name, paddle.to_tensor(values).reshape([3, 1, 1]), persistable=False)
        self.pool = SpatialSoftmax(*(math.ceil(side / 32) for side in shape[1:]))

    def forward(self, frames: paddle.Tensor) -> paddle.Tensor:
        return self.pool(self.network((frames - self.mean) / self.std))


class FixedNorm(nn.BatchNorm2D):
    """BatchNorm that always uses its stored statistics, and never updates them."""

    def forward(self, maps: paddle.Tensor) -> paddle.Tensor:
        mean, variance = private.statistics_of(self)
        return F.batch_norm(maps, mean, variance, self.weight, self.bias, use_global_stats=True)


class Own(nn.Layer):
    """A user's encoder, built as kind(shape) and checked. If it returns a feature map, that is pooled."""

    def __init__(self, kind: Any, shape: Shape) -> None:
        super().__init__()
        try:
            self.network: Any = None if isinstance(kind, nn.Layer) else kind(shape)
        except TypeError as error:
            raise InputError(f"the encoder is built as Name((channels, height, width)): {error}") from error
        if not isinstance(self.network, nn.Layer):
            raise InputError(
                "the encoder must be a class derived from paddle.nn.Layer, or a function that builds one"
            )
        fused.fuse_layers(self.network)
        try:
            maps = check_method(
                self.network, "forward", Method({"frames": shape}, [Output("maps", [None] * 3)])
            )
            self.pool = SpatialSoftmax(*maps.shape[2:])
        except InputError:
            check_method(self.network, "forward", Method({"frames": shape}, [Output("features", [None])]))
            self.pool = nn.Identity()

    def forward(self, frames: paddle.Tensor) -> paddle.Tensor:
        return self.pool(self.network(frames))


def output_width(encoder: nn.Layer, shape: Shape) -> int:
    with paddle.no_grad(), Modes([encoder]).evaluating():
        return encoder(paddle.zeros([1, *shape])).shape[1]


def load_weights(network: nn.Layer, arrays: Mapping[str, np.ndarray], origin: str) -> None:
    """Load weights named as in Paddle or PyTorch. A classifier head that `network` lacks is ignored."""
    named = {}
    for key, values in arrays.items():
        layer, dot, part = key.rpartition(".")
        named[layer + dot + TORCH_NAMES.get(part, part)] = values
    weights = network.state_dict()
    for key, weight in weights.items():
        found = list(named[key].shape) if key in named else "absent"
        if found != weight.shape:
            raise InputError(
                f"{origin} does not fit the encoder: {key} is {found} there and {weight.shape} here; "
                "name the weights of this very network"
            )
    layers = {key.partition(".")[0] for key in weights}
    for key in named.keys() - weights.keys():
        if key.partition(".")[0] in layers and not key.endswith("num_batches_tracked"):
            raise InputError(
                f"{origin} does not fit the encoder, which has no {key}; is it a deeper network's?"
            )
    for key, weight in weights.items():
        weight.set_value(np.asarray(named[key], weight.numpy().dtype))


MAX_SIDE = 96


class FeatureExtractor(nn.Layer):
    """Joins the state features and each camera's encoded frames into one vector of `width` values.

    The input is a list: the state features, if there are any, and then one tensor for each camera, with its
    `steps` frames stacked as channels. An encoder built by `kind` takes those frames one at a time. Without
    `kind`, a `Camera` takes the whole stack.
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
        state_shapes: list[tuple[int, ...]] = [(feature_dim,)] if feature_dim else []
        self.input_shapes = [*state_shapes, *stacks]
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
            if seen.ndim > 2:  # otherwise these are a frozen encoder's cached features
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
