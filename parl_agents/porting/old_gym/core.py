"""The base classes that a user's environments and wrappers derive from."""

from typing import Any

from parl_agents.envs.legacy import with_info
from parl_agents.porting.notes import called_by_user, note
from parl_agents.porting.old_gym import seeding
from parl_agents.porting.old_gym.generation import current


class Env:
    metadata: Any = {"render.modes": [], "render_modes": []}  # noqa: RUF012
    reward_range = (-float("inf"), float("inf"))
    spec: Any = None
    render_mode: Any = None
    action_space: Any = None
    observation_space: Any = None
    _np_random: Any = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if current.is_old and not cls.__module__.startswith(("parl.", "parl_agents.", "gym.")):
            note("old-env-class")
            for name in ("reset", "step", "seed", "render"):  # before gym 0.9.6, these had an underscore
                if f"_{name}" in vars(cls) and getattr(cls, name) is getattr(Env, name):
                    setattr(cls, name, vars(cls)[f"_{name}"])

    def __class_getitem__(cls, types: Any) -> Any:
        return cls

    @property
    def np_random(self) -> Any:
        if self._np_random is None:
            self._np_random = seeding.np_random()[0]
        return self._np_random

    @np_random.setter
    def np_random(self, generator: Any) -> None:
        self._np_random = generator

    @property
    def unwrapped(self) -> Any:
        return self

    def seed(self, seed: int | None = None) -> list[int]:
        self._np_random, seed = seeding.np_random(seed)
        return [seed]

    def reset(self, *, seed: int | None = None, return_info: bool = False, options: Any = None) -> Any:
        if seed is not None:
            Env.seed(self, seed)

    def step(self, action: Any) -> Any:
        raise NotImplementedError

    def render(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError

    def close(self) -> None:
        pass

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *details: Any) -> None:
        self.close()


class _Inherited:
    """An attribute that is the wrapped environment's, until the wrapper sets its own."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, wrapper: Any, owner: type) -> Any:
        return self if wrapper is None else getattr(wrapper.env, self._name, None)


class Wrapper(Env):
    metadata = _Inherited()
    reward_range: Any = _Inherited()
    spec = _Inherited()
    render_mode = _Inherited()
    action_space = _Inherited()
    observation_space = _Inherited()
    np_random: Any = _Inherited()

    def __init__(self, env: Any = None, new_step_api: bool = False) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        value = getattr(self.env, name)
        if called_by_user():
            note("wrapper-attribute")
        return value

    def __repr__(self) -> str:
        return f"<{type(self).__name__}{self.env}>"

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def seed(self, seed: int | None = None) -> Any:
        return self.env.seed(seed)

    def reset(self, *arguments: Any, **options: Any) -> Any:
        return self.env.reset(*arguments, **options)

    def step(self, action: Any) -> Any:
        return self.env.step(action)

    def render(self, *arguments: Any, **options: Any) -> Any:
        return self.env.render(*arguments, **options)

    def close(self) -> Any:
        return self.env.close()


class ObservationWrapper(Wrapper):
    def observation(self, observation: Any) -> Any:
        return self._observation(observation)

    def reset(self, *arguments: Any, **options: Any) -> Any:
        result = self.env.reset(*arguments, **options)
        obs, info = with_info(result, self.env.observation_space)
        return self.observation(obs) if obs is result else (self.observation(obs), info)

    def step(self, action: Any) -> Any:
        obs, *rest = self.env.step(action)
        return self.observation(obs), *rest


class RewardWrapper(Wrapper):
    def reward(self, reward: Any) -> Any:
        return self._reward(reward)

    def step(self, action: Any) -> Any:
        obs, reward, *rest = self.env.step(action)
        return obs, self.reward(reward), *rest


class ActionWrapper(Wrapper):
    def action(self, action: Any) -> Any:
        return self._action(action)

    def step(self, action: Any) -> Any:
        return self.env.step(self.action(action))


class TimeLimit(Wrapper):
    def __init__(self, env: Any, max_episode_steps: int | None = None, new_step_api: bool = False) -> None:
        super().__init__(env)
        self._max_episode_steps = max_episode_steps or env.spec.max_episode_steps
        self._elapsed_steps = 0

    def reset(self, *arguments: Any, **options: Any) -> Any:
        self._elapsed_steps = 0
        return self.env.reset(*arguments, **options)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._elapsed_steps += 1
        if self._max_episode_steps is None or self._elapsed_steps < self._max_episode_steps:
            return result
        obs, reward, ended, *_, info = result
        if len(result) == 5:
            return obs, reward, ended, True, info
        return obs, reward, True, (info or {}) | {"TimeLimit.truncated": not ended}
