"""Between an environment and a network: observations to float32 arrays, choices to actions."""

import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from parl_agents.core import State
from parl_agents.data.fields import checked_choices, choice_counts
from parl_agents.data.images import BYTES, Range, channel_first, image_shape, is_image, to_unit
from parl_agents.envs.actions import Action, Actions
from parl_agents.envs.scaling import RewardUnit, divisors
from parl_agents.envs.spaces import Fields, Spaces, holds_bytes
from parl_agents.envs.task import Task
from parl_agents.envs.wrappers.normalization import RunningMeanStd, scale_reward, standardize
from parl_agents.errors import EnvFault, InputError

MAX_ONE_HOT = 10_000
TASKS_SHOWN = 50


class Encoder:
    """Discrete parts become one-hot, bytes become 0 to 1, and the parts of a Dict or Tuple are joined.

    With `images`, an array with two long axes keeps them and goes channel-first; all else is a vector. That
    is `model_shape`. `shape` is that of a whole encoded observation: the same, or if there is a mask or a
    `memory`, one row of the `width` values, the mask and the memory. Of several `tasks`, one is then marked.

    `observed` chooses the fields, each with the range to map to 0 to 1 or None. `cameras` names the fields
    that a network should see as pictures. Statistics live here, so one set serves every environment.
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
        masked: bool = False,
        memory: int = 0,
        tasks: Sequence[str] = (),
    ) -> None:
        self.spaces, self.images, self.reward_discount = spaces, images, reward_discount
        self.actions, self.masked, self.memory = Actions(spaces), masked, memory
        self.tasks = list(tasks)
        self.task: str | None = None  # for observations that come without one
        self.discrete, self.act_dim = self.actions.discrete, self.actions.outputs
        space: Any = spaces.observation
        self._is_box = spaces.is_one_array
        self.observed = dict(observed or {name: value_range(part) for name, part in spaces.fields.items()})
        self._keeps_axes = (
            images and self._is_box and 2 <= len(space.shape) <= 4 and sorted(space.shape)[-2] >= 8
        )
        pictures = [name for name, part in spaces.fields.items() if isinstance(part, Box) and is_image(part)]
        self.cameras = list((pictures if images else []) if cameras is None else cameras)
        self.pads = True  # whether convolutions reach every row and column; in format 1 they did not
        self.width = sum(_width(spaces.fields[name]) for name in self.observed)
        self.input_shape: tuple[int, ...] = space.shape if self._is_box else (self.width,)
        self.model_shape: tuple[int, ...] = image_shape(space.shape) if self._keeps_axes else (self.width,)
        self._extra = self.actions.options * masked + memory + len(tasks)
        self.shape = (self.width + self._extra,) if self._extra else self.model_shape

        self.rescaling: dict[str, np.ndarray] = {}  # a FieldScale's arrays, and the followed ones' "groups"
        self.reward_unit: RewardUnit | None = None
        self.statistics: dict[str, RunningMeanStd] = {}
        if normalize_obs:
            self.statistics["obs"] = RunningMeanStd(epsilon=0, shape=self.input_shape)
        if reward_discount is not None:
            self.statistics["return"] = RunningMeanStd()

    @classmethod
    def for_task(cls, task: Task, images: bool, memory: int = 0) -> "Encoder":
        """For `run.task`, with the mask and the statistics that the run asks for."""
        return cls(
            task.spaces, images, task.normalize_obs, task.reward_discount, masked=task.masked, memory=memory
        )

    def check_fits(self, task: Task) -> None:
        ours, theirs = self.spaces.describe(), task.spaces.describe()
        if ours == theirs:
            other = Actions(task.spaces)
            if ((other.low <= self.actions.high) & (self.actions.low <= other.high)).all():
                return
            ours, theirs = f"the actions {self.spaces.action}", str(task.spaces.action)
        raise InputError(
            f"the checkpoint does not fit {task.name}: it was trained on {ours}, but the environment has "
            f"{theirs}. Name the right one with --env"
        )

    def fitted_to(self, task: Task) -> "Encoder":
        """One with the same statistics, whose actions suit that environment too."""
        self.check_fits(task)
        fitted, ours = copy.copy(self), self.actions
        fitted.actions = theirs = Actions(task.spaces)
        if (theirs.low > ours.low).any() or (theirs.high < ours.high).any():
            warnings.warn(
                f"the policy was trained on the actions {ours.space}; they are clipped to {theirs.space}",
                stacklevel=1,
            )
        theirs.low, theirs.high = np.maximum(theirs.low, ours.low), np.minimum(theirs.high, ours.high)
        theirs.load_state_dict(ours.state_dict())
        return fitted

    def require_discrete(self, algorithm: str) -> None:
        """Refuse any other actions, in the name of `algorithm`."""
        if not self.discrete:
            kind = "are continuous" if self.actions.is_box else "have several parts"
            raise InputError(
                f"{algorithm} needs discrete actions, but this environment's {kind} ({self.spaces.action}); "
                f"use --algo ppo{', sac or td3' * (not self.actions.counts)}"
            )

    def require_bounded(self, algorithm: str) -> None:
        """For a policy that ends in tanh: its -1 and 1 become each action's bounds."""
        actions = self.actions
        if actions.counts:
            raise InputError(
                f"{algorithm} needs continuous actions, but this environment's are {self.spaces.action}; "
                f"use --algo ppo{' or --algo dqn' * self.discrete}"
            )
        if not actions.is_bounded.all():
            raise InputError(
                f"{algorithm} needs a bound on both sides of each action, but this environment's are "
                f"{self.spaces.action}; declare them, or use --algo ppo"
            )
        actions.centre, actions.radius = (actions.low + actions.high) / 2, (actions.high - actions.low) / 2
        actions.radius[actions.radius == 0] = 1

    def encode(self, obs: Fields, learn: np.ndarray | slice | None = None) -> np.ndarray:
        """A batch of observations as the network takes them. The lanes in `learn` update the statistics."""
        return self.normalize(self.arrange(obs, learn))

    def arrange(self, obs: Fields, learn: np.ndarray | slice | None = None) -> np.ndarray:
        """The first half of `encode`, which never changes during a run. Replay holds its result."""
        values = self._numbers("obs", obs["obs"]) if self._is_box else self.join(obs, list(self.observed))
        if learn is not None and (stats := self.statistics.get("obs")):
            stats.update(values[learn])
        values = self.in_network_order(values)
        if learn is not None and (stats := self.statistics.get("followed")):
            stats.update(values.reshape(len(values), -1)[learn][:, self.rescaling["follows"]])
        if not self._extra:
            return values
        mask = [obs["mask"]] if self.masked else []
        memory = obs["memory"] if "memory" in obs else np.zeros((len(values), self.memory))
        task = [self.one_hot(obs.get("task"), len(values))] if self.tasks else []
        return np.concatenate(
            [values.reshape(len(values), -1), *mask, memory, *task], axis=1, dtype=np.float32
        )

    def one_hot(self, tasks: Any, rows: int) -> np.ndarray:
        """One text, or one for each row."""
        tasks = self.task if tasks is None else tasks
        if tasks is None and len(self.tasks) == 1:
            tasks = self.tasks[0]
        if np.shape(tasks) not in ((), (rows,)):
            raise InputError(f"a batch of {rows} observations takes one task or {rows}, not {np.size(tasks)}")
        marks = np.broadcast_to(np.array(tasks, object), rows)[:, None] == np.array(self.tasks, object)
        for unknown in np.broadcast_to(np.array(tasks, object), rows)[~marks.any(axis=1)]:
            known = ", ".join(map(repr, self.tasks[:TASKS_SHOWN])) + ", ..." * (len(self.tasks) > TASKS_SHOWN)
            problem = "needs a task" if unknown is None else f"does not know the task {unknown!r}"
            raise InputError(f"this policy {problem}; give --task or task= one of: {known}")
        return marks.astype(np.float32)

    def normalize(self, arranged: np.ndarray) -> np.ndarray:
        """The second half of `encode`: the statistics as they are now."""
        if not (self.rescaling or "obs" in self.statistics):
            return arranged
        rows = arranged.reshape(len(arranged), -1).copy()
        if self.rescaling:
            shift, divisor = self.affine()
            rows[:, : self.width] = (rows[:, : self.width] - shift) / divisor
        else:
            in_order = copy.copy(stats := self.statistics["obs"])
            precision = np.float32 if self.cameras else np.float64  # pixels are many, and coarse
            in_order.mean, in_order.var = (
                self.in_network_order(x[None]).ravel().astype(precision) for x in (stats.mean, stats.var)
            )
            rows[:, : self.width] = standardize(rows[:, : self.width], in_order)
        return rows.reshape(arranged.shape)

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """The shift and the divisor of each arranged value, as they are now."""
        shift, divisor = self.rescaling["shift"], self.rescaling["divisor"]
        if stats := self.statistics.get("followed"):
            shift, divisor, follows = shift.copy(), divisor.copy(), self.rescaling["follows"]
            spreads = np.maximum(np.sqrt(stats.var), divisor[follows])
            shift[follows], divisor[follows] = stats.mean, divisors(spreads, self.rescaling["groups"])
        return shift, divisor

    def in_network_order(self, values: np.ndarray) -> np.ndarray:
        """From [batch, *input_shape] to [batch, *model_shape]."""
        return channel_first(values) if self._keeps_axes else values.reshape(len(values), self.width)

    def join(self, obs: Fields, names: Sequence[str]) -> np.ndarray:
        """Some fields side by side, as [batch, columns]."""
        parts = [self._numbers(name, obs[name]).reshape(len(obs[name]), -1) for name in names]
        return np.concatenate(parts, axis=1)

    def columns(self) -> dict[str, slice]:
        """Where each field lies in a joined observation."""
        ends = np.cumsum([_width(self.spaces.fields[name]) for name in self.observed]).tolist()
        return dict(zip(self.observed, map(slice, [0, *ends], ends), strict=True))

    def allowed(self, encoded: np.ndarray) -> np.ndarray:
        """The mask in a batch of encoded observations, as [batch, options]."""
        if not self.masked:
            return np.ones((len(encoded), self.actions.options), bool)
        return encoded[:, self.width : self.width + self.actions.options] > 0

    def decode(self, choice: np.ndarray) -> Action:
        """A batch of the network's choices as the environment's actions."""
        return self.actions.decode(choice)

    def scale_reward(self, reward: np.ndarray) -> np.ndarray:
        if self.reward_unit:
            return reward / (self.reward_unit.unit * self.reward_unit.damping)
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
            "pads": self.pads,
            "masked": self.masked,
            "memory": self.memory,
            "tasks": self.tasks,
            "actions": self.actions.state_dict(),
            "rescaling": self.rescaling,
            "reward_unit": self.reward_unit and asdict(self.reward_unit),
            "statistics": statistics,
        }

    def load_state_dict(self, state: State) -> None:
        """Encode as the saved encoder did, whatever the rules for a new run are."""
        self.observed, self.cameras = dict(state["observed"]), list(state["cameras"])
        self.pads = state["pads"]
        self.actions.load_state_dict(state["actions"])
        self.rescaling = state["rescaling"]
        self.reward_unit = state["reward_unit"] and RewardUnit(**state["reward_unit"])
        for name, saved in state["statistics"].items():
            stats = self.statistics.setdefault(name, RunningMeanStd())
            stats.mean, stats.var, stats.count = saved["mean"].copy(), saved["var"].copy(), saved["count"]

    @classmethod
    def from_state_dict(cls, state: State) -> "Encoder":
        settings = state["images"], "obs" in state["statistics"], state["reward_discount"]
        more = {name: state[name] for name in ("observed", "masked", "memory", "tasks") if name in state}
        encoder = cls(Spaces.from_json(state["spaces"]), *settings, **more)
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
        raise EnvFault(f"{space} has over {MAX_ONE_HOT:,} values, too many to one-hot; observe a Box instead")
    return width
