"""Reading the environment's own reward from under its wrappers.

That is the reward of the innermost layer that returns one number. Wrappers may scale, clip or shape it for
learning, which must not affect scores and recordings.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from parl_agents.envs import introspection
from parl_agents.envs.outcomes import is_one_number, one_number


class RewardTap:
    """Replaces one layer's `step`, and sums its rewards. Adding a wrapper would renumber the layers."""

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
            self.total = self.total + np.asarray(reward, np.float64).ravel()
            self.gives_numbers = True
        elif not self._rows and is_one_number(reward):
            self.total = self.total + one_number(reward, "the reward")
            self.gives_numbers = True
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
    """Return the environment's taps, innermost first."""
    return [layer.step for layer in introspection.layers(env) if isinstance(layer.step, RewardTap)]


def take_reward(taps: list[RewardTap], otherwise: Any) -> Any:
    """The environment's own reward since the last call."""
    reward = otherwise
    for each in reversed(taps):
        if each.gives_numbers:
            reward = each.total
        each.total = 0.0
        each.steps = 0
    return reward
