"""An online algorithm's policy as one network: raw observations in, probabilities or actions out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle.jit import not_to_static

from parl_agents.deploy.traced import Port, Traced, input_dtype, sampled, trial_mask
from parl_agents.envs.actions import Action
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.masks import as_rows, flat_order
from parl_agents.errors import InputError
from parl_agents.transforms.arrays import as_float, joined
from parl_agents.types import Fields

TRIAL_ROWS = 16


def policy_graph(policy: paddle.nn.Layer, encoder: Encoder, act: Callable[[Fields], Action]) -> Traced:
    """Wrap `policy` for export, and check on a trial batch that it chooses the same actions as `act`."""
    spaces = encoder.spaces.fields
    actions = encoder.actions
    fields = {name: sampled(spaces[name], TRIAL_ROWS) for name in encoder.observed}
    inputs = [
        Port(name, spaces[name].shape, input_dtype(spaces[name]), "as the environment gives it")
        for name in fields
    ]
    outputs = _outputs(encoder)
    trial = list(fields.values())
    if encoder.is_shared:
        inputs.append(Port("agent", (), "int64", f"the index of who acts, among {', '.join(encoder.agents)}"))
        fields["agent"] = np.arange(TRIAL_ROWS) % len(encoder.agents)
        trial.append(fields["agent"])
    if encoder.masked:
        columns = flat_order(actions)
        given = trial_mask(actions, TRIAL_ROWS)
        fields["mask"] = as_rows(given, actions, at_end=np.zeros(TRIAL_ROWS, bool))
        parts = ", ".join(f"{name} in columns {at.start} to {at.stop - 1}" for name, at in columns.items())
        inputs.append(
            Port("mask", (actions.options,), "float32", f"1 for each option that is allowed: {parts}")
        )
        trial.append(given)
    if encoder.memory:
        inputs.append(
            Port("memory", (encoder.memory,), "float32", "the last step's; zeros as an episode starts")
        )
        outputs.append(Port("next_memory", (encoder.memory,), "float32", "the next step's `memory`"))
        trial.append(np.zeros((TRIAL_ROWS, encoder.memory)))
    horizons = dict.fromkeys(("obs_horizon", "pred_horizon", "action_horizon"), 1)
    layer = Deployed(policy, encoder, [port.name for port in inputs])
    traced = Traced(layer, inputs, outputs, trial, horizons)
    chosen = act(fields)
    try:
        agrees = _agrees(traced.outputs_of(traced.layer), chosen, encoder)
    except (AttributeError, TypeError, ValueError):  # for example, forward returned a tuple
        agrees = False
    if not agrees:
        raise InputError(
            "the Model's forward does not give what this agent's predict chooses from: the probability of "
            "each discrete action, or the continuous action. Give the agent a policy_network() that "
            "returns a layer which does"
        )
    return traced


class Deployed(paddle.nn.Layer):
    """The encoder's transforms, then the network, then the decoding of its greedy action."""

    def __init__(self, policy: paddle.nn.Layer, encoder: Encoder, names: list[str]) -> None:
        super().__init__()
        self.policy, self.encoder, self.names = policy, encoder, names

    def forward(self, inputs: list[paddle.Tensor]) -> Any:
        rows = self.encode(inputs)
        outputs = self.decode(self.policy(rows))
        if self.encoder.memory:
            outputs.append(self.policy.next_memory(rows))
        return outputs if len(outputs) > 1 else outputs[0]

    @not_to_static
    def encode(self, inputs: list[paddle.Tensor]) -> paddle.Tensor:
        fields, actions = dict(zip(self.names, inputs, strict=True)), self.encoder.actions
        if "mask" in fields:
            columns = flat_order(actions)
            fields["mask"] = joined([fields["mask"][:, columns[name]] for name in actions.choosing])
        return self.encoder.encode(fields)

    @not_to_static
    def decode(self, output: paddle.Tensor) -> list[Any]:
        """The probabilities of a plain Discrete pass through."""
        actions = self.encoder.actions
        if actions.discrete:
            return [output]
        output = output.reshape([-1, actions.outputs])
        parts = [as_float(output[:, start:stop].argmax(1, keepdim=True)) for start, stop in actions.spans]
        parts += [output[:, actions.options :]] if actions.boxes else []
        return list(actions.named(actions.decode(joined(parts))).values())


def _outputs(encoder: Encoder) -> list[Port]:
    if encoder.discrete:
        space: Any = encoder.spaces.action
        meaning = f"of each action, from action {space.start} on; the greedy one has the largest"
        return [Port("probabilities", (encoder.act_dim,), "float32", meaning)]
    parts = encoder.actions.parts.items()
    return [Port(name, part.shape, "float32", "as the environment takes it") for name, part in parts]


def _agrees(outputs: list[np.ndarray], chosen: Any, encoder: Encoder) -> bool:
    if not encoder.discrete:
        pairs = zip(outputs, encoder.actions.named(chosen).values(), strict=False)
        return all(
            np.allclose(*pair, rtol=1e-3, atol=1e-3 * encoder.actions.scaling.scale.max(initial=1))
            for pair in pairs
        )
    output = outputs[0]
    space: Any = encoder.spaces.action
    if output.shape != (len(chosen), encoder.act_dim) or not np.allclose(output.sum(1), 1, atol=1e-3):
        return False
    return np.allclose(output[np.arange(len(chosen)), chosen - space.start], output.max(1), atol=1e-3)
