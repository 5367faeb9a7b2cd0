"""From a checkpoint to an agent."""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from parl_agents.algorithms import config_class, recipe
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Spaces
from parl_agents.errors import InputError
from parl_agents.files import StrPath
from parl_agents.runtime import checkpoint
from parl_agents.runtime.agent import class_name
from parl_agents.runtime.checkpoint import State
from parl_agents.runtime.device import select_device
from parl_agents.runtime.exporting import export_agent
from parl_agents.runtime.folder import policy_file
from parl_agents.runtime.trained import TrainedAgent


def load_agent(path: StrPath, *, model: Any = None, device: str | None = None) -> TrainedAgent:
    """The best policy of a run folder, or the one in a checkpoint file, ours or stock PARL's.

    A run trained with its own `model` needs that class again. By default Paddle's device is left as it is.
    """
    if device is not None:
        select_device(device)
    file = policy_file(path)
    state = checkpoint.read(file, skip=["parts"])
    with checkpoint.reading(file):
        if "algo" not in state:
            state = _describe_bare_weights(file, state, model)
        if state.get("progress", {}).get("steps") == 0:
            raise InputError(f"{file} was saved before any training; continue its run with --resume")
        check_model(state["model"], model)
        config = config_class(state["algo"])(**state["config"])
        encoder = recipe(state["algo"]).Encoder.from_state_dict(state["encoder"])
        header = {"algo": state["algo"], "config": asdict(config), "model": state["model"]}
    agent = recipe(state["algo"]).build_agent(config, encoder, model)
    with checkpoint.reading(file):
        agent.load_state_dict(state["agent"])
    trained = TrainedAgent(agent, encoder, header)
    trained.eval()
    return trained


def export(
    path: StrPath, format: str, output: StrPath, *, model: Any = None, overwrite: bool = False
) -> list[Path]:
    """Write a policy as a "paddle" inference model, "onnx" or "pdparams" weights. Returns the files."""
    return export_agent(
        load_agent(path, model=model, device="cpu"), format, Path(output).expanduser(), overwrite
    )


def check_model(stored: str | None, model: Any) -> None:
    if stored and not model:
        raise InputError(
            f"this checkpoint was trained with a custom model, {stored}; in Python, pass model={stored}"
        )
    if model and not stored:
        raise InputError("this checkpoint was trained with the built-in model; leave out model=")


def _describe_bare_weights(file: Path, state: State, model: Any) -> State:
    """A file from `agent.save` names no algorithm: read it as a softmax policy, sized by its matrices."""
    weights = state["agent"]["model"]
    matrices = [value for value in weights.values() if value.ndim == 2]
    if not model:
        layers = [f"fc{n}" for n in range(1, len(matrices) + 1)]
        expected = {f"{layer}.{part}" for layer in layers for part in ("weight", "bias")}
        if not matrices or set(weights) != expected or state.get("model", "PolicyModel") != "PolicyModel":
            raise InputError(
                f"{file} holds the weights {', '.join(weights)}, which are not those of the built-in policy "
                "(fc1, fc2, ... with tanh between). In Python, pass its class as model=, or use agent.restore"
            )
        matrices = [weights[f"{layer}.weight"] for layer in layers]
        if "model" not in state:
            message = f"{file} does not record its activations; it is read as tanh layers and a softmax"
            warnings.warn(message, stacklevel=3)
    spaces = Spaces(Box(-np.inf, np.inf, matrices[0].shape[:1]), Discrete(matrices[-1].shape[1]))
    return {
        "algo": "pg",
        "config": {"env": None, "hidden": [matrix.shape[1] for matrix in matrices[:-1]]},
        "model": model and class_name(model),
        "encoder": Encoder(spaces).state_dict(),
        "agent": state["agent"],
    }
