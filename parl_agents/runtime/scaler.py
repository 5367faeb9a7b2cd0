"""Choosing the scale of a run's observations, actions and rewards, and saying what was scaled."""

import warnings

import numpy as np
from gymnasium.spaces import Box

from parl_agents.config import OnlineConfig
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.goals import ACHIEVED, DESIRED
from parl_agents.envs.spaces import holds_bytes
from parl_agents.nn.agent_state import AgentState
from parl_agents.runtime.spec import RunSpec
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.transforms.arrays import flat
from parl_agents.transforms.choosing import field_scale
from parl_agents.transforms.normalization import AutoScale, RewardScale
from parl_agents.types import Batch

OUTGROWN = 300  # an encoded value this large was not foreseen
# The policy and the value share a memory, and the gradient of large values would drown the policy's.
MEMORY_DAMPING = 16
# A value sums many rewards, and a small network takes long to reach a large sum.
SUM_DAMPING = 8


class Scaler:
    """`notes` holds what has yet to be said."""

    def __init__(self, spec: RunSpec) -> None:
        self._config = spec.config
        self._sample = spec.sample
        self.notes = list[str]()
        self._is_automatic = isinstance(spec.config, OnlineConfig) and spec.config.auto_scale
        self._has_own_model = bool(spec.header["model"])
        self._watches = False  # for observations that outgrow the sample
        if spec.sample.traits.rewards_differ:
            self.notes.append("Wrappers change the reward for learning. Scores use the environment's own.")

    def choose(self, trained: TrainedAgent) -> None:
        """For a new run. A Model may declare that it does a part itself."""
        if not isinstance(self._config, OnlineConfig):
            return
        encoder, layers = trained.encoder, AgentState(trained.agent).layers()
        encoder.pools_goals = bool(getattr(self._config, "hindsight", 0))
        if not any(getattr(layer, "scales_actions", False) for layer in layers):
            self._scale_actions(encoder)
        is_left_to_model = any(getattr(layer, "scales_observations", False) for layer in layers)
        if self._is_automatic and not (encoder.normalizer or is_left_to_model):
            self._watches = True
            self._scale_observations(encoder)
        if self._is_automatic and not encoder.reward_scale:
            self._scale_rewards(encoder)

    def keep_scale(self, encoder: Encoder) -> None:
        """For weights from another run or environment. Only the size of rewards is measured anew."""
        if isinstance(scale := encoder.reward_scale, RewardScale):
            scale.count, scale.squares = 0, 0.0
            self._update(scale, np.array(self._sample.rewards))
        elif self._is_automatic and self._config.init and not scale:
            self._scale_rewards(encoder)

    def finish(self, encoder: Encoder, raw: bool, steps: Batch) -> Batch:
        """What each batch of an actor goes through."""
        if self._watches:
            latest = steps["obs"][-1].reshape(-1, *encoder.shape)
            self._watch(encoder.normalize(latest) if raw else latest)
        if not isinstance(scale := encoder.reward_scale, RewardScale):
            return steps
        self._update(scale, steps["reward"])
        return steps if raw else scale(steps)

    def _scale_actions(self, encoder: Encoder) -> None:
        actions = encoder.actions
        if not actions.is_scaled:  # or else the algorithm has chosen
            actions.scaling = unit = actions.unit_range()
            if actions.is_scaled:
                low, high = (unit.shift - unit.scale).min(), (unit.shift + unit.scale).max()
                self._say(
                    f"the network's -1 to 1 spans each action's own range, within {low:g} to {high:g}",
                    "actions",
                )

    def _scale_observations(self, encoder: Encoder) -> None:
        spaces = encoder.spaces.fields
        seen = {name: np.array(self._sample.seen[name], np.float64) for name in encoder.observed}
        if encoder.pools_goals:
            swapped = seen | {ACHIEVED: seen[DESIRED], DESIRED: seen[ACHIEVED]}
            seen = {name: np.concatenate([seen[name], swapped[name]]) for name in seen}
        boxes = {name: space for name in seen if isinstance(space := spaces[name], Box)}
        scales = {
            name: field_scale(name, space, seen[name], holds_bytes(space)) for name, space in boxes.items()
        }
        scales = {name: scale for name, scale in scales.items() if scale.words}
        if not scales:
            return
        width, columns = encoder.width, encoder.flatten.columns
        shift = np.zeros(width)
        divisor = np.ones(width)
        follows = np.zeros(width, bool)
        groups = np.arange(width)
        followed = []

        def in_row(values: np.ndarray) -> np.ndarray:
            return flat(encoder.pictures["obs"].apply(values) if len(encoder.model_shape) > 1 else values)

        for name, scale in scales.items():
            for whole, part in [(shift, scale.shift), (divisor, scale.divisor), (follows, scale.follows)]:
                whole[columns[name]] = in_row(part[None])[0]
            groups[columns[name]][in_row(scale.shares[None])[0]] = width + columns[name].start
            followed += [in_row(seen[name])[:, follows[columns[name]]]] if scale.follows.any() else []
        encoder.normalizer = AutoScale(
            shift, divisor, follows, np.unique(groups[follows], return_inverse=True)[1]
        )
        if followed:
            encoder.normalizer.stats.update(np.hstack(followed))
        words = "; ".join(scale.words for scale in scales.values())
        self._say(f"{words}. --no-auto-scale turns this off", "observations")

    def _say(self, words: str, what: str) -> None:
        hint = (
            f" A Model that scales them itself must declare scales_{what} = True."
            if self._has_own_model
            else ""
        )
        self.notes.append(f"Scaling: {words}.{hint}")

    def _scale_rewards(self, encoder: Encoder) -> None:
        scale = encoder.reward_scale = RewardScale()
        scale.update(rewards := np.array(self._sample.rewards))
        are_summed = isinstance(self._config, OnlineConfig) and self._config.sums_rewards
        # With the zeros, as sparse rewards do not add up to much.
        size = np.sqrt(np.square(rewards / scale.unit).mean()) if are_summed and rewards.size else 0
        scale.damping = max(float(f"{SUM_DAMPING * size:.2g}"), MEMORY_DAMPING if encoder.memory else 1)
        if scale.divisor != 1:
            self._say_divisor(scale)

    def _update(self, scale: RewardScale, rewards: np.ndarray) -> None:
        before = scale.unit
        scale.update(rewards)
        if scale.unit != before:
            self._say_divisor(scale)

    def _say_divisor(self, scale: RewardScale) -> None:
        self.notes.append(
            f"Scaling: for learning, rewards are divided by {scale.divisor:g}; scores stay in their own "
            "units. --no-auto-scale turns this off."
        )

    def _watch(self, obs: np.ndarray) -> None:
        if abs(obs).max() > OUTGROWN:
            self._watches = False
            warnings.warn(
                f"observations have grown to {abs(obs).max():.3g}, far beyond those of the first steps, and "
                "are not scaled for that; a new run with --wrap ObsNorm may learn better",
                stacklevel=1,
            )
