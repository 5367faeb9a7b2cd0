"""Environments written for gym, 0.26 or older, behind the Gymnasium API.

Shimmy has one adapter for each API and needs gym itself; this one goes by what the environment does.
"""

import inspect
from typing import Any

import gymnasium
from gymnasium import spaces

from parl_agents.errors import EnvFault, InputError


def is_modern(env: Any) -> bool:
    """Whether an environment, or its class, derives from Gymnasium's and takes a seed at reset."""
    kind = env if isinstance(env, type) else type(env)
    return issubclass(kind, gymnasium.Env) and accepts(kind.reset, "seed")


def accepts(function: Any, keyword: str) -> bool:
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def five_values(result: Any) -> Any:
    """Split the old `done` into termination and truncation."""
    if len(result) != 4:
        return result
    obs, reward, done, info = result
    timed_out = bool(done and isinstance(info, dict) and info.get("TimeLimit.truncated"))
    return obs, reward, bool(done) and not timed_out, timed_out, info


def with_info(result: Any, space: Any) -> tuple[Any, dict]:
    """Return the result of `reset` as (obs, info). A Tuple observation can itself look like that pair."""
    is_pair = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
    return result if is_pair and not (isinstance(space, spaces.Tuple) and result in space) else (result, {})


class LegacyEnv(gymnasium.Env):
    def __init__(self, env: Any) -> None:
        if not all(hasattr(env, name) for name in ("reset", "step", "observation_space", "action_space")):
            raise InputError(
                f"{type(env).__name__} is not an environment: it needs reset, step, observation_space "
                "and action_space"
            )
        self.old = env
        self.observation_space = _convert(env.observation_space)
        self.action_space = _convert(env.action_space)
        old = getattr(env, "metadata", {})
        modes = old.get("render_modes") or old.get("render.modes", [])
        fps = old.get("render_fps") or old.get("video.frames_per_second")
        self.metadata = {"render_modes": modes, "render_fps": fps}
        self._draws_on_request = "rgb_array" in modes and not getattr(env, "render_mode", None)
        self.render_mode = "rgb_array" if "rgb_array" in modes else None
        if hasattr(env, "action_masks"):
            self.action_masks = env.action_masks
        # gym's wrappers pass any keyword on, so the innermost environment decides.
        self._seeds_at_reset = accepts(getattr(env, "unwrapped", env).reset, "seed")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        if seed is not None and not self._seeds_at_reset and hasattr(self.old, "seed"):
            self.old.seed(seed)
        result = self.old.reset(seed=seed) if self._seeds_at_reset else self.old.reset()
        return with_info(result, self.observation_space)

    def step(self, action: Any) -> Any:
        return five_values(self.old.step(action))

    def render(self) -> Any:
        return self.old.render(mode="rgb_array") if self._draws_on_request else self.old.render()

    def close(self) -> None:
        if hasattr(self.old, "close"):
            self.old.close()


def _convert(space: Any) -> spaces.Space:
    if isinstance(space, spaces.Space):
        return space
    kinds = {kind.__name__ for kind in type(space).__mro__}
    if "Box" in kinds:
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if "Discrete" in kinds:
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if "MultiDiscrete" in kinds:
        return spaces.MultiDiscrete(space.nvec)
    if "MultiBinary" in kinds:
        return spaces.MultiBinary(space.n)
    if "Tuple" in kinds:
        return spaces.Tuple([_convert(part) for part in space.spaces])
    if "Dict" in kinds:
        return spaces.Dict([(key, _convert(part)) for key, part in space.spaces.items()])
    raise EnvFault(f"the space {space} is not supported; use Box, Discrete, Tuple or Dict")
