"""Episodes with fewer steps than they were recorded with, such as those of a lower rate."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from parl_agents.config import POSITIVE
from parl_agents.data.episodes import Episodes
from parl_agents.data.source import FLAGS, Clip, within
from parl_agents.data.trajectories import Trajectories
from parl_agents.data.views import SAME_RATE, View
from parl_agents.errors import InputError
from parl_agents.transforms.images import is_image
from parl_agents.transforms.motion import NONE


class Edited(View):
    """A view in which step k merges the original steps from `edges[k]` up to `edges[k + 1]`.

    The merged step has their first observation, their last `next_` values, the sum of their rewards, and
    any flag that one of them has. `changes` maps a field to a function that is then applied to its values.
    """

    def __init__(self, episodes: Episodes, kept: Sequence[int] | None = None) -> None:
        kept = range(len(episodes)) if kept is None else kept
        super().__init__(episodes.select(kept))
        self.numbers = [episodes.number(index) for index in kept]
        self.edges: list[Sequence[int]] = [range(length + 1) for length in self.episodes.lengths]
        self.count = len(kept)
        self.fields = episodes.fields
        self.metadata = dict(episodes.metadata)
        self.conflicts = episodes.source.conflicts
        self.changes: dict[str, Callable[[np.ndarray], np.ndarray]] = {}
        self.lasts = {name for name in self.fields if name.startswith("next_")}  # these keep the last value
        self.sums: dict[str, np.ndarray | bool] = {"reward": True}  # the columns that are summed

    def length(self, index: int) -> int:
        return len(self.edges[index]) - 1

    def clip(self, index: int, name: str) -> Clip | None:
        edges, clip = self.edges[index], self.episodes.clip(index, name)
        if not (clip and isinstance(edges, range)):
            return None
        return clip._replace(begins=clip.begins + edges.start / clip.fps)

    def read(self, index: int, name: str, start: int, stop: int) -> np.ndarray:
        values = self._merged(index, name, np.array(self.edges[index][start : stop + 1]))
        if name == "timestamp" and not self._merged(index, name, np.arange(2)).any():
            # Timestamps that began at 0 still do, even if the first steps were cut.
            values = values - self._merged(index, name, self.edges[index][0] + np.arange(2))
        return self.changes[name](values) if name in self.changes else values

    def _merged(self, index: int, name: str, edges: np.ndarray) -> np.ndarray:
        def steps(start: int, stop: int) -> np.ndarray:
            return self.episodes.read(index, [name], slice(start, stop))[name]

        chosen = edges[1:] - 1 if name in self.lasts else edges[:-1]
        if edges[-1] - edges[0] == len(chosen):
            return steps(edges[0], edges[-1])
        if is_image(self.fields[name]):  # the frames in between need not be decoded
            return np.concatenate([steps(step, step + 1) for step in chosen])
        block, starts = steps(edges[0], edges[-1]), edges[:-1] - edges[0]
        if name in FLAGS:
            return np.maximum.reduceat(block, starts)
        values = block[chosen - edges[0]]
        if name in self.sums:
            values = np.where(self.sums[name], np.add.reduceat(block, starts), values).astype(block.dtype)
        return values


def resample(episodes: Episodes, fps: float) -> Episodes:
    """Lower the episodes' rate to `fps`. Episodes whose rate is unknown are assumed to have it already."""
    POSITIVE.check("fps", fps)
    rates = [episodes.rate(index) or fps for index in range(len(episodes))]
    if fps > min(rates, default=fps) * (1 + SAME_RATE):
        raise InputError(
            f"the episodes have {min(rates):g} steps a second, and fps {fps:g} would need steps that were "
            "never recorded; give a lower one"
        )
    edited = Edited(episodes)
    edited.metadata["fps"] = fps
    edited.conflicts = {about: text for about, text in edited.conflicts.items() if about != "fps"}
    slowed = [index for index, rate in enumerate(rates) if not math.isclose(rate, fps, rel_tol=SAME_RATE)]
    if slowed:
        edited.notes = [*edited.notes, f"Resampled to {fps:g} steps a second. {_merge_actions(edited)}"]
    for index in slowed:
        length = edited.length(index)
        starts = np.floor(np.arange(0, length - 0.5, rates[index] / fps) + 0.5)
        edited.edges[index] = [*starts.astype(int).tolist(), length]
    return Episodes(edited)


def _merge_actions(edited: Edited) -> str:
    """Choose how consecutive actions merge into one, and return a sentence that explains the choice."""
    trajectories = Trajectories(edited.episodes)
    motion = trajectories.motion
    if motion and (motion.targets != NONE).any():
        edited.lasts |= {name for name in edited.fields if within(name, "action")}
        return "The actions are target positions, so each is the last of those that it stands for."
    if motion and (is_change := motion.changed_columns != NONE).any():
        ends = np.cumsum([trajectories.widths[name] for name in trajectories.actions])
        for name, columns in zip(trajectories.actions, np.split(is_change, ends), strict=False):
            edited.sums[name] = columns.reshape(edited.fields[name].shape)
        summed = np.flatnonzero(is_change).tolist()
        return f"Action columns {summed} are changes of the state, so they are summed."
    return "Each action is held for longer, which is right for speeds and forces, and not for moves per step."
