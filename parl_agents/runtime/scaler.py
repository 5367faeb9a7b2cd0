"""Automatic scaling of a run's observations, actions and rewards, so that their units do not matter."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from parl_agents.config import OnlineConfig, ReplayConfig
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.multi_agent.roster import joint_name
from parl_agents.envs.spaces import holds_bytes
from parl_agents.nn.agent_state import AgentState
from parl_agents.runtime.spec import RunSpec
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.transforms.fields import Affine
from parl_agents.transforms.format_2 import ChosenColumns
from parl_agents.transforms.images import channel_first, is_image
from parl_agents.transforms.normalization import UNSCALED, AutoScale
from parl_agents.transforms.rewards import ReturnScale, RewardScale
from parl_agents.types import Batch

LARGEST_CODE = 31  # bytes that never exceed this are taken for codes, not for a camera's pixels


class Scaler:
    """Chooses the scaling transforms of an encoder. `notes` holds the messages still to be printed."""

    def __init__(self, spec: RunSpec) -> None:
        self._config = spec.config
        self._sample = spec.sample
        self._has_own_model = bool(spec.header["model"])
        self.notes = list[str]()
        if spec.sample.traits.rewards_differ:
            self.notes.append("Wrappers change the reward for learning. Scores use the environment's own.")

    def prepare(self, trained: TrainedAgent) -> None:
        """Add a new run's transforms, except those that the Model does itself or that --init brought."""
        config = self._config
        encoder = trained.encoder
        encoder.pools_goals = isinstance(config, ReplayConfig) and bool(config.hindsight)
        if not (isinstance(config, OnlineConfig) and config.auto_scale):
            return
        layers = AgentState(trained.agent).layers()
        if not (config.init or any(getattr(layer, "scales_actions", False) for layer in layers)):
            self._scale_actions(encoder)
        if not any(getattr(layer, "scales_observations", False) for layer in layers):
            self._scale_observations(encoder)
        if not (encoder.reward_scale or config.scales_values):
            encoder.reward_scale = RewardScale(config.gamma)

    def finish(self, encoder: Encoder, raw: bool, steps: Batch) -> Batch:
        """Update the reward scale from an actor's batch, and apply it unless the batch is to stay `raw`."""
        scale = encoder.reward_scale
        if scale is None or isinstance(scale, ReturnScale):  # the actor applies a ReturnScale itself
            return steps
        counted = steps.get("valid", steps.get("live", ...))
        terminations = np.count_nonzero(steps["terminated"][counted]) if "terminated" in steps else 0
        scale.update(steps["reward"][counted].ravel(), int(terminations))
        return steps if raw else scale(steps)

    def _scale_actions(self, encoder: Encoder) -> None:
        actions = encoder.actions
        if not actions.is_scaled:  # otherwise the algorithm has already set the scaling
            actions.scaling = unit = actions.unit_range()
            if actions.is_scaled:
                low, high = (unit.shift - unit.scale).min(), (unit.shift + unit.scale).max()
                self._say(
                    f"the network's -1 to 1 spans each action's own range, within {low:g} to {high:g}. If "
                    "useful actions are far smaller, narrow the bounds",
                    "actions",
                )

    def _scale_observations(self, encoder: Encoder) -> None:
        before = encoder.normalizer
        groups = self._groups(encoder)
        if isinstance(before, ChosenColumns):
            encoder.normalizer = AutoScale.starting_as(before.affine())
        elif before or (groups == UNSCALED).all():
            return
        elif self._config.init:  # those weights were trained on unscaled observations
            unchanged = Affine("obs", np.zeros(encoder.width), np.ones(encoder.width))
            encoder.normalizer = AutoScale.starting_as(unchanged, groups)
        else:
            encoder.normalizer = AutoScale(groups)
            if self._has_own_model:
                self._say("observations are centred and divided by their running deviation", "observations")

    def _groups(self, encoder: Encoder) -> np.ndarray:
        """For each encoded value, return the index of the statistics that scale it, or UNSCALED."""
        groups = np.full(encoder.width, UNSCALED)
        columns = encoder.flatten.columns
        for name in encoder.observed:
            if isinstance(space := encoder.spaces.fields[name], Box):
                seen = self._sample.seen.get(joint_name(name, encoder.agents[0]) if encoder.agents else name)
                own = self._groups_in_field(seen, space, has_axes=len(encoder.model_shape) > 1)
                if len(encoder.model_shape) > 1:
                    own = encoder.pictures[name].apply(own[None])
                groups[columns[name]] = np.where(own == UNSCALED, own, own + columns[name].start).ravel()
        return groups

    def _groups_in_field(self, seen: Any, space: Box, has_axes: bool) -> np.ndarray:
        """Give each value its own group, and an image one per channel. Flags and pixels stay unscaled."""
        groups = np.arange(space.low.size).reshape(space.shape)
        is_within_unit = (space.low >= 0) & (space.high <= 1)
        if not (is_image(space) or has_axes):
            return np.where(is_within_unit & (space.dtype.kind != "f"), UNSCALED, groups)
        if is_within_unit.all() or (holds_bytes(space) and np.max(seen) > LARGEST_CODE):
            return np.full(space.shape, UNSCALED)
        if is_image(space):
            for channel in channel_first(groups[None].copy())[0]:
                groups.flat[channel.ravel()] = channel.min()
        return groups

    def _say(self, words: str, what: str) -> None:
        hint = f" A Model that needs their own units must declare scales_{what} = True."
        note = f"Scaling: {words}.{hint if self._has_own_model else ''}"
        if note not in self.notes:  # several policies of a team may give the same note
            self.notes.append(note)
