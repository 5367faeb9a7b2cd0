"""Scaling a run's observations, actions and rewards, and saying what was scaled."""

import warnings
from collections.abc import Callable

import numpy as np

from parl_agents.config import OnlineConfig
from parl_agents.core import Batch
from parl_agents.deploy import folding
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.probe import Sample
from parl_agents.envs.scaling import FieldScale, RewardUnit, field_scale
from parl_agents.envs.wrappers.normalization import RunningMeanStd
from parl_agents.runtime.plan import Plan
from parl_agents.runtime.trained import TrainedAgent

OUTGROWN = 300  # an encoded value this large was not foreseen
# The policy and the value share a memory, and the gradient of large values would drown the policy's.
MEMORY_DAMPING = 16
# A value sums many rewards, and a small network takes long to reach a large sum.
SUM_DAMPING = 8


class Units:
    """`notes` holds what has yet to be said."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.notes = plan, list[str]()
        self._is_automatic = isinstance(plan.config, OnlineConfig) and plan.config.auto_scale
        self._watches = False  # for observations that outgrow what `choose` saw

    def choose(self, trained: TrainedAgent, sample: Sample) -> None:
        """For a new run. A Model that does its own scaling is left to it, or all would be scaled twice."""
        encoder, header = trained.encoder, self._plan.header
        if not isinstance(self._plan.config, OnlineConfig):
            return
        # An outside algorithm's own network is written for these rules, and need not show that it is.
        model = None if ":" in header["algo"] and not header["model"] else trained.alg.model
        self._scale_actions(encoder, model)
        if self._is_automatic and "obs" not in encoder.statistics:
            self._watches = True
            self._scale_observations(encoder, model, sample)
        if self._is_automatic and encoder.reward_discount is None:
            self._scale_rewards(encoder, np.array(sample.rewards))

    def inherit(self, encoder: Encoder, sample: Sample) -> None:
        """For a run that starts from another's weights, and so keeps the units that those have."""
        if encoder.reward_unit:
            self.reconsider(encoder, sample)
        elif self._is_automatic and encoder.reward_discount is None:
            self._scale_rewards(encoder, np.array(sample.rewards))

    def reconsider(self, encoder: Encoder, sample: Sample) -> None:
        """For a run whose environment has changed: its earlier rewards say nothing of those to come."""
        if unit := encoder.reward_unit:
            unit.count, unit.squares = 0, 0.0
            self._observe(unit, np.array(sample.rewards))

    def finisher(self, encoder: Encoder, raw: bool) -> Callable[[Batch], Batch]:
        """What each batch of an actor goes through."""

        def finish(steps: Batch) -> Batch:
            if self._watches:
                latest = steps["obs"][-1].reshape(-1, *encoder.shape)
                self._watch(encoder.normalize(latest) if raw else latest)
            if encoder.reward_unit is None:
                return steps
            self._observe(encoder.reward_unit, steps["reward"])
            return steps if raw else steps | {"reward": encoder.scale_reward(steps["reward"])}

        return finish

    def _scale_actions(self, encoder: Encoder, model: object) -> None:
        actions = encoder.actions
        centre, radius = actions.own_range()
        if actions.is_scaled or not (centre.any() or (radius != 1).any()):  # the algorithm may have chosen
            return
        if model is None or not folding.speaks_real_units(model, encoder):
            actions.centre, actions.radius = centre, radius
            low, high = (centre - radius).min(), (centre + radius).max()
            self.notes.append(
                f"Scaling: the network's -1 to 1 spans each action's own range, within {low:g} to {high:g}."
            )

    def _scale_observations(self, encoder: Encoder, model: object, sample: Sample) -> None:
        seen = {name: np.array(sample.seen[name], np.float64) for name in encoder.observed}
        scales = {name: field_scale(name, encoder.spaces.fields[name], seen[name]) for name in seen}
        words = "; ".join(scale.words for scale in scales.values() if scale.words)
        if not words:
            return
        rescaling = {part: _arranged(encoder, scales, part) for part in ("shift", "divisor", "follows")}
        touched = rescaling["follows"] | (rescaling["divisor"] != 1) | (rescaling["shift"] != 0)
        if model is not None and not folding.takes_plain_input(model, encoder, touched):
            self._watches = False
            warnings.warn(
                "the observations are not of unit scale, but the Model works on them before its first "
                "Linear or Conv2D layer, so it gets them unscaled. If it does not scale them itself, add "
                "--wrap ObsNorm",
                stacklevel=1,
            )
            return
        encoder.rescaling = rescaling
        if count := int(rescaling["follows"].sum()):
            stats = encoder.statistics["followed"] = RunningMeanStd(epsilon=0, shape=(count,))
            groups, shares = np.arange(encoder.width), _arranged(encoder, scales, "shares")
            for columns in encoder.columns().values():
                groups[columns][shares[columns]] = encoder.width + columns.start
            rescaling["groups"] = np.unique(groups[rescaling["follows"]], return_inverse=True)[1]
            stats.update(_followed_values(encoder, scales, seen))
        self.notes.append(f"Scaling: {words}. --no-auto-scale turns this off.")

    def _scale_rewards(self, encoder: Encoder, rewards: np.ndarray) -> None:
        unit = encoder.reward_unit = RewardUnit()
        unit.observe(rewards)
        are_summed = isinstance(self._plan.config, OnlineConfig) and self._plan.config.sums_rewards
        # With the zeros, as sparse rewards do not add up to much.
        size = np.sqrt(np.square(rewards / unit.unit).mean()) if are_summed and rewards.size else 0
        unit.damping = max(float(f"{SUM_DAMPING * size:.2g}"), MEMORY_DAMPING if encoder.memory else 1)
        if unit.unit * unit.damping != 1:
            self._say_divisor(unit)

    def _observe(self, unit: RewardUnit, rewards: np.ndarray) -> None:
        before = unit.unit
        unit.observe(rewards)
        if unit.unit != before:
            self._say_divisor(unit)

    def _say_divisor(self, unit: RewardUnit) -> None:
        self.notes.append(
            f"Scaling: for learning, rewards are divided by {unit.unit * unit.damping:g}; scores stay in "
            "their own units. --no-auto-scale turns this off."
        )

    def _watch(self, obs: np.ndarray) -> None:
        if abs(obs).max() > OUTGROWN:
            self._watches = False
            warnings.warn(
                f"observations have grown to {abs(obs).max():.3g}, far beyond those of the first steps, and "
                "are not scaled for that; a new run with --wrap ObsNorm may learn better",
                stacklevel=1,
            )


def _arranged(encoder: Encoder, scales: dict[str, FieldScale], part: str) -> np.ndarray:
    """One of the FieldScales' arrays, for all the values that a network gets."""
    if encoder.spaces.is_one_array:
        return encoder.in_network_order(getattr(scales["obs"], part)[None]).ravel()
    neutral = {"shift": 0.0, "divisor": 1.0, "follows": False, "shares": False}[part]
    values = np.full(encoder.width, neutral)
    for name, columns in encoder.columns().items():
        if scales[name].words:
            values[columns] = getattr(scales[name], part).ravel()
    return values


def _followed_values(
    encoder: Encoder, scales: dict[str, FieldScale], seen: dict[str, np.ndarray]
) -> np.ndarray:
    if encoder.spaces.is_one_array:
        values = encoder.in_network_order(seen["obs"])
        return values.reshape(len(values), -1)[:, encoder.rescaling["follows"]]
    followed = {name: scale.follows for name, scale in scales.items() if scale.follows.any()}
    return np.concatenate([seen[name][:, follows] for name, follows in followed.items()], axis=1)
