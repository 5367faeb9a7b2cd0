"""Starts PPO from a policy that behaviour cloning trained.

The cloned layers become the actor, and the dataset's statistics normalise observations and actions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from parl_agents.algorithms.ppo.config import Config
from parl_agents.data.normalizer import MIN_RANGE
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.transforms.fields import Affine
from parl_agents.transforms.normalization import AutoScale
from parl_agents.transforms.rotations import Rotations
from parl_agents.types import State

INITIAL_LOG_STD = -1.5  # in standard deviations of the demonstrated actions; more noise would undo the policy


def start_from(
    start: State, stored: Encoder, encoder: Encoder, config: Config, build: Callable[[Encoder], Any]
) -> Any:
    """Build an agent whose greedy action is the first action of the cloned policy's chunk."""
    _check_fits(start, stored, encoder, config)
    arrays = start["agent"]["model"]
    limits = start["agent"]["normalizer"]
    names = [key.removesuffix(".weight") for key in arrays if key.endswith(".weight")]
    layers = [[arrays[f"{name}.{part}"] for part in ("weight", "bias")] for name in names]
    layers[-1] = [values[..., : encoder.act_dim] for values in layers[-1]]

    # The cloned policy may use only some fields, in another order. The other inputs get zero weights.
    columns = np.concatenate(
        [np.arange(encoder.width)[encoder.flatten.columns[name]] for name in stored.observed]
    )
    shift, divisor = np.zeros(encoder.width), np.ones(encoder.width)
    shift[columns], divisor[columns], varies = _scaling(limits, "features")
    first = np.zeros((encoder.width, layers[0][0].shape[1]), np.float32)
    first[columns] = layers[0][0] * varies[:, None]
    layers[0][0] = first
    encoder.normalizer = AutoScale.starting_as(Affine("obs", shift, divisor))
    if not encoder.discrete:
        centre, radius, varies = _scaling(limits, "action")
        encoder.actions.scaling = Affine("action", centre, radius)
        layers[-1] = [values * varies for values in layers[-1]]

    agent = build(encoder)
    model = agent.alg.model.model if encoder.masked else agent.alg.model
    for weight, values in zip(model.actor.parameters(), [v for pair in layers for v in pair], strict=True):
        weight.set_value(np.ascontiguousarray(values, np.float32))
    if not encoder.discrete:
        model.log_std.set_value(np.full(encoder.act_dim, INITIAL_LOG_STD, np.float32))
    return agent


def _scaling(limits: State, name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre and half-range of each column, and whether it varied. Cloning ignores constant columns."""
    low, high = limits["low"][name], limits["high"][name]
    varies = high - low >= MIN_RANGE
    return (low + high) / 2, np.where(varies, (high - low) / 2, 1), varies


def _check_fits(start: State, stored: Encoder, encoder: Encoder, config: Config) -> None:
    cloned = start["config"]
    faults = {
        "has a --model of its own": start["model"],
        "sees pictures": encoder.cameras,
        "sees several steps; clone with --obs-horizon 1, and --wrap FrameStack": cloned["obs_horizon"] > 1,
        "works in a task's own --frame": cloned["frame"] not in ("world", "raw"),
        "learns some columns as rotations; clone with --frame raw": any(
            rotation.width > rotation.size
            for kind in ("state_rotations", "action_rotations")
            for rotation in Rotations.from_state(stored.profile.get(kind, ()))
        ),
        "is told its task; clone one task": stored.tasks,
        "has --relative-to or --angles": cloned.get("relative_to") or cloned.get("angles"),
        "has no memory; leave out --recurrent": config.recurrent,
        f"has --hidden {cloned['hidden']}; leave out that setting": list(config.hidden) != cloned["hidden"],
        "has --activation relu; leave out that setting": config.activation != "relu",
    }
    for fault, is_found in faults.items():
        if is_found:
            raise InputError(f"--init does not fit ppo's actor: the cloned policy {fault}")
