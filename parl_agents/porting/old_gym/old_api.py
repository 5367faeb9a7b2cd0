"""Gymnasium's environments with gym's methods.

Each is a subclass, not a wrapper, so that `env.unwrapped` has the old API too and its state can be set.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces

from parl_agents.envs.opengl import prepare_rendering
from parl_agents.porting.notes import note
from parl_agents.porting.old_gym import core, seeding
from parl_agents.porting.old_gym.generation import current
from parl_agents.porting.old_gym.screen import Screen
from parl_agents.porting.old_gym.spaces import make_lenient


def four_values(result: Any) -> Any:
    obs, reward, terminated, truncated, info = result
    extra = {"TimeLimit.truncated": not terminated} if truncated else {}
    return obs, reward, bool(terminated or truncated), info | extra


@functools.cache
def with_old_api(kind: type) -> type:
    module = "gym." + kind.__module__.removeprefix("gymnasium.")
    return type(kind.__name__, (_OldApi, kind, core.Env), {"__module__": module})


class _OldApi:
    """A mixin that goes before a Gymnasium environment class, and translates gym's calls for it."""

    action_space: Any
    observation_space: Any
    metadata: Any
    _np_random: Any
    five_values = False  # gym 0.25's new_step_api
    _in_gymnasium = False  # an environment may call its own `step`, and expects Gymnasium's
    _next_seed: int | None = None
    _drawing_mode: str | None = None

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._asked_mode = options.pop("render_mode", None)
        self._screen = Screen(type(self).__name__)
        with self._gymnasium() as real:
            real.__init__(*arguments, **options)
        make_lenient(self.action_space)
        make_lenient(self.observation_space)

    @contextmanager
    def _gymnasium(self) -> Iterator[Any]:
        self._in_gymnasium = True
        try:
            yield super()
        finally:
            self._in_gymnasium = False

    @property
    def render_mode(self) -> Any:
        return self._drawing_mode if self._in_gymnasium else self._asked_mode

    @render_mode.setter
    def render_mode(self, mode: Any) -> None:
        if not self._in_gymnasium:
            self._asked_mode = mode

    @property
    def np_random(self) -> Any:
        if not isinstance(self._np_random, seeding.Generator):
            self._np_random = seeding.Generator((self._np_random or np.random.default_rng()).bit_generator)
        return self._np_random

    @np_random.setter
    def np_random(self, generator: Any) -> None:
        self._np_random = generator

    def seed(self, seed: int | None = None) -> list[int]:
        note("seed")
        self._np_random, self._next_seed = seeding.np_random(seed)
        return [self._next_seed]

    def reset(self, *, seed: int | None = None, return_info: bool = False, options: Any = None) -> Any:
        if self._in_gymnasium:
            return super().reset(seed=seed, options=options)  # type: ignore[misc]
        seed = self._next_seed if seed is None else int(seed)
        self._next_seed = None
        with self._gymnasium() as real:
            result = real.reset(seed=seed, options=options)
        if self._asked_mode == "human":
            self._draw("human")
        if return_info or not current.is_old:
            return result
        note("reset")
        return result[0]

    def step(self, action: Any) -> Any:
        if self._in_gymnasium:
            return super().step(action)  # type: ignore[misc]
        with self._gymnasium() as real:
            result = real.step(_fitted(action, self.action_space))
        if self._asked_mode == "human":
            self._draw("human")
        if self.five_values or not current.is_old:
            return result
        note("step")
        return four_values(result)

    def render(self, mode: str | None = None, close: bool = False, **size: Any) -> Any:
        if self._in_gymnasium:
            return super().render()  # type: ignore[misc]
        if close or (mode or self._asked_mode) == self._asked_mode == "human":
            return None  # every step is shown already
        if mode or not self._asked_mode:
            note("render")
        modes = self.metadata.get("render_modes", [])
        if not self._asked_mode and mode in (None, "human") and "ansi" in modes:
            return print(self._draw("ansi"))  # gym's text games had no window
        return self._draw(mode or self._asked_mode or "human")

    def close(self) -> None:
        self._screen.close()
        super().close()  # type: ignore[misc]

    def _draw(self, mode: str) -> Any:
        if mode == "human":
            return self._screen.show(lambda: self._draw("rgb_array"), self.metadata.get("render_fps") or 60)
        self._drawing_mode = mode
        try:
            with self._gymnasium() as real:
                prepare_rendering(self)
                return real.render()
        finally:
            self._drawing_mode = None


def _fitted(action: Any, space: Any) -> Any:
    """The action in the shape and type that Gymnasium expects for the space."""
    if not isinstance(space, spaces.Box | spaces.Discrete) or isinstance(action, int | np.integer):
        return action
    array = np.asarray(action)
    if array.shape != space.shape and array.size == np.prod(space.shape or ()):
        note("action-shape")
        array = array.reshape(space.shape)
    is_choice = isinstance(space, spaces.Discrete) and not array.ndim and array.item() % 1 == 0
    return int(array) if is_choice else array
