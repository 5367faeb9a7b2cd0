"""The innermost wrapper of every environment that a run plays."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from parl_agents.envs import insides
from parl_agents.envs.legacy import five_values
from parl_agents.envs.outcomes import is_one_number, one_number
from parl_agents.errors import EnvCrash, EnvFault, InputError


class Monitor(gymnasium.Wrapper):
    """Caps episodes, and sees the frames of the real game before any wrapper changes them.

    It seeds the generators that the environment's own `reset` leaves alone, or its copies would either
    play the same episodes or never repeat one.
    """

    def __init__(self, env: gymnasium.Env, step_cap: int) -> None:
        super().__init__(env)
        self.step_cap = step_cap
        self.viewers: list[Callable[[np.ndarray], None]] = []
        self.unseeded: list[str] | None = None  # the paths of those generators, from the first seed on
        self.ended, self._steps = False, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        self.ended, self._steps = False, 0
        seeded = self._seed_generators(seed) if seed is not None and self.unseeded != [] else None
        try:
            result = self.env.reset(seed=seed, **({"options": options} if options else {}))
        except Exception as error:
            raise EnvCrash("the environment raised the exception above in reset()") from error
        if seeded is not None and self.unseeded is None:
            now = insides.at_paths(self.env, list(seeded))
            self.unseeded = [path for path, generator in now.items() if generator is seeded[path]]
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            result = result, {}  # half ported from gym: it takes a seed but returns the observation alone
        if self.viewers:
            self._show()
        return result

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        try:
            result = self.env.step(action)
        except Exception as error:
            raise EnvCrash("the environment raised the exception above in step()") from error
        if not isinstance(result, tuple | list) or len(result) not in (4, 5):
            raise EnvFault("the environment's step() must return obs, reward, terminated, truncated and info")
        obs, reward, terminated, truncated, info = five_values(result)
        if type(reward) is not float and is_one_number(reward):  # a wrapper may make one number of a vector
            reward = one_number(reward, "the reward")
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated = bool(terminated is not None and one_number(terminated, "terminated"))
            truncated = bool(truncated is not None and one_number(truncated, "truncated"))
        self._steps += 1
        truncated = truncated or self._steps >= self.step_cap
        self.ended = terminated or truncated
        if self.viewers:
            self._show()
        return obs, reward, terminated, truncated, info

    def _seed_generators(self, seed: int) -> dict[str, Any]:
        bare = self.env.unwrapped
        if bare._np_random is None:  # it would be made on first use, from the system's entropy
            bare.np_random = np.random.default_rng(0)
        paths = insides.generator_paths(self.env) if self.unseeded is None else self.unseeded
        generators = insides.at_paths(self.env, paths)
        for path, generator in generators.items():
            insides.reseed(generator, np.random.default_rng([seed, *path.encode()]))
        return generators

    def _show(self) -> None:
        try:
            frame: Any = self.env.render()
        except NotImplementedError:
            frame = None
        except Exception as error:
            raise EnvCrash("the environment raised the exception above in render()") from error
        if not (isinstance(frame, np.ndarray) and frame.shape[2:] == (3,) and frame.dtype == np.uint8):
            raise InputError(
                "the environment cannot render: render() must return a (height, width, 3) uint8 array"
            )
        for show in self.viewers:
            show(frame)
