"""Gymnasium's own vector CartPole, which plays many episodes for the cost of a few."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parl_agents.core import Row
from parl_agents.envs.pool import Step, episode_numbers
from parl_agents.envs.spaces import Fields

# One step of it costs about as much as this many single ones.
NATIVE_FROM = 8


def is_native(spec: Any) -> bool:
    """Others' vector environments may reset or truncate differently; this one is known."""
    is_cartpole = getattr(spec, "entry_point", None) == "gymnasium.envs.classic_control.cartpole:CartPoleEnv"
    return is_cartpole and not spec.kwargs and not spec.additional_wrappers


class NativePool:
    """For one episode per lane. It resets a finished lane on the next step, and what follows is ignored."""

    def __init__(self, size: int, step_cap: int) -> None:
        from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

        self.env, self.size = CartPoleVectorEnv(size, step_cap), size
        self._returns, self._lengths = np.zeros(self.size), np.zeros(self.size, int)

    def reset(self, seeds: Sequence[int]) -> Fields:
        self._returns, self._lengths = np.zeros(self.size), np.zeros(self.size, int)
        return {"obs": self.env.reset(seed=int(seeds[0]))[0]}

    def step(self, action: Any, live: np.ndarray) -> Step:
        obs, reward, terminated, truncated, _ = self.env.step(action)
        reward = reward * live
        self._returns += reward
        self._lengths += live
        return {"obs": obs}, reward, terminated & live, truncated & live

    def take_episodes(self) -> list[tuple[int, Row]]:
        return list(enumerate(map(episode_numbers, self._returns.tolist(), self._lengths.tolist())))

    def close(self) -> None:
        self.env.close()
