"""The first layers of a network whose observation holds pictures."""

import paddle
from paddle import nn

from parl_agents.data.images import channels_last, image_shape
from parl_agents.envs.encoder import Encoder
from parl_agents.nn.layers import image_encoder, linear

REST_FEATURES = 64


def sight(encoder: Encoder, features: int, gain: float | None = None) -> nn.Layer | None:
    """A layer from [N, *model_shape] to [N, features], or None if there is no picture."""
    if not encoder.cameras:
        return None
    if len(encoder.model_shape) > 1:
        return image_encoder(encoder.model_shape, features, gain, encoder.pads)
    return Cameras(encoder, features, gain)


def to_channel_first(pictures: paddle.Tensor, shape: tuple[int, ...]) -> paddle.Tensor:
    """A batch of pictures of `shape`, flat or not, as [N, channels, height, width]."""
    if channels_last(shape):
        pictures = pictures.reshape([-1, *shape[-3:]]).transpose([0, 3, 1, 2])
    return pictures.reshape([-1, *image_shape(shape)])


class Cameras(nn.Layer):
    """For a Dict or Tuple: convolutions for each picture, one layer for the rest, and one that joins them."""

    def __init__(self, encoder: Encoder, features: int, gain: float | None) -> None:
        super().__init__()
        widths = {name: columns.stop - columns.start for name, columns in encoder.columns().items()}
        self.widths, places = list(widths.values()), {name: place for place, name in enumerate(widths)}
        self.pictures = [(places.pop(name), encoder.spaces.fields[name].shape) for name in encoder.cameras]
        self.others = list(places.values())
        self.cameras = nn.LayerList(
            [image_encoder(image_shape(shape), features, gain, encoder.pads) for _, shape in self.pictures]
        )
        width = sum(self.widths[place] for place in self.others)
        self.rest = nn.Sequential(linear(width, REST_FEATURES, gain), nn.ReLU()) if width else None
        self.join = linear(features * len(self.pictures) + REST_FEATURES * bool(width), features, gain)

    def forward(self, rows: paddle.Tensor) -> paddle.Tensor:
        fields, parts = rows.split(self.widths, axis=1), []  # four times quicker than slices
        for index, (place, shape) in enumerate(self.pictures):
            parts.append(self.cameras[index](to_channel_first(fields[place], shape)))
        if self.rest is not None:
            parts.append(self.rest(paddle.concat([fields[place] for place in self.others], axis=1)))
        return nn.functional.relu(self.join(paddle.concat(parts, axis=1)))
