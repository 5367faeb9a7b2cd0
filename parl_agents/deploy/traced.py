"""A network that is ready to export, with what its inputs and outputs mean."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle

from parl_agents.deploy.graph import Deployed
from parl_agents.envs.actions import Action
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Fields
from parl_agents.errors import InputError
from parl_agents.nn.tensors import tensor

METADATA_VERSION = 1
TRIAL_ROWS = 16


@dataclass(frozen=True)
class Port:
    name: str
    shape: tuple[int, ...]  # after the batch axis
    dtype: str
    meaning: str
    default: np.ndarray | None = None  # for one row, if the input may be left out

    def describe(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "shape": [None, *map(int, self.shape)],
            "dtype": self.dtype,
            "meaning": self.meaning,
        }


@dataclass(frozen=True)
class Traced:
    layer: paddle.nn.Layer  # it takes a list of the inputs
    inputs: list[Port]
    outputs: list[Port]
    trial: list[np.ndarray]
    about: dict[str, Any]

    def outputs_of(self, layer: paddle.nn.Layer) -> list[np.ndarray]:
        """For the trial batch, from `self.layer` or a saved copy, which takes the inputs one by one."""
        inputs = [tensor(values, port.dtype) for values, port in zip(self.trial, self.inputs, strict=True)]
        layer.eval()
        with paddle.no_grad():
            outputs = layer(inputs) if layer is self.layer else layer(*inputs)
        return [output.numpy() for output in (outputs if isinstance(outputs, list | tuple) else [outputs])]

    def describe(self, has_defaults: bool) -> dict[str, Any]:
        inputs = [
            port.describe() | {"optional": has_defaults and port.default is not None} for port in self.inputs
        ]
        outputs = [port.describe() for port in self.outputs]
        return {"format_version": METADATA_VERSION, "inputs": inputs, "outputs": outputs, **self.about}


def sampled(space: Any, rows: int) -> np.ndarray:
    space.seed(0)
    drawn = np.array([space.sample() for _ in range(rows)])
    return drawn.clip(-1e4, 1e4) if drawn.dtype.kind == "f" else drawn  # "no bound" is often 3e38


def policy_graph(policy: paddle.nn.Layer, encoder: Encoder, act: Callable[[Fields], Action]) -> Traced:
    """For a policy that learnt by playing. It must choose as `act` does."""
    fields = {name: sampled(space, TRIAL_ROWS) for name, space in encoder.spaces.fields.items()}
    trial = [fields["obs"] if encoder.spaces.is_one_array else encoder.join(fields, list(encoder.observed))]
    inputs, outputs = [Port("obs", encoder.input_shape, "float32", _obs_in_words(encoder))], _outputs(encoder)
    if encoder.masked:
        fields["mask"] = np.ones((TRIAL_ROWS, encoder.actions.options), bool)
        inputs.append(
            Port("mask", (encoder.actions.options,), "float32", "1 for each option that is allowed")
        )
        trial.append(fields["mask"])
    if encoder.memory:
        inputs.append(
            Port("memory", (encoder.memory,), "float32", "the last step's; zeros as an episode starts")
        )
        outputs.append(Port("memory", (encoder.memory,), "float32", "for the next step"))
        trial.append(np.zeros((TRIAL_ROWS, encoder.memory)))
    horizons = dict.fromkeys(("obs_horizon", "pred_horizon", "action_horizon"), 1)
    traced, chosen = Traced(Deployed(policy, encoder), inputs, outputs, trial, horizons), act(fields)
    try:
        agrees = _agrees(traced.outputs_of(traced.layer), chosen, encoder)
    except (AttributeError, TypeError, ValueError):  # it gave a tuple, say
        agrees = False
    if not agrees:
        raise InputError(
            "the Model's forward does not give what this agent's predict chooses from: the probability of "
            "each discrete action, or the continuous action. Give the agent a policy_network() that "
            "returns a layer which does"
        )
    return traced


def _obs_in_words(encoder: Encoder) -> str:
    if encoder.spaces.is_one_array:
        return "the observation as the environment gives it"
    parts = [f"{name} in columns {at.start} to {at.stop - 1}" for name, at in encoder.columns().items()]
    return f"{', '.join(parts)}; each flat, with choices one-hot and bytes divided by 255"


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
            np.allclose(*pair, rtol=1e-3, atol=1e-3 * encoder.actions.radius.max(initial=1)) for pair in pairs
        )
    output = outputs[0]
    space: Any = encoder.spaces.action
    if output.shape != (len(chosen), encoder.act_dim) or not np.allclose(output.sum(1), 1, atol=1e-3):
        return False
    return np.allclose(output[np.arange(len(chosen)), chosen - space.start], output.max(1), atol=1e-3)
