"""The innermost wrapper of every environment that a run plays."""

from typing import Any

import gymnasium
import numpy as np

from parl_agents.envs import introspection
from parl_agents.envs.legacy import five_values
from parl_agents.envs.outcomes import one_number
from parl_agents.errors import EnvFault
from parl_agents.generators import reseed


class Monitor(gymnasium.Wrapper):
    """Applies the time limit, and records rendered frames before any other wrapper changes them.

    It also seeds the generators that the environment's own `reset` does not seed. Otherwise copies would all
    have the same episodes, or no episode could be reproduced. Rewards, exceptions and attributes pass through
    unchanged.
    """

    def __init__(self, env: gymnasium.Env, step_cap: int) -> None:
        super().__init__(env)
        self._step_cap = step_cap
        self._steps = 0
        self._unseeded: list[str] | None = None  # the paths of those generators, from the first seed on
        self.game_ended = False
        self.new_frames: list[np.ndarray] | None = None  # give it a list to have them collected

    def __getattr__(self, name: str) -> Any:
        if name == "env" or name.startswith("__"):  # as while it is being copied
            raise AttributeError(name)
        return getattr(self.env, name)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        self.game_ended = False
        self._steps = 0
        given: dict[str, Any] = {"options": options} if options else {}
        result = self.env.reset(seed=None, **given) if seed is None else self._reset_seeded(seed, given)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            result = result, {}  # half ported from gym: it takes a seed but returns the observation alone
        if self.new_frames is not None:
            self.new_frames.append(rendered(self.env))
        return result

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        result = self.env.step(action)
        if not isinstance(result, tuple | list) or len(result) not in (4, 5):
            raise EnvFault("the environment's step() must return obs, reward, terminated, truncated and info")
        obs, reward, terminated, truncated, info = five_values(result)
        if type(terminated) is not bool or type(truncated) is not bool:
            terminated = bool(terminated is not None and one_number(terminated, "terminated"))
            truncated = bool(truncated is not None and one_number(truncated, "truncated"))
        self._steps += 1
        truncated = truncated or self._steps >= self._step_cap
        self.game_ended = terminated or truncated
        if self.new_frames is not None:
            self.new_frames.append(rendered(self.env))
        return obs, reward, terminated, truncated, info

    def _reset_seeded(self, seed: int, given: dict[str, Any]) -> Any:
        seeded = seed_generators(self.env, seed, self._unseeded)
        try:
            result = self.env.reset(seed=seed, **given)
        except LookupError:
            # It uses the seed as an index into stored scenarios. Without a seed, it draws one itself.
            seed_generators(self.env, seed)
            return self.env.reset(seed=None, **given)
        if self._unseeded is None:
            now = introspection.at_paths(self.env, list(seeded))
            self._unseeded = [path for path, generator in now.items() if generator is seeded[path]]
        return result


def seed_generators(env: Any, seed: int, paths: list[str] | None = None) -> dict[str, Any]:
    """Seed the environment's generators at `paths`, or all of them, and return them by path."""
    if paths == []:
        return {}
    if env.unwrapped._np_random is None:  # it would be made on first use, from the system's entropy
        env.unwrapped._np_random = np.random.default_rng(0)
    generators = introspection.at_paths(env, paths or introspection.generator_paths(env))
    for path, generator in generators.items():
        reseed(generator, np.random.default_rng([seed, *path.encode()]))
    return generators


def rendered(env: Any) -> np.ndarray:
    """A copy of the picture; of a vector environment, that of its first row."""
    try:
        frame = env.render()
    except NotImplementedError:
        frame = None
    if introspection.is_vector(env) and np.ndim(frame) == 4:
        frame = frame[0]
    if not (isinstance(frame, np.ndarray) and frame.shape[2:] == (3,) and frame.dtype == np.uint8):
        raise EnvFault("the environment cannot render: render() must return a (height, width, 3) uint8 array")
    return frame.copy()
