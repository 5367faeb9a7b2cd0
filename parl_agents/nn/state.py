"""Saving an agent's state for a checkpoint, and restoring it."""

import warnings
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import paddle

from parl_agents.errors import InputError
from parl_agents.nn import private
from parl_agents.nn.agent_state import AgentState, place
from parl_agents.nn.values import fingerprint, from_stored, to_stored
from parl_agents.types import State

OTHER = "other state"  # with a space, so that it is no attribute's name
Tensors = dict[str, paddle.Tensor]


class StateMismatch(InputError, UserWarning):
    """A checkpoint and an agent hold different things. Loading warns of it, and resuming raises it."""


class Baseline:
    """A record of an agent as it was built. Values that are unchanged since then are not saved."""

    def __init__(self, held: AgentState) -> None:
        self._marks = {path: fingerprint(value.now) for path, value in held.values.items()}
        self._paths = {*held.networks, *held.weights, *held.optimizers, *held.parts}
        self._holders, self._constants = set(held.holders), held.constants

    def changed(self, held: AgentState) -> State:
        return {
            path: to_stored(value.now)
            for path, value in held.values.items()
            if self._marks.get(path) != fingerprint(value.now)
        }

    def unsaveable(self, held: AgentState) -> list[str]:
        """Describe each thing that a resumed run would not get back."""
        found = [*held.networks, *held.weights, *held.optimizers, *held.parts]
        late = [path for path in found if path not in self._paths] or [
            path
            for path in held.values
            if path not in self._marks and path.rpartition(".")[0] not in self._holders
        ]
        replaced = [path for path, item in held.constants.items() if self._constants.get(path) != item]
        return [
            *(f"{path}, a {type(item).__name__}" for path, item in held.unknown.items()),
            *(f"{path}, which is in nothing that the agent had when it was built" for path in late[:3]),
            *(f"{path}, which has changed and is not numbers or text" for path in replaced[:3]),
        ]


def capture(held: AgentState, baseline: Baseline) -> State:
    """A dict of arrays for each network and optimiser, and the rest under OTHER."""
    state: State = {
        path: {key: value.numpy() for key, value in tensors.items()}
        for path, tensors in (_weights(held) | _moments(held)).items()
    }
    other = {"networks": list(held.networks), "optimizers": list(held.optimizers)}
    parts = {path: part.state_dict() for path, part in held.parts.items()}
    return state | {
        OTHER: {**other, "weights": state[OTHER], "parts": parts, "values": baseline.changed(held)}
    }


def for_acting(state: State) -> State:
    """The state without its optimisers, which are twice the size of the weights."""
    kept = {path: group for path, group in state.items() if path not in state[OTHER]["optimizers"]}
    return kept | {OTHER: state[OTHER] | {"optimizers": None}}


def restore(held: AgentState, state: State) -> None:
    """Load `state`. A wrong shape raises before anything changes. What only one side has is warned of."""
    other = state.get(OTHER, {"networks": [], "optimizers": [], "parts": {}, "values": {}})
    saved = state | ({OTHER: other["weights"]} if OTHER in state else {})
    groups = _weights(held) | ({} if other["optimizers"] is None else _moments(held, saved))
    lacking = [path for path in groups if path not in saved and path != "model" and groups[path]]
    lacking += [path for path in held.parts if path not in other["parts"]]
    unused = [path for path in [*other["networks"], *(other["optimizers"] or ())] if path not in groups]
    unused += [path for path in other["parts"] if path not in held.parts]
    unused += [
        path
        for path in other["values"]
        if path not in held.values and path.rpartition(".")[0] not in held.holders
    ]
    pairs = []
    for path in [path for path in groups if path in saved or path == "model"]:
        tensors, arrays = groups[path], saved.get(path, {})
        if path in held.optimizers and OTHER not in state:
            # Format 1 kept the moments of only one of the layers that shared a name.
            lacking += [f"{path} {key}" for key in tensors if "/" in key and key not in arrays]
        _check_fit(path, tensors, arrays, held)
        pairs += [(tensors[key], arrays[key]) for key in arrays]
    is_weights_alone = saved.keys() == {"model"}
    for paths, where in [(lacking, "this agent but not in the checkpoint"), (unused, "the checkpoint alone")]:
        if paths and not is_weights_alone:
            warnings.warn(StateMismatch(f"{', '.join(paths[:5])}: found in {where}"), stacklevel=2)

    for target, array in pairs:
        target.set_value(array.astype(target.numpy().dtype))
    for path in other["parts"].keys() & held.parts.keys():
        held.parts[path].load_state_dict(other["parts"][path])
    put_values(held, {path: value for path, value in other["values"].items() if path not in unused})


