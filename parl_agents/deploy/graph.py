"""The Encoder's work and the policy as one network: observations in, probabilities or actions out."""

from typing import Any

import numpy as np
import paddle

from parl_agents.envs.actions import Actions, first_option
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.wrappers.normalization import OBS_CLIP, is_warm
from parl_agents.nn.sight import to_channel_first


class Greedy(paddle.nn.Layer):
    """From a network of action values to 1 for the best action and 0 for the rest."""

    def __init__(self, values: paddle.nn.Layer) -> None:
        super().__init__()
        self.values = values

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        values = self.values(obs)
        return paddle.nn.functional.one_hot(values.argmax(1), values.shape[1])


class Deployed(paddle.nn.Layer):
    """Takes the observation, then any mask and memory. Gives the action's parts, then any memory."""

    def __init__(self, policy: paddle.nn.Layer, encoder: Encoder) -> None:
        super().__init__()
        self.policy, self.encode, self.decode = policy, _Encode(encoder), _Decode(encoder.actions)
        self.shape, self.has_memory = encoder.shape, bool(encoder.memory)

    def forward(self, inputs: list[paddle.Tensor]) -> Any:
        obs, more = inputs[0], inputs[1:]
        rows = paddle.concat([self.encode(obs), *more], axis=1) if len(more) else self.encode(obs)
        rows = rows.reshape([-1, *self.shape])
        outputs = self.decode(self.policy(rows))
        if self.has_memory:
            outputs.append(self.policy.remember(rows))
        return outputs if len(outputs) > 1 else outputs[0]


class Constants(paddle.nn.Layer):
    def hold(self, **constants: Any) -> None:
        self.held = set(constants)
        for name, value in constants.items():
            self.register_buffer(name, paddle.to_tensor(np.array(value, np.float32)))


class _Encode(Constants):
    """From [batch, *input_shape] to [batch, width]."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.width = encoder.width
        self.picture = encoder.input_shape if len(encoder.model_shape) > 1 else None
        constants: dict[str, Any] = {}
        if span := encoder.observed.get("obs"):
            constants["full_scale"] = [span[1]]
        stats = encoder.statistics.get("obs")
        self.clips = bool(stats and is_warm(stats))
        if self.clips or encoder.rescaling:
            moments = (
                [encoder.in_network_order(x[None]).ravel() for x in (stats.mean, stats.std)] if stats else ()
            )
            mean, std = moments or encoder.affine()
            # In float32 the mean alone would be too coarse for a small spread far from zero.
            constants |= {"mean": mean, "mean_remainder": mean - mean.astype("float32"), "std": std}
        self.hold(**constants)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        if "full_scale" in self.held:
            obs = obs / self.full_scale
        if self.picture:
            obs = to_channel_first(obs, self.picture)
        obs = obs.reshape([-1, self.width])
        if "mean" in self.held:
            obs = (obs - self.mean - self.mean_remainder) / self.std
        return paddle.clip(obs, -OBS_CLIP, OBS_CLIP) if self.clips else obs


class _Decode(Constants):
    """What `Actions.decode` does to the greedy action. The probabilities of a plain Discrete pass through."""

    def __init__(self, actions: Actions) -> None:
        super().__init__()
        self.discrete, self.options, self.choices = actions.discrete, actions.options, actions.spans
        self.rounds = bool(actions.whole.any())
        self.parts = [
            (actions.columns[n].start, actions.columns[n].stop, p.shape) for n, p in actions.parts.items()
        ]
        constants: dict[str, Any] = {}
        if actions.choosing and not actions.discrete:
            firsts = [np.broadcast_to(first_option(p), p.shape).ravel() for p in actions.choosing.values()]
            constants["first"] = np.concatenate(firsts)
        if actions.boxes:
            largest = np.finfo(np.float32).max
            constants |= {"low": actions.low.clip(-largest), "high": actions.high.clip(max=largest)}
            constants |= {"centre": actions.centre, "radius": actions.radius, "whole": actions.whole}
        self.hold(**constants)

    def forward(self, output: paddle.Tensor) -> list[paddle.Tensor]:
        if self.discrete:
            return [output]
        columns = []
        if "first" in self.held:
            best = [output[:, start:stop].argmax(1, keepdim=True) for start, stop in self.choices]
            columns.append(paddle.concat(best, axis=1).astype("float32") + self.first)
        if "low" in self.held:
            values = output.reshape([-1, self.options + self.low.shape[0]])[:, self.options :]
            values = paddle.minimum(paddle.maximum(values * self.radius + self.centre, self.low), self.high)
            if self.rounds:
                values = self.whole * paddle.floor(values + 0.5) + (1 - self.whole) * values
            columns.append(values)
        row = paddle.concat(columns, axis=1)
        return [row[:, start:stop].reshape([-1, *shape]) for start, stop, shape in self.parts]
