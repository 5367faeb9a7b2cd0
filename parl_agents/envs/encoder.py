"""Between an environment and a network: observations to float32 arrays, choices to actions."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from parl_agents.envs.spaces import Fields, Spaces, holds_bytes, is_image
from parl_agents.envs.task import Task
from parl_agents.envs.wrappers.normalization import RunningMeanStd, scale_reward, standardize
from parl_agents.errors import InputError

MAX_ONE_HOT = 10_000


class Encoder:
    """Discrete parts become one-hot, bytes become 0 to 1, and the parts of a Dict or Tuple are joined.

    With `images`, a picture keeps its height and width and goes channel-first; all else is a vector.
    The ObsNorm and RewardNorm statistics live here, so one set serves every copy of the environment.
    """

    def __init__(
        self,
        spaces: Spaces,
        images: bool = False,
        normalize_obs: bool = False,
        reward_discount: float | None = None,
    ) -> None:
        self.spaces, self.images, self.reward_discount = spaces, images, reward_discount
        space: Any = spaces.observation
        self._bytes = {name for name, part in spaces.fields.items() if holds_bytes(part)}
        self._is_box = isinstance(space, Box)
        self.input_shape = space.shape if self._is_box else (sum(map(_width, spaces.fields.values())),)
        self.axes = _channel_first(space.shape) if images and is_image(space) else None
        self.shape: tuple[int, ...] = (math.prod(self.input_shape),)
        if self.axes:
            *channels, height, width = (space.shape[axis - 1] for axis in self.axes[1:])
            self.shape = (math.prod(channels), height, width)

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
        if self._is_box:
            values = self._numbers("obs", obs["obs"])
        else:
            parts = [
                self._numbers(name, obs[name]).reshape(len(obs[name]), -1) for name in self.spaces.fields
            ]
            values = np.concatenate(parts, axis=1)
        if stats := self.statistics.get("obs"):
            if learn is not None:
                stats.update(values[learn])
            values = standardize(values, stats)
        return (values.transpose(self.axes) if self.axes else values).reshape(-1, *self.shape)

    def decode(self, choice: np.ndarray) -> np.ndarray:
        """A batch of the network's choices as the environment's actions."""
        space: Any = self.spaces.action
        if self.discrete:
            return choice + space.start
        return np.clip(choice.reshape(-1, *space.shape), space.low, space.high).astype(space.dtype)

    def scale_reward(self, reward: np.ndarray, discounted_return: np.ndarray) -> np.ndarray:
        self.statistics["return"].update(discounted_return)
        return np.asarray(scale_reward(reward, self.statistics["return"]))

    def state_dict(self) -> dict[str, Any]:
        statistics = {
            name: {"mean": np.array(stats.mean), "var": np.array(stats.var), "count": float(stats.count)}
            for name, stats in self.statistics.items()
        }
        settings = {"images": self.images, "reward_discount": self.reward_discount}
        return {"spaces": self.spaces.to_json(), "statistics": statistics, **settings}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, stats in self.statistics.items():
            saved = state["statistics"][name]
            stats.mean, stats.var, stats.count = saved["mean"].copy(), saved["var"].copy(), saved["count"]

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> "Encoder":
        spaces = Spaces.from_json(state["spaces"])
        encoder = cls(spaces, state["images"], "obs" in state["statistics"], state["reward_discount"])
        encoder.load_state_dict(state)
        return encoder

    def _numbers(self, name: str, values: np.ndarray) -> np.ndarray:
        space = self.spaces.fields[name]
        if self._is_box or not isinstance(space, Discrete | MultiDiscrete):
            values = values.astype(np.float32, copy=False)
            return values / np.float32(255) if name in self._bytes else values
        sizes = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
        index = values.reshape(len(values), -1).astype(np.int64) - np.ravel(space.start)
        if ((index < 0) | (index >= sizes)).any():
            raise InputError(f"{name} holds a value outside its space, {space}; make the two agree")
        one_hot = np.zeros((len(values), sizes.sum()), np.float32)
        np.put_along_axis(one_hot, index + np.cumsum(sizes) - sizes, 1, axis=1)
        return one_hot


def _width(space: Any) -> int:
    if not isinstance(space, Discrete | MultiDiscrete):
        return math.prod(space.shape)
    width = int(np.sum(space.n if isinstance(space, Discrete) else space.nvec))
    if width > MAX_ONE_HOT:
        raise InputError(
            f"{space} has over {MAX_ONE_HOT:,} values, too many to one-hot; observe a Box instead"
        )
    return width


def _channel_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axis order of a batch that puts height and width last. Channels are the shorter end."""
    axes = tuple(range(len(shape) + 1))
    if len(shape) > 2 and shape[-1] < shape[-3]:
        return (*axes[:-3], axes[-1], axes[-3], axes[-2])
    return axes
