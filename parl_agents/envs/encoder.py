"""Between an environment and a network: observations to float32 arrays, choices to actions."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete

from parl_agents.core import State
from parl_agents.data.fields import checked_choices, choice_counts
from parl_agents.data.images import BYTES, Range, channel_first, image_shape, is_image, to_unit
from parl_agents.envs.spaces import Fields, Spaces, holds_bytes
from parl_agents.envs.task import Task
from parl_agents.envs.wrappers.normalization import RunningMeanStd, scale_reward, standardize
from parl_agents.errors import InputError

MAX_ONE_HOT = 10_000


class Encoder:
    """Discrete parts become one-hot, bytes become 0 to 1, and the parts of a Dict or Tuple are joined.

    `shape` is that of one encoded observation. With `images`, an array with two long axes keeps them and goes
    channel-first; all else is a vector. `act_dim` counts the choices, or the values of a continuous action.
    The ObsNorm and RewardNorm statistics live here, so one set serves every copy of the environment.

    `observed` chooses the fields, each with the range to map to 0 to 1 or None. `cameras` names the fields
    that a network should see as pictures.
    """

    def __init__(
        self,
        spaces: Spaces,
        images: bool = False,
        normalize_obs: bool = False,
        reward_discount: float | None = None,
        *,
        observed: Mapping[str, Range | None] | None = None,
        cameras: Sequence[str] | None = None,
    ) -> None:
        self.spaces, self.images, self.reward_discount = spaces, images, reward_discount
        space: Any = spaces.observation
        self._is_box = spaces.is_one_array
        self.observed = dict(observed or {name: value_range(part) for name, part in spaces.fields.items()})
        self._keeps_axes = (
            images and self._is_box and 2 <= len(space.shape) <= 4 and sorted(space.shape)[-2] >= 8
        )
        if cameras is None:
            cameras = ["obs"] if self._keeps_axes and is_image(space) else []
        self.cameras = list(cameras)
        self.width = sum(_width(spaces.fields[name]) for name in self.observed)
        self.input_shape: tuple[int, ...] = space.shape if self._is_box else (self.width,)
        self.shape: tuple[int, ...] = image_shape(space.shape) if self._keeps_axes else (self.width,)

        action: Any = spaces.action
        self.discrete = isinstance(action, Discrete)
        self.act_dim = int(action.n) if self.discrete else math.prod(action.shape)
        self.statistics: dict[str, RunningMeanStd] = {}
        if normalize_obs:
            self.statistics["obs"] = RunningMeanStd(epsilon=0, shape=self.input_shape)
        if reward_discount is not None:
            self.statistics["return"] = RunningMeanStd()

    @classmethod
    def for_task(cls, task: Task, images: bool) -> "Encoder":
        return cls(task.spaces, images, task.normalize_obs, task.reward_discount)

    @property
    def network_shape(self) -> tuple[int, ...]:
        """`shape` if that is an image's, and otherwise a vector's."""
        return self.shape if self.cameras else (self.width,)

    def check_fits(self, task: Task) -> None:
        if self.spaces.describe() != task.spaces.describe():
            raise InputError(
                f"the checkpoint does not fit {task.name}: it was trained on {self.spaces.describe()}, but "
                f"the environment has {task.spaces.describe()}. Name the right one with --env"
            )

    def require_discrete(self, algorithm: str) -> None:
        if not self.discrete:
            raise InputError(
                f"{algorithm} needs discrete actions, but this environment's are continuous "
                f"({self.spaces.action}); use --algo ppo"
            )

    def encode(self, obs: Fields, learn: np.ndarray | slice | None = None) -> np.ndarray:
        """A batch of observations as the network takes them. The lanes in `learn` update the statistics."""
        return self.normalize(self.arrange(obs, learn))

    def arrange(self, obs: Fields, learn: np.ndarray | slice | None = None) -> np.ndarray:
        """The first half of `encode`, which never changes during a run. Replay holds its result."""
        values = self._numbers("obs", obs["obs"]) if self._is_box else self.join(obs, list(self.observed))
        if learn is not None and (stats := self.statistics.get("obs")):
            stats.update(values[learn])
        return self.in_network_order(values)

    def normalize(self, arranged: np.ndarray) -> np.ndarray:
        """The second half of `encode`: the statistics as they are now."""
        stats = self.statistics.get("obs")
        if stats is None:
            return arranged
        in_order = copy.copy(stats)
        in_order.mean, in_order.var = (
            self.in_network_order(part[None])[0] for part in (stats.mean, stats.var)
        )
        return standardize(arranged, in_order)

    def in_network_order(self, values: np.ndarray) -> np.ndarray:
        """From [batch, *input_shape] to [batch, *shape]."""
        return channel_first(values) if self._keeps_axes else values.reshape(len(values), self.width)

    def join(self, obs: Fields, names: Sequence[str]) -> np.ndarray:
        """Some fields side by side, as [batch, columns]."""
        parts = [self._numbers(name, obs[name]).reshape(len(obs[name]), -1) for name in names]
        return np.concatenate(parts, axis=1)

    def columns(self) -> dict[str, slice]:
        """Where each field lies in a joined observation."""
        ends = np.cumsum([_width(self.spaces.fields[name]) for name in self.observed]).tolist()
        return dict(zip(self.observed, map(slice, [0, *ends], ends), strict=True))

    def decode(self, choice: np.ndarray) -> np.ndarray:
        """A batch of the network's choices as the environment's actions."""
        space: Any = self.spaces.action
        if self.discrete:
            return choice + space.start
        return np.clip(choice.reshape(-1, *space.shape), space.low, space.high).astype(space.dtype)

    def scale_reward(self, reward: np.ndarray) -> np.ndarray:
        stats = self.statistics.get("return")
        return reward if stats is None else np.asarray(scale_reward(reward, stats))

    def state_dict(self) -> State:
        statistics = {
            name: {"mean": np.array(stats.mean), "var": np.array(stats.var), "count": float(stats.count)}
            for name, stats in self.statistics.items()
        }
        return {
            "spaces": self.spaces.to_json(),
            "images": self.images,
            "reward_discount": self.reward_discount,
            "observed": {name: span and list(span) for name, span in self.observed.items()},
            "cameras": self.cameras,
            "statistics": statistics,
        }

    def load_state_dict(self, state: State) -> None:
        """Encode as the saved encoder did, whatever the rules for a new run are."""
        self.observed, self.cameras = dict(state["observed"]), list(state["cameras"])
        for name, stats in self.statistics.items():
            saved = state["statistics"][name]
            stats.mean, stats.var, stats.count = saved["mean"].copy(), saved["var"].copy(), saved["count"]

    @classmethod
    def from_state_dict(cls, state: State) -> "Encoder":
        settings = state["images"], "obs" in state["statistics"], state["reward_discount"]
        encoder = cls(Spaces.from_json(state["spaces"]), *settings, observed=state["observed"])
        encoder.load_state_dict(state)
        return encoder

    def _numbers(self, name: str, values: np.ndarray) -> np.ndarray:
        space = self.spaces.fields[name]
        if self._is_box or not isinstance(space, Discrete | MultiDiscrete):
            span = self.observed[name]
            return to_unit(values, span) if span else values.astype(np.float32, copy=False)
        sizes, index = choice_counts(space), checked_choices(name, values, space, "Make the two agree.")
        one_hot = np.zeros((len(values), sizes.sum()), np.float32)
        np.put_along_axis(one_hot, index + np.cumsum(sizes) - sizes, 1, axis=1)
        return one_hot


def value_range(space: Any) -> Range | None:
    """The values of a field that become 0 and 1, if it is scaled at all."""
    return BYTES if holds_bytes(space) else None


def _width(space: Any) -> int:
    if not isinstance(space, Discrete | MultiDiscrete):
        return math.prod(space.shape)
    width = int(choice_counts(space).sum())
    if width > MAX_ONE_HOT:
        raise InputError(
            f"{space} has over {MAX_ONE_HOT:,} values, too many to one-hot; observe a Box instead"
        )
    return width
