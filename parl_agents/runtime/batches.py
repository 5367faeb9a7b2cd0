"""The two layouts of experience: rollouts of [time, environments, ...], and whole episodes.

In a batch of whole episodes, "reward" and "live" are [time, episodes]. The other fields have one row for each
live step.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from parl_agents.data.replay.n_step import cut_before_gaps
from parl_agents.data.specs import ArraySpec
from parl_agents.types import Batch

BY_STEP = ("obs", "action")


def stack(steps: Sequence[Batch]) -> Batch:
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}


def close_gaps(rollout: Batch, leftover: Batch, steps: int, size: int) -> tuple[Batch, Batch]:
    """Return a rollout of `steps` by `size` with only valid steps, and the steps that did not fit in it.

    The `leftover` of the last call and each environment's valid steps are concatenated, then cut into
    columns. A step is marked as truncated wherever the next step in its column does not continue it.
    """
    rollout = _cut_at_end(cut_before_gaps(rollout))
    valid = rollout.pop("valid").T
    rows = {name: values.swapaxes(0, 1)[valid] for name, values in rollout.items()}
    if leftover:
        rows = {name: np.concatenate([leftover[name], values]) for name, values in rows.items()}
    used = steps * size
    columns = {
        name: v[:used].reshape(size, steps, *v.shape[1:]).swapaxes(0, 1).copy() for name, v in rows.items()
    }
    rest = {name: values[used:] for name, values in rows.items()}
    if not len(rest["reward"]):
        rest = {}
    return _cut_at_end(columns), rest


def _cut_at_end(rollout: Batch) -> Batch:
    truncated = rollout["truncated"].copy()
    truncated[-1:] |= ~rollout["terminated"][-1:]
    return rollout | {"truncated": truncated}


class EpisodeBuffer:
    """Collects the steps of whole episodes. Each field grows in a bytearray, which avoids a final copy."""

    def __init__(self, spec: Mapping[str, ArraySpec], size: int) -> None:
        self._spec = {name: spec[name] for name in BY_STEP}
        self._spec |= {"reward": ArraySpec(size, "float64"), "live": ArraySpec(size, "bool")}
        self._bytes = {name: bytearray() for name in self._spec}

    def add(self, obs: np.ndarray, action: np.ndarray, reward: np.ndarray, live: np.ndarray) -> None:
        step = {"obs": obs[live], "action": action[live], "reward": reward * live, "live": live}
        for name, values in step.items():
            self._bytes[name] += values.astype(self._spec[name].dtype, copy=False).tobytes()

    def episodes(self, kept: list[int]) -> Batch:
        """Return the episodes of the environments whose indices are in `kept`."""
        found = {
            name: np.frombuffer(self._bytes[name], spec.dtype).reshape(-1, *spec.shape)
            for name, spec in self._spec.items()
        }
        live = found["live"]
        if len(kept) == live.shape[1]:
            return found
        rows = np.isin(np.nonzero(live)[1], kept)
        time = live[:, kept].any(axis=1)
        return {name: v[rows] if name in BY_STEP else v[time][:, kept] for name, v in found.items()}


def pad(episodes: Batch) -> Batch:
    """Every field as [time, episodes, ...], with zeros where a step is not live."""
    live = episodes["live"]
    padded = dict(episodes)
    for name in BY_STEP:
        padded[name] = np.zeros((*live.shape, *episodes[name].shape[1:]), episodes[name].dtype)
        padded[name][live] = episodes[name]
    return padded


def join_episodes(parts: Sequence[Batch]) -> Batch:
    """Join batches of whole episodes into one. This takes obs and action out of `parts`, to save memory."""
    if len(parts) == 1:
        return parts[0]
    joined = join_columns([{name: part[name] for name in ("reward", "live")} for part in parts])
    edges = np.cumsum([part["live"].shape[1] for part in parts])
    owners = np.searchsorted(edges, np.nonzero(joined["live"])[1], side="right")
    for name in BY_STEP:
        joined[name] = np.empty((len(owners), *parts[0][name].shape[1:]), parts[0][name].dtype)
        for index, part in enumerate(parts):
            joined[name][owners == index] = part.pop(name)
    return joined


def join_columns(batches: Sequence[Batch]) -> Batch:
    """Batches of [time, environments] side by side. A shorter one is padded with steps of zeros."""
    length = max(len(batch["reward"]) for batch in batches)
    joined = {}
    edges = np.cumsum([0] + [batch["reward"].shape[1] for batch in batches])
    for name, first in batches[0].items():
        joined[name] = np.zeros((length, edges[-1], *first.shape[2:]), first.dtype)
        for index, batch in enumerate(batches):
            joined[name][: len(batch[name]), edges[index] : edges[index + 1]] = batch[name]
    return joined
