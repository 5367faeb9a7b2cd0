"""A policy that learnt from a dataset as one network: raw observations in, a chunk of actions out."""

from typing import Any

import numpy as np
import paddle
from gymnasium.spaces import Discrete, MultiDiscrete

from parl_agents.data.fields import choice_counts
from parl_agents.data.images import BYTES, averaging, image_shape, shrunk_shape
from parl_agents.deploy.graph import Constants
from parl_agents.deploy.traced import Port, Traced, sampled
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.imitation.agent import ImitationAgent
from parl_agents.nn.sight import to_channel_first
from parl_agents.runtime.trained import TrainedAgent

TRIAL_ROWS = 3


def chunk_graph(trained: TrainedAgent, takes_noise: bool) -> Traced:
    agent, encoder = trained.agent, trained.encoder
    assert isinstance(agent, ImitationAgent)
    config, rng, inputs, trial = agent.config, np.random.default_rng(0), [], []
    steps = (TRIAL_ROWS, config.obs_horizon)
    fields = {name: _trial(encoder, name, steps) for name in encoder.observed}
    for name, values in fields.items():
        span = encoder.observed[name]
        is_colour = name in encoder.cameras and image_shape(values.shape[2:])[0] % 3 == 0
        scale = f", from {span[0]:g} to {span[1]:g}" if span and is_colour else ""
        inputs.append(Port(name, values.shape[1:], values.dtype.name, f"the last steps, oldest first{scale}"))
        trial.append(values)
    task = noise = None
    if encoder.tasks:
        inputs.append(Port("task", (), "int64", "the task's place in `tasks`"))
        trial.append(rng.integers(len(encoder.tasks), size=TRIAL_ROWS))
        task = [encoder.tasks[place] for place in trial[-1]]
    if takes_noise and agent.noise_shape:
        default = agent.default_noise().astype(np.float32)
        inputs.append(
            Port("noise", agent.noise_shape, "float32", "standard normal, new for each chunk", default)
        )
        trial.append(noise := rng.standard_normal((TRIAL_ROWS, *agent.noise_shape), np.float32))

    graph, space = Chunks(agent, [port.name for port in inputs]), encoder.spaces.action
    dtype = "int64" if encoder.discrete else "float32"
    output = Port(
        "action", (config.action_horizon, *(space.shape or ())), dtype, "the actions to take, in order"
    )
    horizons = {name: getattr(config, name) for name in ("obs_horizon", "pred_horizon", "action_horizon")}
    traced = Traced(graph, inputs, [output], trial, horizons | ({"tasks": encoder.tasks} if task else {}))
    planned = trained.plan(fields, task=task, noise=noise)
    if not np.allclose(traced.outputs_of(graph)[0], planned, rtol=1e-3, atol=1e-3 * graph.reach):
        raise InputError(
            "this agent plans in a way of its own, which its `window` does not show, so it has no export"
        )
    return traced


def _trial(encoder: Encoder, name: str, steps: tuple[int, int]) -> np.ndarray:
    space, span = encoder.spaces.fields[name], encoder.observed[name]
    if name in encoder.cameras and span:
        values = np.random.default_rng(0).uniform(*span, (*steps, *space.shape))
        return values.astype(np.uint8 if space.dtype == np.uint8 and tuple(span) == BYTES else np.float32)
    values = sampled(space, steps[0] * steps[1]).reshape(*steps, *space.shape)
    return values.astype(np.int64 if isinstance(space, Discrete | MultiDiscrete) else np.float32)


