"""`gym.wrappers` and `gym.vector`: Gymnasium's classes, adapted to old environments and old calls."""

import atexit
import functools
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from parl_agents.envs.legacy import LegacyEnv
from parl_agents.porting.notes import note
from parl_agents.porting.old_gym import core, registration
from parl_agents.porting.old_gym.generation import current
from parl_agents.porting.old_gym.old_api import four_values
from parl_agents.porting.old_gym.spaces import make_lenient
from parl_agents.porting.renamed import WRAPPERS, in_words
from parl_agents.reporting.video import recording


class _Modern(LegacyEnv):
    """An old environment with Gymnasium's API, and the `unwrapped` and `spec` that some wrappers read."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.spec = getattr(env, "spec", None)

    @property
    def unwrapped(self) -> Any:
        return getattr(self.old, "unwrapped", self.old)


class _AdaptedWrapper(core.Wrapper):
    """One of Gymnasium's wrappers, which `build` creates, behind gym's API."""

    build: Callable[..., Any]

    def __init__(self, env: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(env)
        self.modern = type(self).build(_Modern(env), *arguments, **options)
        self.observation_space, self.action_space = self.modern.observation_space, self.modern.action_space
        make_lenient(self.observation_space)
        make_lenient(self.action_space)

    def __getattr__(self, name: str) -> Any:
        modern = vars(self).get("modern")
        return getattr(modern, name) if hasattr(modern, name) else super().__getattr__(name)

    def reset(self, *, seed: int | None = None, return_info: bool = False, options: Any = None) -> Any:
        result = self.modern.reset(seed=seed, options=options)
        return result[0] if current.is_old and not return_info else result

    def step(self, action: Any) -> Any:
        result = self.modern.step(action)
        return four_values(result) if current.is_old else result

    def close(self) -> None:
        self.modern.close()


def _frame_stack(env: Any, num_stack: int, lz4_compress: bool = False) -> Any:
    return gymnasium.wrappers.FrameStackObservation(env, num_stack)


def _resize(env: Any, shape: Any) -> Any:
    return gymnasium.wrappers.ResizeObservation(
        env, (shape, shape) if isinstance(shape, int) else tuple(shape)
    )


def _transform_observation(env: Any, f: Any) -> Any:
    return gymnasium.wrappers.TransformObservation(env, f, env.observation_space)


def _clip_action(env: Any) -> Any:
    """Keep the action space's bounds, which Gymnasium's ClipAction would remove."""
    space = env.action_space
    return gymnasium.wrappers.TransformAction(
        env, lambda action: np.clip(action, space.low, space.high), space
    )


class Monitor(core.Wrapper):
    """Records videos only, no statistics: of episodes 0, 1, 8, 27 and so on, or as `video_callable` says."""

    def __init__(
        self, env: Any, directory: str, video_callable: Any = None, *flags: Any, **options: Any
    ) -> None:
        super().__init__(env)
        self._folder = Path(directory)
        self._video_callable = video_callable
        self.episode_id = -1
        self._video = ExitStack()
        self._add: Any = None  # adds a frame, while an episode is being recorded
        atexit.register(self._video.close)

    def reset(self, *arguments: Any, **options: Any) -> Any:
        self._video.close()
        result = self.env.reset(*arguments, **options)
        self._add = None
        self.episode_id += 1
        if self._video_callable is None:
            is_recorded = round(self.episode_id ** (1 / 3)) ** 3 == self.episode_id
        else:  # False turns recording off
            is_recorded = self._video_callable and self._video_callable(self.episode_id)
        if is_recorded:
            path = self._folder / f"episode-{self.episode_id}-{uuid.uuid4().hex[:6]}.gif"
            self._add = self._video.enter_context(
                recording(path, self.metadata.get("render_fps") or 30, False)
            )
            self._add(self.env.render("rgb_array"))
        return result

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if self._add:
            self._add(self.env.render("rgb_array"))
        return result

    def close(self) -> None:
        self._video.close()
        self._add = None
        self.env.close()


_OLD_SIGNATURES = {
    "FrameStack": _frame_stack,
    "ResizeObservation": _resize,
    "TransformObservation": _transform_observation,
    "TransformReward": lambda env, f: gymnasium.wrappers.TransformReward(env, f),
    "ClipAction": _clip_action,
}


@functools.cache
def wrapper(name: str) -> type:
    if name in WRAPPERS:
        note("old-gym-name", in_words(f"wrappers.{name}", WRAPPERS[name]))
    if own := {"TimeLimit": core.TimeLimit, "Monitor": Monitor}.get(name):
        return own
    build = _OLD_SIGNATURES.get(name) or getattr(gymnasium.wrappers, WRAPPERS.get(name, name))
    return type(name, (_AdaptedWrapper,), {"build": build, "__module__": "gym.wrappers"})


class SyncVectorEnv:
    """Resets an environment in the same step that ends its episode, as gym's did."""

    kind: Any = gymnasium.vector.SyncVectorEnv

    def __init__(self, env_fns: Sequence[Callable[[], Any]], *spaces: Any, **options: Any) -> None:
        makers = [lambda make=make: _Modern(make()) for make in env_fns]
        self._copies = self.kind(makers, autoreset_mode=gymnasium.vector.AutoresetMode.SAME_STEP)
        self._seed: Any = None
        make_lenient(self._copies.single_action_space)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_copies"), name)

    def seed(self, seed: Any = None) -> None:
        note("seed")
        self._seed = seed

    def reset(self, *, seed: Any = None, return_info: bool = False, options: Any = None) -> Any:
        if seed is None:
            seed = self._seed
        self._seed = None
        result = self._copies.reset(seed=seed, options=options)
        return result[0] if current.is_old and not return_info else result

    def step(self, actions: Any) -> Any:
        obs, rewards, terminated, truncated, info = self._copies.step(actions)
        infos = [_info_of(info, index) for index in range(len(rewards))]
        ends = [(own.pop("final_obs", None), own.pop("final_info", None)) for own in infos]
        if not current.is_old:
            if "final_obs" in info:
                info["final_observation"] = info["final_obs"]
                info["final_info"] = np.array([last_info for _, last_info in ends], object)
            return obs, rewards, terminated, truncated, info
        for index, (last_obs, last_info) in enumerate(ends):
            if last_obs is not None:
                infos[index] = (last_info or {}) | {"terminal_observation": last_obs}
        return obs, rewards, terminated | truncated, infos


class AsyncVectorEnv(SyncVectorEnv):
    kind = gymnasium.vector.AsyncVectorEnv


def make_vector(id: str, num_envs: int = 1, asynchronous: bool = True, **arguments: Any) -> Any:
    kind = AsyncVectorEnv if asynchronous else SyncVectorEnv
    return kind([functools.partial(registration.make, id, **arguments)] * num_envs)


def _info_of(info: dict[str, Any], index: int) -> dict[str, Any]:
    """One environment's info. Gymnasium has an array for each key, and under `_key` a mask of who set it."""
    return {
        key: _info_of(value, index) if isinstance(value, dict) else value[index]
        for key, value in info.items()
        if f"_{key}" in info and info[f"_{key}"][index]
    }
