"""The innermost wrapper of every environment that a run plays."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from parl_agents.envs.legacy import five_values
from parl_agents.errors import EnvCrash, InputError


class Monitor(gymnasium.Wrapper):
    """Caps episodes, and sees the rewards and frames of the real game before any wrapper changes them."""

    def __init__(self, env: gymnasium.Env, step_cap: int) -> None:
        super().__init__(env)
        self.step_cap = step_cap
        self.viewers: list[Callable[[np.ndarray], None]] = []
        self.finished_returns: list[float] = []
        self.ended = False
        self._steps, self._return = 0, 0.0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        self.ended, self._steps, self._return = False, 0, 0.0
        try:
            result = self.env.reset(seed=seed, **({"options": options} if options else {}))
        except Exception as error:
            raise EnvCrash("the environment raised the exception above in reset()") from error
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            result = result, {}  # half ported from gym: it takes a seed but returns the observation alone
        if self.viewers:
            self._show()
        return result

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        try:
            obs, reward, terminated, truncated, info = five_values(self.env.step(action))
        except Exception as error:
            raise EnvCrash("the environment raised the exception above in step()") from error
        self._steps += 1
        self._return += float(reward)
        truncated = truncated or self._steps >= self.step_cap
        if terminated or truncated:
            self.ended = True
            self.finished_returns.append(self._return)
        if self.viewers:
            self._show()
        return obs, reward, terminated, truncated, info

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
