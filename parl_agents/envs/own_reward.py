"""The environment's own reward: that of the innermost layer which gives one number.

Wrappers may scale, clip or shape it for learning. Scores and recordings must not see that.
"""

from collections.abc import Iterable
from typing import Any

import gymnasium
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker

from parl_agents.envs import insides
from parl_agents.envs.outcomes import is_one_number, one_number


class RewardTap:
    """Takes the place of one layer's `step`, and adds up its rewards. A wrapper would renumber the layers."""

    def __init__(self, step: Any) -> None:
        self._step, self.total, self.gives_numbers = step, 0.0, False

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        result = self._step(*arguments, **options)
        reward = result[1] if isinstance(result, tuple | list) and len(result) in (4, 5) else None
        if is_one_number(reward):
            self.total += one_number(reward, "the reward")
            self.gives_numbers = True
        return result


def tap(layers: Iterable[Any]) -> None:
    for layer in layers:
        if hasattr(layer, "__dict__") and not isinstance(layer.step, RewardTap):
            layer.step = RewardTap(layer.step)


def tap_inside(env: gymnasium.Env) -> None:
    """For an environment that the user has wrapped. What `gymnasium.make` built counts as one layer."""
    layers = insides.layers(env)
    made = [
        place for place, layer in enumerate(layers) if isinstance(layer, PassiveEnvChecker | OrderEnforcing)
    ]
    if len(layers) > 1:
        tap(layers[min(made, default=0) :])


def taps_in(env: gymnasium.Env) -> list[RewardTap]:
    """Innermost first."""
    return [layer.step for layer in insides.layers(env) if isinstance(layer.step, RewardTap)]


def take_reward(taps: list[RewardTap], otherwise: float) -> float:
    """The environment's own reward since the last call."""
    reward = otherwise
    for each in reversed(taps):
        if each.gives_numbers:
            reward, each.total = each.total, 0.0
    return reward
