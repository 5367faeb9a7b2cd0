"""Seeing under the wrappers, for the environment's own reward: that of the innermost layer with one number.

Wrappers may scale, clip or shape it for learning. Scores and recordings must not see that.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from parl_agents.envs import introspection
from parl_agents.envs.outcomes import is_one_number, one_number


class RewardTap:
    """Takes the place of one layer's `step`, and adds up its rewards. A wrapper would renumber the layers."""

    def __init__(self, layer: Any) -> None:
        self.step = layer.step
        self.gives_numbers = False
        self.steps = 0
        self._rows = layer.num_envs if introspection.is_vector(layer) else None
        self.total: Any = 0.0

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        result = self.step(*arguments, **options)
        reward: Any = result[1] if isinstance(result, tuple | list) and len(result) in (4, 5) else None
        self.steps += 1
        if self._rows and np.size(reward) == self._rows:
            self.total, self.gives_numbers = self.total + np.asarray(reward, np.float64).ravel(), True
        elif not self._rows and is_one_number(reward):
            self.total, self.gives_numbers = self.total + one_number(reward, "the reward"), True
        return result


def tap(layers: Iterable[Any]) -> None:
    for layer in layers:
        if hasattr(layer, "__dict__") and not isinstance(vars(layer).get("step"), RewardTap):
            layer.step = RewardTap(layer)


def tap_inside(env: Any) -> None:
    """For an environment that the user has wrapped. What `gymnasium.make` built counts as one layer."""
    layers = introspection.layers(env)
    made = [
        place for place, layer in enumerate(layers) if isinstance(layer, PassiveEnvChecker | OrderEnforcing)
    ]
    if len(layers) > 1:
        tap(layers[min(made, default=0) :])


def taps_in(env: Any) -> list[RewardTap]:
    """Innermost first."""
    return [layer.step for layer in introspection.layers(env) if isinstance(layer.step, RewardTap)]


def take_reward(taps: list[RewardTap], otherwise: Any) -> Any:
    """The environment's own reward since the last call."""
    reward = otherwise
    for each in reversed(taps):
        if each.gives_numbers:
            reward = each.total
        each.total, each.steps = 0.0, 0
    return reward
