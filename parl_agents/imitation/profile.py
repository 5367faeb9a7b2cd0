"""A profile: the rotations, ranges and largest moves of the demonstrations, saved with the policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from parl_agents.imitation.frames import Frame
from parl_agents.transforms.arrays import as_float, constant, library
from parl_agents.transforms.motion import NONE
from parl_agents.transforms.rotations import Rotations
from parl_agents.types import State


@dataclass(frozen=True)
class Profile:
    """Each array has an entry for each column of the state or of the action. Infinity is no limit."""

    state_rotations: Rotations
    state_low: np.ndarray  # after rotations are encoded; for a noise column, both limits are its mean
    state_high: np.ndarray
    action_rotations: Rotations
    action_low: np.ndarray
    action_high: np.ndarray
    targets: np.ndarray  # the state column that an action column is the target position of, or NONE
    max_gap: np.ndarray  # the largest distance from that position to its target
    max_step: np.ndarray  # the largest change from one target to the next
    fps: float | None
    names: dict[str, list[str]]  # of the columns, for the fields of the dataset that have them
    port_names: dict[str, list[str]]  # the same, as the policy takes and gives them

    def state_dict(self) -> State:
        return {
            name: value.to_state() if isinstance(value, Rotations) else value
            for name, value in vars(self).items()
        }

    @classmethod
    def from_state_dict(cls, state: State) -> "Profile":
        rotations = {name: Rotations.from_state(state[name]) for name in state if name.endswith("_rotations")}
        values: State = state | rotations
        return cls(**values)


class ProfiledFrame(Frame):
    """Wraps a Frame. It encodes rotations, and keeps states and actions within the demonstrated ranges."""

    def __init__(self, inner: Frame, profile: Profile) -> None:
        self.inner = inner
        self.profile = profile
        self.action_rotations = profile.action_rotations
        width = len(profile.state_low) - profile.state_rotations.extra_width
        self._picks = np.float32(np.arange(width)[:, None] == profile.targets)
        # Only an angle can be an offset from another.
        self._may_anchor = np.ones(width, np.float32)
        for rotation in profile.action_rotations:
            if rotation.size > 1:
                self._may_anchor[[at for at in profile.targets[rotation.columns] if at != NONE]] = 0

    def check(self, state_width: int, action_width: int | None) -> None:
        self.inner.check(state_width, action_width)

    def features(self, state: Any) -> Any:
        encoded = self.profile.state_rotations.encode(state)
        return self.inner.features(_between(encoded, self.profile.state_low, self.profile.state_high))

    def unlimited_features(self, state: Any) -> Any:
        return self.inner.features(self.profile.state_rotations.encode(state))

    def from_world(self, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        return self.action_rotations.encode(self.inner.from_world(self._anchors(state), action))

    def to_world(self, state: Any, action: Any) -> Any:
        return self.inner.to_world(self._anchors(state), self.action_rotations.decode(action))

    def augment(
        self, state: np.ndarray, action: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.inner.augment(state, action, rng)

    def limit(self, state: Any, chunk: Any) -> Any:
        """Clip actions to the demonstrated range, and targets to the largest demonstrated gap and step."""
        profile, rotations, xp = self.profile, self.action_rotations, library(chunk)
        chunk = _between(chunk, profile.action_low, profile.action_high)
        if (profile.targets != NONE).any():
            actions = [xp.matmul(state[:, -1:], constant(self._picks, state))]
            for step in range(chunk.shape[1]):
                reach = constant(profile.max_step if step else profile.max_gap, chunk)
                wanted = rotations.nearest(chunk[:, step : step + 1], actions[-1])
                actions.append(xp.minimum(xp.maximum(wanted, actions[-1] - reach), actions[-1] + reach))
            chunk = xp.concat(actions[1:], axis=1)
        return as_float(rotations.canonical(chunk))

    def _anchors(self, state: Any) -> Any:
        return state if self._may_anchor.all() else state * constant(self._may_anchor, state)


def profiled(frame: Frame, profile: State | None) -> Frame:
    """Wrap `frame` in `profile`, replacing any earlier one. Policies from before format 3 have none."""
    inner = frame.inner if isinstance(frame, ProfiledFrame) else frame
    return ProfiledFrame(inner, Profile.from_state_dict(profile)) if profile else inner


def _between(values: Any, low: np.ndarray, high: np.ndarray) -> Any:
    xp = library(values)
    return xp.minimum(xp.maximum(values, constant(low, values)), constant(high, values))