def take_weights(held: AgentState, state: State) -> None:
    """Load the weights only, as --init does. Optimisers and counters are left as they are."""
    other = state.get(OTHER, {"weights": {}, "parts": {}})
    for path, tensors in _weights(held).items():
        arrays = other["weights"] if path == OTHER else state.get(path, {})
        _check_fit(path, tensors, arrays, held)
        for key, array in arrays.items():
            tensors[key].set_value(array.astype(tensors[key].numpy().dtype))
    if other["parts"]:
        warnings.warn(
            f"--init takes weights, so {', '.join(other['parts'])} begins anew; to take that too, extend the "
            "agent's start_from(state)",
            stacklevel=1,
        )


def put_values(held: AgentState, values: State) -> None:
    for path, stored in values.items():
        holder, _, name = path.rpartition(".")
        if path in held.values:
            held.values[path].put(from_stored(stored, held.values[path].now))
        elif not name.startswith("__"):
            place(held.holders[holder], name, from_stored(stored))


def is_finite(held: AgentState) -> bool:
    groups = _weights(held) | _moments(held)
    return all(
        np.isfinite(value.numpy()).all()
        for path, tensors in groups.items()
        for value in tensors.values()
        if _must_be_finite(path, value, held)
    )


def _weights(held: AgentState) -> dict[str, Tensors]:
    return {path: network.state_dict() for path, network in held.networks.items()} | {OTHER: held.weights}


def _moments(held: AgentState, saved: Any = None) -> dict[str, Tensors]:
    """Each optimiser's moments, for the weights that it trains and for frozen ones that are in `saved`."""
    # Paddle names an optimiser's state from a process-wide counter, so use the layers' own names.
    places = {w.name: (path, key) for path, tensors in _weights(held).items() for key, w in tensors.items()}
    groups = {}
    for path, optimizer in held.optimizers.items():
        weights = private.weights_of(optimizer)
        names = _short_names([places[weight.name] for weight in weights])
        stored = {key.rpartition(".")[0] for key in (saved or {}).get(path, ())}
        named = {weight.name: name for weight, name in zip(weights, names, strict=True)}
        private.create_moments(
            optimizer, [w for w in weights if not w.stop_gradient or named[w.name] in stored]
        )
        groups[path] = {
            f"{named[weight]}.{kind}": moment
            for kind, moments in private.moments_of(optimizer).items()
            for weight, moment in moments.items()
        }
    return groups


def _short_names(places: Collection[tuple[str, str]]) -> list[str]:
    """Name each weight by its key. Where keys repeat, all but the last get their network's path too."""
    left = Counter(key for _, key in places)
    names = []
    for path, key in places:
        left[key] -= 1
        names.append(f"{path}/{key}" if left[key] else key)
    return names


def _must_be_finite(path: str, value: paddle.Tensor, held: AgentState) -> bool:
    """A buffer may be infinite on purpose, as an attention mask is."""
    return path not in held.networks or private.is_parameter(value)


def _check_fit(path: str, tensors: Tensors, saved: dict[str, np.ndarray], held: AgentState) -> None:
    for key in {**tensors, **saved}:
        here = tuple(tensors[key].shape) if key in tensors else "absent"
        there = saved[key].shape if key in saved else "absent"
        # An optimiser has no moments for a weight that has been frozen all along.
        if here != there and not (path in held.optimizers and there == "absent"):
            raise InputError(
                f"the checkpoint does not fit this agent: {path} {key} is {there} in the file and {here} "
                "here. Build the model as it was when saved"
            )
        if key in saved and _must_be_finite(path, tensors[key], held) and not np.isfinite(saved[key]).all():
            raise InputError(f"the checkpoint holds NaN or infinity in {path} {key}; use an earlier one")
