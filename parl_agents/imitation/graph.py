"""A policy that learnt from a dataset as one network: raw observations in, a chunk of actions out."""

from typing import Any

import numpy as np
import paddle
from paddle.jit import not_to_static

from parl_agents.deploy.traced import Port, Traced, input_dtype, sampled, trial_mask
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.imitation.agent import ImitationAgent, apply_mask
from parl_agents.imitation.observing import state_and_cameras
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.transforms.arrays import as_float, constant, flat
from parl_agents.transforms.fields import OneHot, transformed
from parl_agents.transforms.images import BYTES, shrink

TRIAL_ROWS = 3


def chunk_graph(trained: TrainedAgent, takes_noise: bool) -> Traced:
    agent = trained.agent
    encoder = trained.encoder
    assert isinstance(agent, ImitationAgent)
    config = agent.config
    rng = np.random.default_rng(0)
    inputs = []
    trial = []
    steps = (TRIAL_ROWS, config.obs_horizon)
    fields = {name: _trial(encoder, name, steps) for name in encoder.observed}
    for name, values in fields.items():
        span = encoder.observed[name]
        is_colour = name in encoder.cameras and encoder.pictures[name].output_shape[0] % 3 == 0
        scale = f", from {span[0]:g} to {span[1]:g}" if span and is_colour else ""
        inputs.append(Port(name, values.shape[1:], values.dtype.name, f"the last steps, oldest first{scale}"))
        trial.append(values)
    plan_arguments: dict[str, Any] = {}
    if encoder.masked:
        inputs.append(
            Port("mask", (encoder.act_dim,), "float32", "1 for each action that the chunk may hold")
        )
        plan_arguments["mask"] = trial_mask(encoder.actions, TRIAL_ROWS)
        trial.append(plan_arguments["mask"])
    if encoder.tasks:
        inputs.append(Port("task", (), "int64", "the task's place in `tasks`"))
        trial.append(rng.integers(len(encoder.tasks), size=TRIAL_ROWS))
        plan_arguments["task"] = [encoder.tasks[place] for place in trial[-1]]
    if takes_noise and agent.noise_shape:
        default = agent.default_noise().astype(np.float32)
        inputs.append(
            Port("noise", agent.noise_shape, "float32", "standard normal, new for each chunk", default)
        )
        plan_arguments["noise"] = rng.standard_normal((TRIAL_ROWS, *agent.noise_shape), np.float32)
        trial.append(plan_arguments["noise"])
    graph = Chunks(agent, [port.name for port in inputs])
    space = encoder.spaces.action
    dtype = "int64" if encoder.discrete else "float32"
    output = Port(
        "action", (config.action_horizon, *(space.shape or ())), dtype, "the actions to take, in order"
    )
    about = {name: getattr(config, name) for name in ("obs_horizon", "pred_horizon", "action_horizon")}
    about |= {"tasks": encoder.tasks} if encoder.tasks else {}
    about |= {"fps": encoder.profile.get("fps"), "names": encoder.profile.get("port_names", {})}
    about["rotations"] = [
        {"kind": rotation.kind, "columns": list(rotation.columns), "flip": rotation.flip}
        for rotation in agent.frame.action_rotations
    ]
    traced = Traced(graph, inputs, [output], trial, about)
    action_scale = 0 if encoder.discrete else agent.normalizer.affines["action"].scale.max()
    if not np.allclose(
        traced.outputs_of(graph)[0],
        trained.plan(fields, **plan_arguments),
        rtol=1e-3,
        atol=1e-3 * action_scale,
    ):
        raise InputError(
            "this agent plans in a way of its own, which its `window` does not show, so it has no export"
        )
    return traced


def _trial(encoder: Encoder, name: str, steps: tuple[int, int]) -> np.ndarray:
    space, span = encoder.spaces.fields[name], encoder.observed[name]
    if name in encoder.cameras and span:
        values = np.random.default_rng(0).uniform(*span, (*steps, *space.shape))
        return values.astype(np.uint8 if space.dtype == np.uint8 and tuple(span) == BYTES else np.float32)
    return sampled(space, steps[0] * steps[1]).reshape(*steps, *space.shape).astype(input_dtype(space))


class Chunks(paddle.nn.Layer):
    """The encoder's transforms and the agent's own, around its `window`."""

    def __init__(self, agent: ImitationAgent, names: list[str]) -> None:
        super().__init__()
        self.networks = paddle.nn.LayerList(agent.networks())  # so that their weights are saved
        self.agent, self.names = agent, names

    def forward(self, inputs: list[paddle.Tensor]) -> paddle.Tensor:
        history, obs, noise = self.before(inputs)
        return self.after(self.agent.window(obs, noise), history, inputs)

    @not_to_static
    def before(self, inputs: list[paddle.Tensor]) -> Any:
        agent, encoder, given = self.agent, self.agent.encoder, dict(zip(self.names, inputs, strict=True))
        config, rows = agent.config, {}
        for name in encoder.observed:
            values = (
                as_float(given[name])[:, -config.seen_steps :] if name in encoder.cameras else given[name]
            )
            rows[name] = values.reshape([-1, *encoder.spaces.fields[name].shape])
        if count := len(encoder.tasks):
            marks = OneHot("task", np.zeros(1), np.array([count])).apply(given["task"])
            rows["task"] = paddle.stack([marks] * config.obs_horizon, axis=1).reshape([-1, count])
        # Scale the pixels after shrinking, when there are fewer of them.
        of_pixels = [each for each in encoder.to_numbers if each.name in encoder.cameras]
        rows = transformed(rows, [each for each in encoder.to_numbers if each not in of_pixels])
        rows = state_and_cameras(encoder, rows)
        rows = transformed(
            rows | {name: shrink(rows[name], config.resolution) for name in encoder.cameras}, of_pixels
        )
        history = {
            name: values.reshape(
                [-1, config.obs_horizon if name == "state" else config.seen_steps, *values.shape[1:]]
            )
            for name, values in rows.items()
        }
        obs, noise = agent.inputs(history), None
        if agent.noise_shape:
            noise = given["noise"] if "noise" in given else constant(agent.default_noise(), obs[0])
            each_row = paddle.zeros_like(flat(obs[0])[:, :1]).unsqueeze(2)
            noise = agent.noise_scale(greedy=True) * (each_row + noise)
        return history, obs, noise

    @not_to_static
    def after(self, window: paddle.Tensor, history: Any, inputs: list[paddle.Tensor]) -> paddle.Tensor:
        agent, actions = self.agent, self.agent.encoder.actions
        chunk = agent.chunk(window, history.get("state"))
        if agent.encoder.masked:
            chunk = apply_mask(chunk, inputs[self.names.index("mask")].unsqueeze(1))
        if agent.discrete:
            return actions.decode(chunk.argmax(2))
        decoded: Any = actions.decode(chunk.reshape([-1, agent.encoder.act_dim]))
        return decoded.reshape([-1, agent.config.action_horizon, *decoded.shape[1:]])
