"""From what a release stored to today's state. The rules of an old format live here, and never change."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from parl_agents.core import State

_NONE, _NUMBER = type(None), (int, float)
_RANDOM = {"bit_generator": "PCG64", "state": {"state": int, "inc": int}, "has_uint32": int, "uinteger": int}
_MOMENTS = {"mean": np.ndarray, "var": np.ndarray, "count": _NUMBER}
_PROGRESS = dict.fromkeys(
    ["reports", "episodes", "steps", "rows", "returns", "losses", "solved", "row_due"], int
)
_PROGRESS_1 = _PROGRESS | dict.fromkeys(["seconds", "return_sum", "loss_sum"], _NUMBER)
_SPACE_KEYS: dict[str, Any] = {
    "Dict": {"items": list},
    "Tuple": {"items": list},
    "Discrete": {"n": int, "start": int},
    "MultiDiscrete": {"n": list, "start": list},
    "MultiBinary": {"n": (int, list)},
    "Box": {"shape": list, "dtype": str, "low": (*_NUMBER, list), "high": (*_NUMBER, list)},
}


def fault_in_format_1(state: State, skipped: Collection[str]) -> str | None:
    """Format 1 has no checksum, so its layout is all that can be checked."""
    layout: dict[str, Any] = {"agent": {"model": dict, "random": _RANDOM}, "model": (str, _NONE)}
    if state.keys() - {"agent", "model"}:
        layout |= {"algo": str, "config": dict, "encoder": {"spaces": {"observation": dict, "action": dict}}}
    if state.keys() & {"progress", "parts"}:
        layout |= {"progress": _PROGRESS_1, "parts": dict}
    layout = {key: wanted for key, wanted in layout.items() if key not in skipped}
    if fault := next(_misfits(state, layout, ""), None):
        return fault
    return next(_encoder_misfits(state["encoder"]), None) if "encoder" in layout else None


def from_format_1(state: State) -> State:
    if "algo" not in state:  # from agent.save
        return state
    state = state | {"model": state["model"] and f"<python:{state['model']}>", "preset": None}
    if "progress" in state:
        old = dict(state["progress"])
        sums = {"train_return": [old.pop("return_sum"), old.pop("returns")]}
        sums["loss"] = [old.pop("loss_sum"), old.pop("losses")]
        state["progress"] = old | {"sums": {name: pair for name, pair in sums.items() if pair[1]}}
    if "parts" in state:
        state["parts"] = _parts(state)
    if "encoder" in state:
        state["encoder"] = _encoder(state["encoder"])
    if (
        state["algo"] == "dqn"
        and "agent" in state
        and (reached := state.get("best") or state.get("progress"))
    ):
        state["agent"] = state["agent"] | {"epsilon": _epsilon(state["config"], reached)}
    return state


def _epsilon(config: State, reached: State) -> float:
    if reached["steps"] < config["learning_starts"]:
        return 1.0
    return 1 + (config["final_epsilon"] - 1) * min(reached["steps"] / config["exploration_steps"], 1)


def _parts(state: State) -> State:
    parts = dict(state["parts"])
    if "fingerprint" in state["encoder"]:
        parts["demonstrations"] = {"fingerprint": state["encoder"]["fingerprint"]}
    if state["algo"] == "dqn" and "experience" in parts:
        parts["experience"] = parts["experience"] | {"raw": False}  # it holds normalised steps
    return parts


def _encoder(old: State) -> State:
    spaces = {role: _space(space) for role, space in old["spaces"].items()}
    observation = spaces["observation"]
    ranges = {name: [0, 255] if _holds_bytes(space) else None for name, space in _leaves(observation, "obs")}
    if "vectors" in old:  # bc and diffusion had an encoder of their own
        observed = {name: ranges[name] for name in old["vectors"]} | old["images"]
        plain: State = {"images": False, "reward_discount": None, "statistics": {}}
        return plain | {"spaces": spaces, "observed": observed, "cameras": list(old["images"])}
    shape = observation.get("shape", [])
    was_image = old["images"] and 2 <= len(shape) <= 4 and sorted(shape)[-2] >= 8
    return old | {"spaces": spaces, "observed": ranges, "cameras": ["obs"] if was_image else []}


def _space(old: State) -> State:
    match old["type"]:
        case "Dict":
            members = {str(key): _space(member) for key, member in old["items"]}
            return {"type": "Dict", "subspaces": members, "keys": [key for key, _ in old["items"]]}
        case "Tuple":
            return {"type": "Tuple", "subspaces": [_space(member) for member in old["items"]]}
        case "MultiDiscrete":
            return {"type": "MultiDiscrete", "dtype": "int64", "nvec": old["n"], "start": old["start"]}
    return old


def _leaves(space: State, name: str) -> Iterator[tuple[str, State]]:
    if "subspaces" not in space:
        yield name, space
        return
    members = space["subspaces"]
    for key, member in members.items() if isinstance(members, dict) else enumerate(members):
        yield from _leaves(member, f"{name}/{key}")


def _holds_bytes(space: State) -> bool:
    return space.get("dtype") == "uint8" and np.max(space["high"]) == 255


def _misfits(node: Any, layout: Any, where: str) -> Iterator[str]:
    """`layout` is a dict of layouts, the text that must stand there, or the types that may."""
    if not isinstance(layout, dict):
        if not (node == layout if isinstance(layout, str) else isinstance(node, layout)):
            yield f"its {where} is of the wrong kind"
        return
    for key, wanted in layout.items():
        if isinstance(node, dict) and key in node:
            yield from _misfits(node[key], wanted, f"{where}/{key}".lstrip("/"))
        else:
            yield f"it lacks {f'{where}/{key}'.lstrip('/')}"


def _encoder_misfits(old: State) -> Iterator[str]:
    if "vectors" in old:
        yield from _misfits(old, {"vectors": list, "images": dict, "fingerprint": str}, "encoder")
    else:
        layout = {"images": bool, "reward_discount": (*_NUMBER, _NONE), "statistics": dict}
        yield from _misfits(old, layout, "encoder")
        yield from _misfits(
            old["statistics"], dict.fromkeys(old["statistics"], _MOMENTS), "encoder/statistics"
        )
    spaces = list(old["spaces"].values())
    for space in spaces:
        if space.get("type") not in _SPACE_KEYS:
            yield "one of its spaces is of no known kind"
        yield from _misfits(space, _SPACE_KEYS[space["type"]], "encoder/spaces")
        if space["type"] == "Box" and space["dtype"] not in np.sctypeDict:
            yield "one of its spaces has no known dtype"
        spaces += [item[1] if space["type"] == "Dict" else item for item in space.get("items", [])]