class Chunks(Constants):
    """What the encoder and the agent do in NumPy, around the agent's `window`."""

    def __init__(self, agent: ImitationAgent, names: list[str]) -> None:
        super().__init__()
        encoder, config = agent.encoder, agent.config
        self.networks = paddle.nn.LayerList(agent.networks())  # so that their weights are saved
        self.names, self.window, self.frame = names, agent.window, agent.frame
        self.places = [names.index(name) for name in encoder.observed if name not in encoder.cameras]
        self.vectors = paddle.nn.LayerList([_Vector(encoder, names[place]) for place in self.places])
        self.camera_places = [names.index(name) for name in encoder.cameras]
        self.cameras = paddle.nn.LayerList(
            [_Frames(encoder, name, config.seen_steps, config.resolution) for name in encoder.cameras]
        )
        self.steps, self.taken = config.obs_horizon, config.action_horizon
        self.tasks, self.discrete = len(encoder.tasks), encoder.discrete
        space: Any = encoder.spaces.action
        self.first, self.shape = int(space.start) if encoder.discrete else 0, list(space.shape)
        self.rounds, self.noise_scale = bool(encoder.actions.whole.any()), agent.noise_scale(greedy=True)
        constants: dict[str, Any] = {"noise": agent.default_noise()} if agent.noise_shape else {}
        centre, _, scale = agent.normalizer.terms("features")
        if centre.size:  # in float32 the centre alone would be too coarse for a small spread far from zero
            constants |= {"centre": centre, "remainder": centre - centre.astype("float32"), "scale": scale}
        self.reach = 0.0
        if not encoder.discrete:
            middle, radius, _ = agent.normalizer.terms("action")
            largest, self.reach = np.finfo(np.float32).max, float(radius.max())
            bounds = {
                "low": encoder.actions.low.clip(-largest),
                "high": encoder.actions.high.clip(max=largest),
            }
            constants |= {"middle": middle, "radius": radius} | bounds
        self.hold(**constants)

    def forward(self, inputs: list[paddle.Tensor]) -> paddle.Tensor:
        parts, obs, state, noise = [], [], None, None
        for number in range(len(self.places)):
            parts.append(self.vectors[number](inputs[self.places[number]]))
        if self.tasks:
            marks = paddle.nn.functional.one_hot(inputs[self.names.index("task")], self.tasks)
            parts.append(paddle.stack([marks] * self.steps, axis=1))
        if len(parts):
            state = paddle.concat(parts, axis=2)
            obs.append((self.frame.features(state) - self.centre - self.remainder) * self.scale)
        for number in range(len(self.camera_places)):
            obs.append(self.cameras[number](inputs[self.camera_places[number]]))
        if "noise" in self.held:
            each_row = paddle.zeros_like(obs[0].flatten(1)[:, :1]).unsqueeze(2)
            noise = self.noise_scale * (each_row + (inputs[-1] if "noise" in self.names else self.noise))
        plan = self.window(obs, noise)
        if self.discrete:
            plan = plan.argmax(2) + self.first
        else:
            plan = self.frame.to_world(state, plan * self.radius + self.middle)
            plan = paddle.minimum(paddle.maximum(plan, self.low), self.high)
            plan = paddle.floor(plan + 0.5) if self.rounds else plan
        return plan[:, self.steps - 1 : self.steps - 1 + self.taken].reshape([-1, self.taken, *self.shape])


class _Vector(Constants):
    """From [batch, steps, ...] to [batch, steps, columns]."""

    def __init__(self, encoder: Encoder, name: str) -> None:
        super().__init__()
        space = encoder.spaces.fields[name]
        self.width, (self.black, self.white) = int(np.prod(space.shape)), encoder.observed[name] or (0.0, 1.0)
        self.hold()
        if isinstance(space, Discrete | MultiDiscrete):  # one-hot, as a comparison with each option
            counts = choice_counts(space)
            options = [
                first + np.arange(count) for first, count in zip(np.ravel(space.start), counts, strict=True)
            ]
            self.hold(options=np.concatenate(options), spread=np.eye(self.width).repeat(counts, axis=1))

    def forward(self, values: paddle.Tensor) -> paddle.Tensor:
        values = values.astype("float32").reshape([-1, values.shape[1], self.width])
        if "options" in self.held:
            return paddle.nn.functional.relu(1 - (values @ self.spread - self.options).abs())
        return (values - self.black) / (self.white - self.black)


class _Frames(Constants):
    """From [batch, steps, ...] to the last steps, shrunk and stacked as channels."""

    def __init__(self, encoder: Encoder, name: str, steps: int, resolution: int | None) -> None:
        super().__init__()
        self.shape, self.steps = encoder.spaces.fields[name].shape, steps
        self.black, self.white = encoder.observed[name] or (0.0, 1.0)
        before = image_shape(self.shape)
        self.after = shrunk_shape(before, resolution)
        self.hold()
        if self.after != before:
            self.hold(rows=averaging(before[1], self.after[1]).T, columns=averaging(before[2], self.after[2]))

    def forward(self, frames: paddle.Tensor) -> paddle.Tensor:
        frames = to_channel_first(frames.astype("float32")[:, -self.steps :], self.shape)
        if "rows" in self.held:
            frames = self.rows @ (frames @ self.columns)
        frames = (frames - self.black) / (self.white - self.black)
        return frames.reshape([-1, self.steps * self.after[0], self.after[1], self.after[2]])
