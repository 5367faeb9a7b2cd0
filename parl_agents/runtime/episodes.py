"""Whole episodes: "reward" and "live" are [time, lanes], and the rest has a row for each live step."""

from collections.abc import Mapping, Sequence

import numpy as np

from parl_agents.core import Batch
from parl_agents.data.specs import ArraySpec

BY_STEP = ("obs", "action")


class Tape:
    """Collects steps without holding them twice: a bytearray grows in place, and becomes the array."""

    def __init__(self, spec: Mapping[str, ArraySpec], lanes: int) -> None:
        self._spec = {name: spec[name] for name in BY_STEP}
        self._spec |= {"reward": ArraySpec(lanes, "float64"), "live": ArraySpec(lanes, "bool")}
        self._bytes = {name: bytearray() for name in self._spec}

    def add(self, obs: np.ndarray, action: np.ndarray, reward: np.ndarray, live: np.ndarray) -> None:
        step = {"obs": obs[live], "action": action[live], "reward": reward * live, "live": live}
        for name, values in step.items():
            self._bytes[name] += values.astype(self._spec[name].dtype, copy=False).tobytes()

    def episodes(self) -> Batch:
        return {
            name: np.frombuffer(self._bytes[name], spec.dtype).reshape(-1, *spec.shape)
            for name, spec in self._spec.items()
        }


def pad(episodes: Batch) -> Batch:
    """Every field as [time, lanes, ...], with zeros where a step is not live."""
    live, padded = episodes["live"], dict(episodes)
    for name in BY_STEP:
        padded[name] = np.zeros((*live.shape, *episodes[name].shape[1:]), episodes[name].dtype)
        padded[name][live] = episodes[name]
    return padded


def join_episodes(parts: Sequence[Batch]) -> Batch:
    """As if all their lanes had played together."""
    if len(parts) == 1:
        return parts[0]
    joined = join_lanes([{name: part[name] for name in ("reward", "live")} for part in parts])
    lanes = np.cumsum([part["live"].shape[1] for part in parts])
    owners = np.searchsorted(lanes, np.nonzero(joined["live"])[1], side="right")
    for name in BY_STEP:
        joined[name] = np.empty((len(owners), *parts[0][name].shape[1:]), parts[0][name].dtype)
        for index, part in enumerate(parts):
            joined[name][owners == index] = part.pop(name)
    return joined


def join_lanes(batches: Sequence[Batch]) -> Batch:
    """Batches of [time, lanes] side by side. A shorter one is padded with zeros."""
    length, joined = max(len(batch["reward"]) for batch in batches), {}
    lanes = np.cumsum([0] + [batch["reward"].shape[1] for batch in batches])
    for name, first in batches[0].items():
        joined[name] = np.zeros((length, lanes[-1], *first.shape[2:]), first.dtype)
        for index, batch in enumerate(batches):
            joined[name][: len(batch[name]), lanes[index] : lanes[index + 1]] = batch[name]
    return joined
