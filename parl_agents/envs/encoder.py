"""The Encoder: the transforms between an environment's spaces and a network's inputs and outputs."""

import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from parl_agents.envs.actions import Actions
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.goals import ACHIEVED, DESIRED
from parl_agents.envs.spaces import Spaces, holds_bytes
from parl_agents.errors import EnvFault, InputError
from parl_agents.transforms.arrays import flat
from parl_agents.transforms.fields import FieldTransform, Flatten, OneHot, Transform, transformed
from parl_agents.transforms.format_2 import ChosenColumns, RewardUnit
from parl_agents.transforms.images import BYTES, SHORTEST_SIDE, ChannelsFirst, Range, is_image, pixels
from parl_agents.transforms.normalization import OBS_CLIP, AutoScale, Normalizer, RunningMeanStd, Standardize
from parl_agents.transforms.rewards import ReturnScale, RewardScale, RewardTransform
from parl_agents.types import Fields, State
from parl_agents.validation import choice_counts

MAX_ONE_HOT = 10_000
STORED_ARRAYS = "mean", "var", "low", "high"  # of running statistics


class Encoder(Transform):
    """Converts an environment's observations to a network's inputs, and the network's outputs to actions.

    Discrete parts become one-hot, bytes are scaled to the range 0 to 1, and the parts of a Dict or Tuple are
    concatenated. An algorithm makes its encoder with `for_task`.

    Attributes:
        model_shape: The shape of the observation alone. An image is channel-first if `images` is true, and
            anything else is a vector.
        shape: The shape of a whole encoded observation. It equals `model_shape`, unless there is a mask, a
            hidden state or a choice of tasks. Then it is one flat row, with those after the observation.
        act_dim: The number of network outputs: one for each discrete option and each continuous value.
        discrete: Whether the action space is a single `Discrete`.
    """

    def __init__(
        self,
        spaces: Spaces,
        images: bool = False,
        *,
        observed: Mapping[str, Range | None] | None = None,
        cameras: Sequence[str] | None = None,
        masked: bool = False,
        memory: int = 0,
        tasks: Sequence[str] = (),
        agents: Sequence[str] = (),
    ) -> None:
        """Choose the transforms for a pair of spaces.

        Args:
            spaces: The observation space and the action space.
            images: Whether an array with two long axes keeps its axes, rather than being flattened.
            observed: The fields to use, each with the range that is mapped to 0 to 1, or None.
            cameras: The fields that a network should treat as images.
            masked: Whether an encoded observation includes the mask of allowed actions.
            memory: The size of a recurrent policy's hidden state.
            tasks: The texts of the tasks, for a policy that is conditioned on one.
            agents: The PettingZoo agents that use this policy. If there are several, the field "agent" is an
                index into them, and is observed too.
        """
        self.spaces = spaces
        self.images = images
        self.actions = Actions(spaces)
        self.masked = masked
        self.memory = memory
        self.tasks = list(tasks)
        self.agents = list(agents)
        self.critic_width = 0  # the number of extra values that a centralised critic gets with an observation
        self.discrete = self.actions.discrete
        self.act_dim = self.actions.outputs
        self.observed = dict(observed or {name: value_range(part) for name, part in spaces.fields.items()})
        if cameras is None:
            boxes = {name: part for name, part in spaces.fields.items() if isinstance(part, Box)}
            cameras = [name for name, part in boxes.items() if images and is_image(part)]
        self.cameras = list(cameras)
        self.pads = True  # whether convolutions reach every row and column; in format 1 they did not
        self.pools_goals = False  # whether achieved and desired goals share statistics, for hindsight
        self.profile: State = {}  # of the demonstrations, for a policy that learns from them
        self.normalizer: Normalizer | None = None
        self.reward_scale: RewardTransform | None = None
        self._build_transforms({})

    def _build_transforms(self, channels_last: Mapping[str, bool]) -> None:
        fields = self.spaces.fields
        shape = fields["obs"].shape if self.spaces.is_one_array and not self.is_shared else ()
        keeps_axes = self.images and 2 <= len(shape) <= 4 and sorted(shape)[-2] >= SHORTEST_SIDE
        self.pictures = {
            name: ChannelsFirst(name, fields[name].shape, channels_last.get(name))
            for name in (["obs"] if keeps_axes else self.cameras)
        }
        widths = {name: _width(fields[name]) for name in self.observed}
        self.flatten = Flatten(widths | ({"agent": len(self.agents)} if self.is_shared else {}))
        self.width = self.flatten.width
        self.to_numbers: list[FieldTransform] = []
        for name, span in self.observed.items():
            if isinstance(space := fields[name], Discrete | MultiDiscrete):
                self.to_numbers.append(OneHot(name, np.ravel(space.start), choice_counts(space)))
            elif span:
                self.to_numbers.append(pixels(name, span))
        if self.is_shared:
            self.to_numbers.append(OneHot("agent", np.zeros(1, int), np.array([len(self.agents)])))
        self.to_row: list[Transform] = [self.pictures["obs"], self.flatten] if keeps_axes else [self.flatten]
        self.model_shape: tuple[int, ...] = self.pictures["obs"].output_shape if keeps_axes else (self.width,)
        mask_width = self.actions.options if self.masked else 0
        extras = {"mask": mask_width, "memory": self.memory, "task": len(self.tasks)}
        self.pack = Flatten({"obs": self.width} | {name: width for name, width in extras.items() if width})
        self.shape = self.model_shape if self.pack.width == self.width else (self.pack.width,)

    @property
    def is_shared(self) -> bool:
        """Whether several agents have this policy."""
        return len(self.agents) > 1

    @classmethod
    def for_task(cls, task: EnvFactory, images: bool, memory: int = 0) -> "Encoder":
        """Make the encoder for a run's environment, with the mask and normalisation that the run asks for.

        Args:
            task: The run's environment, `run.task`.
            images: Whether the Model takes images as `[channels, height, width]`. If not, they are flattened.
            memory: The size of a recurrent policy's hidden state, or 0 for none.
        """
        if task.roster:
            raise InputError(f"{task.name} has several agents, and this algorithm plays one; use --algo ppo")
        encoder = cls(task.spaces, images, masked=bool(task.masked), memory=memory)
        if task.normalize_obs:
            encoder.standardize()
        if task.reward_discount is not None:
            encoder.reward_scale = ReturnScale(task.reward_discount, RunningMeanStd())
        return encoder

    def standardize(self, clip: float = OBS_CLIP) -> None:
        stats = RunningMeanStd(epsilon=0, shape=(self.width,))
        self.normalizer = Standardize(stats, np.float32 if self.cameras else np.float64, clip)

    def check_fits(self, task: EnvFactory) -> None:
        for agent, spaces in self._spaces_in(task).items():
            ours, theirs = self.spaces.describe(), spaces.describe()
            if ours == theirs:
                other = Actions(spaces)
                if ((other.low <= self.actions.high) & (self.actions.low <= other.high)).all():
                    continue
                ours, theirs = f"the actions {self.spaces.action}", str(spaces.action)
            raise InputError(
                f"the checkpoint does not fit {task.name}: it was trained on {ours}, but {agent} has "
                f"{theirs}. Name the right one with --env"
            )

    def _spaces_in(self, task: EnvFactory) -> dict[str, Spaces]:
        """Return the spaces to compare with, keyed by a phrase for their owner that a message can use."""
        if bool(self.agents) != bool(task.roster):
            kinds = ("several agents", "one") if self.agents else ("one agent", "several")
            raise InputError(
                f"the policy is for {kinds[0]}, and {task.name} has {kinds[1]}. Name the right one with --env"
            )
        if task.roster:
            return {f"the agent {agent}": task.roster.spaces_of(agent) for agent in self.agents}
        return {"the environment": task.spaces}

    def fitted_to(self, task: EnvFactory) -> "Encoder":
        """Return an encoder with the same statistics, whose actions are within that environment's bounds."""
        self.check_fits(task)
        fitted = copy.copy(self)
        ours = self.actions
        fitted.actions = theirs = Actions(next(iter(self._spaces_in(task).values())))
        is_narrower = (theirs.low > ours.low) | (theirs.high < ours.high)
        if (is_narrower & ours.is_bounded if self.profile else is_narrower).any():
            warnings.warn(
                f"the policy was trained on the actions {ours.space}; they are clipped to {theirs.space}",
                stacklevel=1,
            )
        theirs.low, theirs.high = np.maximum(theirs.low, ours.low), np.minimum(theirs.high, ours.high)
        theirs.load_state_dict(ours.state_dict())
        return fitted

    def require_discrete(self, algorithm: str) -> None:
        """Raise an error unless the action space is a single `Discrete`.

        Args:
            algorithm: The algorithm's name, for the message.
        """
        if not self.discrete:
            kind = "are continuous" if self.actions.is_box else "have several parts"
            suitable = "ppo" if self.actions.counts else "ppo, sac or td3"
            raise InputError(
                f"{algorithm} needs discrete actions, but this environment's {kind} ({self.spaces.action}); "
                f"use --algo {suitable}"
            )

    def require_bounded(self, algorithm: str) -> None:
        """For a policy that ends in tanh: its -1 and 1 become each action's bounds."""
        actions = self.actions
        if actions.counts:
            suitable = "ppo or --algo dqn" if self.discrete else "ppo"
            raise InputError(
                f"{algorithm} needs continuous actions, but this environment's are {self.spaces.action}; "
                f"use --algo {suitable}"
            )
        if not actions.is_bounded.all():
            raise InputError(
                f"{algorithm} needs a bound on both sides of each action, but this environment's are "
                f"{self.spaces.action}; declare them, or use --algo ppo"
            )
        actions.scaling = actions.unit_range()

    def __call__(self, fields: Fields) -> Fields:
        """Join the observed fields into one, "obs", without normalising. This is fixed throughout a run."""
        return transformed(fields, [*self.to_numbers, *self.to_row])

    def encode(self, fields: Fields, learn: np.ndarray | slice | None = None, raw: bool = False) -> Any:
        """Encode a batch for the network. The rows in `learn` update the normaliser's statistics.

        With `raw`, the batch is not normalised. Replay stores that form, and calls `normalize` later.
        """
        fields = self(fields)
        if self.normalizer and learn is not None:
            rows = fields["obs"][learn]
            self.normalizer.update(self._with_goals_swapped(rows) if self.pools_goals else rows)
        if self.normalizer and not raw:
            fields = self.normalizer(fields)
        if self.pack.width > self.width:
            return self.pack(fields)["obs"]
        return fields["obs"] if len(self.shape) == 1 else fields["obs"].reshape([-1, *self.shape])

    def _with_goals_swapped(self, rows: np.ndarray) -> np.ndarray:
        achieved, desired = self.flatten.columns[ACHIEVED], self.flatten.columns[DESIRED]
        swapped = rows.copy()
        swapped[:, achieved], swapped[:, desired] = rows[:, desired], rows[:, achieved]
        return np.concatenate([rows, swapped])

    def normalize(self, raw: np.ndarray) -> np.ndarray:
        """Normalise raw encoded observations with the current statistics."""
        if self.normalizer is None:
            return raw
        if self.pack.width == self.width:
            return self.normalizer.apply(flat(raw)).reshape(raw.shape)
        return self.pack(self.normalizer(self.pack.invert(flat(raw))))["obs"]

    def decode_field(self, name: str, columns: np.ndarray) -> np.ndarray:
        """Recover one field in the environment's own form, from its columns of raw encoded observations."""
        space = self.spaces.fields[name]
        for transform in self.to_numbers:
            if transform.name == name:
                columns = transform.invert(columns)
        values = columns if space.dtype.kind == "f" else np.rint(columns)
        return values.astype(space.dtype).reshape(-1, *space.shape)

    def allowed(self, encoded: np.ndarray) -> np.ndarray:
        """Return the mask of allowed actions, as `[batch, options]`. Without a mask, every entry is true.

        Args:
            encoded: A batch of encoded observations.
        """
        if not self.masked:
            return np.ones((len(encoded), self.actions.options), bool)
        return encoded[:, self.pack.columns["mask"]] > 0

    @property
    def statistics(self) -> dict[str, RunningMeanStd]:
        """The running statistics, by the names that they have in a checkpoint."""
        names = {Standardize: "obs", AutoScale: "auto", ChosenColumns: "followed", ReturnScale: "return"}
        owners: list[Any] = [self.normalizer, self.reward_scale]
        return {names[type(owner)]: owner.stats for owner in owners if type(owner) in names}

    def state_dict(self) -> State:
        scale = self.normalizer
        rewards = self.reward_scale
        parts = ("shift", "divisor", "follows", "groups") if isinstance(scale, ChosenColumns) else ()
        return {
            "spaces": self.spaces.to_json(),
            "images": self.images,
            "observed": {name: span and list(span) for name, span in self.observed.items()},
            "cameras": self.cameras,
            "channels_last": {name: picture.are_last for name, picture in self.pictures.items()},
            "pads": self.pads,
            "pools_goals": self.pools_goals,
            "masked": self.masked,
            "memory": self.memory,
            "tasks": self.tasks,
            "agents": self.agents,
            "critic_width": self.critic_width,
            "profile": self.profile,
            "actions": self.actions.state_dict(),
            "auto_scale": {"groups": scale.groups, "limit": scale.limit}
            if isinstance(scale, AutoScale)
            else {},
            "obs_clip": scale.clip if isinstance(scale, Standardize) else None,
            "rescaling": {name: getattr(scale, name) for name in parts},
            "reward_discount": rewards.discount if isinstance(rewards, ReturnScale) else None,
            "rewards": asdict(rewards) if isinstance(rewards, RewardScale) else None,
            "reward_unit": asdict(rewards) if isinstance(rewards, RewardUnit) else None,
            "statistics": {
                name: {part: np.array(getattr(stats, part)) for part in STORED_ARRAYS}
                | {"count": float(stats.count)}
                for name, stats in self.statistics.items()
            },
        }

    def load_state_dict(self, state: State) -> None:
        """Encode as the saved encoder did, whatever the rules for a new run are."""
        self.observed = dict(state["observed"])
        self.cameras = list(state["cameras"])
        self.pads = state["pads"]
        self.pools_goals = state.get("pools_goals", False)
        self.critic_width = state.get("critic_width", 0)
        self.profile = state.get("profile", {})
        self._build_transforms(state["channels_last"])
        self.actions.load_state_dict(state["actions"])
        self.normalizer = ChosenColumns(**state["rescaling"]) if state["rescaling"] else None
        if state.get("auto_scale"):
            self.normalizer = AutoScale(**state["auto_scale"])
        if "obs" in state["statistics"]:
            self.standardize(state.get("obs_clip") or OBS_CLIP)
        self.reward_scale = RewardUnit(**state["reward_unit"]) if state["reward_unit"] else None
        if state.get("rewards"):
            self.reward_scale = RewardScale(**state["rewards"])
        if state["reward_discount"] is not None:
            self.reward_scale = ReturnScale(state["reward_discount"], RunningMeanStd())
        for name, saved in state["statistics"].items():
            for part in saved.keys() & {*STORED_ARRAYS, "count"}:
                setattr(self.statistics[name], part, copy.copy(saved[part]))

    @classmethod
    def from_state_dict(cls, state: State) -> "Encoder":
        more = {name: state[name] for name in ("observed", "masked", "memory", "tasks")}
        encoder = cls(
            Spaces.from_json(state["spaces"]), state["images"], agents=state.get("agents", ()), **more
        )
        encoder.load_state_dict(state)
        return encoder


def value_range(space: Any) -> Range | None:
    """Return the values of a field that are mapped to 0 and 1, or None if it is not scaled."""
    return BYTES if holds_bytes(space) else None


def _width(space: Any) -> int:
    if not isinstance(space, Discrete | MultiDiscrete):
        return math.prod(space.shape)
    width = int(choice_counts(space).sum())
    if width > MAX_ONE_HOT:
        raise EnvFault(f"{space} has over {MAX_ONE_HOT:,} values, too many to one-hot; observe a Box instead")
    return width
