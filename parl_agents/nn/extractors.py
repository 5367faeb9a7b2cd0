"""Feature extractors for the online algorithms: the first layers, when observations include images."""

from collections.abc import Sequence
from typing import Any

import paddle
from paddle import nn

from parl_agents.nn.layers import image_encoder, linear
from parl_agents.transforms.images import ChannelsFirst

REST_FEATURES = 64


def feature_extractor(encoder: Any, features: int, gain: float | None = None) -> nn.Layer | None:
    """A layer from an Encoder's [N, *model_shape] to [N, features], or None if there is no image."""
    if not encoder.cameras:
        return None
    if len(encoder.model_shape) > 1:
        return image_encoder(encoder.model_shape, features, gain, encoder.pads)
    widths = {name: columns.stop - columns.start for name, columns in encoder.flatten.columns.items()}
    return CombinedExtractor(widths, list(encoder.pictures.values()), features, gain, encoder.pads)


class CombinedExtractor(nn.Layer):
    """For a Dict or Tuple: convolutions for each image, one layer for the rest, and one that joins them."""

    def __init__(
        self,
        widths: dict[str, int],
        pictures: Sequence[ChannelsFirst],
        features: int,
        gain: float | None,
        pad: bool,
    ) -> None:
        super().__init__()
        self.widths = list(widths.values())
        places = {name: place for place, name in enumerate(widths)}
        self.pictures = [(places.pop(picture.name), picture) for picture in pictures]
        self.others = list(places.values())
        self.cameras = nn.LayerList(
            [image_encoder(each.output_shape, features, gain, pad) for each in pictures]
        )
        width = sum(self.widths[place] for place in self.others)
        self.rest = nn.Sequential(linear(width, REST_FEATURES, gain), nn.ReLU()) if width else None
        rest_features = REST_FEATURES if width else 0
        self.join = linear(features * len(pictures) + rest_features, features, gain)

    def forward(self, rows: paddle.Tensor) -> paddle.Tensor:
        fields, parts = rows.split(self.widths, axis=1), []  # four times quicker than slices
        for index, (place, picture) in enumerate(self.pictures):
            parts.append(self.cameras[index](picture.apply(fields[place])))
        if self.rest is not None:
            parts.append(self.rest(paddle.concat([fields[place] for place in self.others], axis=1)))
        return nn.functional.relu(self.join(paddle.concat(parts, axis=1)))
