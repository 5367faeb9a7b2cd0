"""From what a release stored to today's state. The rules of an old format live here, and never change."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from parl_agents.space_dicts import rebuild
from parl_agents.types import State

_NONE, _NUMBER = type(None), (int, float)
_RANDOM = {"bit_generator": "PCG64", "state": {"state": int, "inc": int}, "has_uint32": int, "uinteger": int}
_MOMENTS = {"mean": np.ndarray, "var": np.ndarray, "count": _NUMBER}
_PROGRESS: State = dict.fromkeys(
    ["reports", "episodes", "steps", "rows", "returns", "losses", "solved", "row_due"], int
)
_PROGRESS |= dict.fromkeys(["seconds", "return_sum", "loss_sum"], _NUMBER)
_STEP = ["obs", "action", "reward", "next_obs", "terminated", "truncated"]
_PLAYING = {
    "pool": {"starts": [{"seed?": int, "random_state?": _RANDOM}], "actions": list, "obs": dict},
    "obs": np.ndarray,
    "return": np.ndarray,
}
_PARTS: State = {
    "actor": {"random": _RANDOM, "playing?": _PLAYING},
    "learner?": {"updates": int},
    "experience?": {
        "buffer": dict,
        "waiting": {"?": _NONE} | dict.fromkeys(_STEP, np.ndarray),
        "stored": int,
    },
}
_ONLINE_ENCODER = {
    "images": bool,
    "reward_discount": (*_NUMBER, _NONE),
    "statistics": {"obs?": _MOMENTS, "return?": _MOMENTS},
}
_IMITATION_ENCODER = {"vectors": list, "images": dict, "fingerprint": str}
_IMITATION_AGENT = {"normalizer": {"version": int, "low": dict, "high": dict}, "updates": int}


def fault_in_format_1(state: State, skipped: Collection[str]) -> str | None:
    """Format 1 has no checksum, so its layout is all that can be checked."""
    layout: State = {"agent": {"model": dict, "random": _RANDOM}, "model": (str, _NONE)}
    imitates = state.get("algo") in ("bc", "diffusion")
    if state.keys() - {"agent", "model"}:
        encoder = {"spaces": {"observation": dict, "action": dict}} | (
            _IMITATION_ENCODER if imitates else _ONLINE_ENCODER
        )
        layout |= {"algo": str, "config": {"wrap": list}, "encoder": encoder, "best?": {"steps": int}}
        if imitates:
            layout["agent"] |= _IMITATION_AGENT
    if state.get("algo") == "dqn":
        layout["config"] |= {"learning_starts": int, "exploration_steps": int, "final_epsilon": _NUMBER}
    if state.keys() & {"progress", "parts"}:
        layout |= {
            "progress": _PROGRESS,
            "parts": _PARTS if state.get("algo") in ("pg", "ppo", "dqn") else dict,
        }
    layout = {key: wanted for key, wanted in layout.items() if key not in skipped}
    fault = next(_misfits(state, layout, ""), None)
    if fault or "encoder" not in layout:
        return fault
    try:  # any error here comes from the file's values
        for space in _encoder(state["encoder"])["spaces"].values():
            rebuild(space)
    except (LookupError, TypeError, ValueError, AssertionError) as error:
        return f"its spaces cannot be read ({error!r})"
    return None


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
    reached = state.get("best") or state.get("progress")
    if state["algo"] == "dqn" and "agent" in state and reached:
        state["agent"] = state["agent"] | {"epsilon": _epsilon(state["config"], reached)}
    return state


def from_format_2(state: State) -> State:
    """Drop the reference episodes, which had no actions. Runs count as stopped: crashes were not marked."""
    state = {key: value for key, value in state.items() if key != "witness"}
    if "encoder" in state:
        state["encoder"] = _with_channel_order(state["encoder"])
    return state | {"stopped": True} if "progress" in state else state


def _with_channel_order(old: State) -> State:
    """Format 2 took an image's shorter end for its channels, and did not flatten ObsNorm's statistics."""
    shapes = {name: space.get("shape", []) for name, space in _leaves(old["spaces"]["observation"], "obs")}
    are_last = {name: len(shape) > 2 and shape[-1] < shape[-3] for name, shape in shapes.items()}
    statistics = dict(old["statistics"])
    if moments := statistics.get("obs"):
        shape = shapes.get("obs", [])
        is_moved = old["images"] and are_last.get("obs") and len(shape) <= 4 and sorted(shape)[-2] >= 8
        statistics["obs"] = moments | {
            name: (np.moveaxis(moments[name], -1, -3) if is_moved else moments[name]).ravel()
            for name in ("mean", "var")
        }
    return {"tasks": []} | old | {"channels_last": are_last, "statistics": statistics}


def _epsilon(config: State, reached: State) -> float:
    if reached["steps"] < config["learning_starts"]:
        return 1.0
    return 1 + (config["final_epsilon"] - 1) * min(reached["steps"] / config["exploration_steps"], 1)


def _parts(state: State) -> State:
    parts = dict(state["parts"])
    if "fingerprint" in state["encoder"]:
        parts["demonstrations"] = {"fingerprint": state["encoder"]["fingerprint"]}
    if playing := parts.get("actor", {}).get("playing"):
        playing["pool"]["starts"] = [
            {"generators": {"0._np_random": start["random_state"]}} if "random_state" in start else start
            for start in playing["pool"]["starts"]
        ]
    if state["algo"] == "dqn" and "experience" in parts:
        parts["experience"] = parts["experience"] | {"raw": False}  # it holds normalised steps
    return parts


def _encoder(old: State) -> State:
    spaces = {role: _space(space) for role, space in old["spaces"].items()}
    observation = spaces["observation"]
    ranges = {name: [0, 255] if _holds_bytes(space) else None for name, space in _leaves(observation, "obs")}
    later: State = {"pads": False, "masked": False, "memory": 0}
    later |= {"actions": {}, "rescaling": {}, "reward_unit": None}
    if "vectors" in old:  # bc and diffusion had an encoder of their own
        observed = {name: ranges[name] for name in old["vectors"]} | old["images"]
        plain: State = {"images": False, "reward_discount": None, "statistics": {}}
        return later | plain | {"spaces": spaces, "observed": observed, "cameras": list(old["images"])}
    shape = observation.get("shape", [])
    was_image = old["images"] and 2 <= len(shape) <= 4 and sorted(shape)[-2] >= 8
    return later | old | {"spaces": spaces, "observed": ranges, "cameras": ["obs"] if was_image else []}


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
    """Yield a message for each place where `node` does not match `layout`.

    A layout is a dict of layouts, a list of one layout for all items, an exact string, or the allowed types.
    A key that ends in a question mark is optional. A dict that has the key "?" may also be empty.
    """
    if isinstance(layout, list) and isinstance(node, list):
        for index, item in enumerate(node):
            yield from _misfits(item, layout[0], f"{where}/{index}")
        return
    if not isinstance(layout, dict):
        if not (node == layout if isinstance(layout, str) else isinstance(node, layout)):
            yield f"its {where} is of the wrong kind"
        return
    for name, wanted in layout.items() if node or "?" not in layout else ():
        if isinstance(node, dict) and (key := name.rstrip("?")) in node:
            yield from _misfits(node[key], wanted, f"{where}/{key}".lstrip("/"))
        elif not name.endswith("?"):
            yield f"it lacks {f'{where}/{name}'.lstrip('/')}"
