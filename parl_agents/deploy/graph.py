"""The Encoder's work and the policy as one network: observations in, probabilities or actions out."""

from typing import Any

import paddle

from parl_agents.data.images import channels_last
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.wrappers.normalization import OBS_CLIP, is_warm


class Greedy(paddle.nn.Layer):
    """From a network of action values to 1 for the best action and 0 for the rest."""

    def __init__(self, values: paddle.nn.Layer) -> None:
        super().__init__()
        self.values = values

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        values = self.values(obs)
        return paddle.nn.functional.one_hot(values.argmax(1), values.shape[1])


class Deployed(paddle.nn.Layer):
    def __init__(self, policy: paddle.nn.Layer, encoder: Encoder) -> None:
        super().__init__()
        self.policy, self.shape, self.discrete = policy, encoder.shape, encoder.discrete
        rank = len(encoder.input_shape)
        moves_channels = len(encoder.shape) > 1 and channels_last(encoder.input_shape)
        self.axes = [*range(rank - 2), rank, rank - 2, rank - 1] if moves_channels else None
        constants: dict[str, Any] = {}
        if span := encoder.observed.get("obs"):
            constants["full_scale"] = [span[1]]
        if (stats := encoder.statistics.get("obs")) and is_warm(stats):
            # In float32 the mean alone would be too coarse for a small spread far from zero.
            mean = stats.mean.astype("float32")
            constants |= {"mean": mean, "mean_remainder": stats.mean - mean, "std": stats.std}
        if not encoder.discrete:
            space: Any = encoder.spaces.action
            constants |= {"low": space.low, "high": space.high}
        self.constants = set(constants)
        for name, value in constants.items():
            self.register_buffer(name, paddle.to_tensor(value, "float32"))

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        if "full_scale" in self.constants:
            obs = obs / self.full_scale
        if "mean" in self.constants:
            obs = paddle.clip((obs - self.mean - self.mean_remainder) / self.std, -OBS_CLIP, OBS_CLIP)
        if self.axes:
            obs = obs.transpose(self.axes)
        output = self.policy(obs.reshape([-1, *self.shape]))
        if self.discrete:
            return output
        return paddle.minimum(paddle.maximum(output.reshape([-1, *self.low.shape]), self.low), self.high)
