"""A network that is ready to export, with what its inputs and outputs mean."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
from gymnasium.spaces import Discrete, MultiDiscrete

from parl_agents.envs.actions import Actions, option_counts
from parl_agents.envs.masks import flat_order
from parl_agents.nn.tensors import tensor

METADATA_VERSION = 2


@dataclass(frozen=True)
class Port:
    """An input or an output of an exported graph."""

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
        """The outputs for the trial batch. `layer` is `self.layer`, or a saved copy of it."""
        inputs = [tensor(values, port.dtype) for values, port in zip(self.trial, self.inputs, strict=True)]
        layer.eval()
        with paddle.no_grad():
            outputs = layer(inputs) if layer is self.layer else layer(*inputs)  # a copy takes no list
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


def trial_mask(actions: Actions, rows: int) -> np.ndarray:
    """A flat mask, as `predict` takes it. It forbids about half of the options, but never a first one."""
    mask = np.random.default_rng(0).random((rows, actions.options)) < 0.5
    for name, columns in flat_order(actions).items():
        mask[:, columns.start + np.cumsum([0, *option_counts(actions.choosing[name])[:-1]])] = True
    return mask


def input_dtype(space: Any) -> str:
    return "int64" if isinstance(space, Discrete | MultiDiscrete) else "float32"
