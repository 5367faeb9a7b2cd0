"""Wrappers that know about Atari games: named actions, lives and the console's memory."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

from parl_agents.config import up_to
from parl_agents.envs.outcomes import one_number
from parl_agents.envs.wrappers.base import ObservationWrapper, Reset, Step, Wrapper
from parl_agents.errors import InputError

NOOP = 0
MAX_NOOPS = 10_000
FIRE_ATTEMPTS = 3


def action_names(env: gym.Env) -> list[str]:
    """The game's name for each action; empty unless it names them."""
    game: Any = env.unwrapped
    named = isinstance(env.action_space, Discrete) and hasattr(game, "get_action_meanings")
    return list(game.get_action_meanings()) if named else []


def own_frameskip(env: gym.Env) -> int | tuple[int, int]:
    """How many frames the emulator plays per step. ale-py has no public name for this."""
    return getattr(env.unwrapped, "_frameskip", 1)


def is_atari(env: gym.Env) -> bool:
    return hasattr(env.unwrapped, "ale")


def frame_rate(env: gym.Env) -> float | None:
    """An Atari game's steps in a second. Its metadata says 30, whatever it skips."""
    return 60 / float(np.mean(own_frameskip(env))) if is_atari(env) else None


def _require_lives(wrapper: Wrapper) -> None:
    if not hasattr(getattr(wrapper.unwrapped, "ale", None), "lives"):
        raise InputError(
            f"{type(wrapper).__name__} reads an Atari game's lives from env.unwrapped.ale, which "
            f"{type(wrapper.unwrapped).__name__} does not have. Leave it out."
        )


def _lives(env: gym.Env) -> int:
    return env.unwrapped.ale.lives()  # type: ignore[attr-defined]


class NoopReset(Wrapper):
    """Start each episode with a random number of no-ops, drawn from the environment's generator.

    Args:
        env: An environment whose action 0 is named NOOP, as in Atari games.
        noop_max: The greatest number of no-ops, up to 10,000. The least is 1.
    """

    def __init__(self, env: gym.Env, noop_max: int = 30) -> None:
        super().__init__(env, noop_max=noop_max)
        self.noop_max = up_to(MAX_NOOPS).check("NoopReset's noop_max", noop_max)
        if action_names(env)[:1] != ["NOOP"]:
            raise InputError(
                "NoopReset needs a discrete action 0 that does nothing, as in Atari games. Leave it out, "
                "or give the environment a get_action_meanings() whose first entry is 'NOOP'."
            )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        obs, info = self.env.reset(seed=seed, options=options)
        for _ in range(self.np_random.integers(1, self.noop_max + 1)):
            obs, _, terminated, truncated, info = self.env.step(NOOP)
            if terminated or truncated:
                obs, info = self.env.reset(options=options)
        return obs, info


class EpisodicLife(Wrapper):
    """End the episode at each lost life.

    `reset` restarts the game only when the game is over, or when it is given a seed or options.

    Args:
        env: An Atari game with discrete actions.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        _require_lives(self)
        if not isinstance(env.action_space, Discrete):
            raise InputError("EpisodicLife needs discrete actions; make the game with continuous=False")
        self.lives = 0
        self.game_over = True

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.game_over = terminated or truncated
        before, self.lives = self.lives, _lives(self)
        # Some games show no lives for a few frames before they end; the last life waits for that end.
        return obs, reward, terminated or 0 < self.lives < before, truncated, info

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        restart = self.game_over or seed is not None or bool(options)
        if not restart:
            obs, _, terminated, truncated, info = self.env.step(NOOP)
            restart = terminated or truncated
        if restart:
            obs, info = self.env.reset(seed=seed, options=options)
        self.lives = _lives(self)
        self.game_over = False
        return obs, info


class FireReset(Wrapper):
    """Press FIRE after each reset, for games that wait for it.

    Args:
        env: An environment with an action named FIRE.
        on_life_loss: Whether to take a no-op and press FIRE after each lost life too. A policy that was
            trained under `EpisodicLife` never had to do so itself, and in a whole game it could wait for
            ever.
    """

    def __init__(self, env: gym.Env, on_life_loss: bool = False) -> None:
        super().__init__(env, on_life_loss=on_life_loss)
        names = action_names(env)
        if "FIRE" not in names:
            raise InputError(
                "FireReset needs an action named FIRE, but this environment has "
                f"{names or 'no named actions'}. Leave it out."
            )
        if on_life_loss:
            _require_lives(self)
        self.fire = names.index("FIRE")
        self.on_life_loss = on_life_loss

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        obs, info = self.env.reset(seed=seed, options=options)
        for _ in range(FIRE_ATTEMPTS):
            obs, _, terminated, truncated, info = self.env.step(self.fire)
            if not (terminated or truncated):
                break
            obs, info = self.env.reset(options=options)
        return obs, info

    def step(self, action: Any) -> Step:
        if not self.on_life_loss:
            return self.env.step(action)
        lives = _lives(self)
        obs, reward, terminated, truncated, info = self.env.step(action)
        if 0 < _lives(self) < lives:
            for press in (NOOP, self.fire):
                if not (terminated or truncated):
                    obs, more, terminated, truncated, info = self.env.step(press)
                    reward = one_number(reward, "the reward") + one_number(more, "the reward")
        return obs, reward, terminated, truncated, info


class EveryFrame(Wrapper):
    """Turn the emulator's own frame skip off, so that MaxAndSkip can see the frames that it pools."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        env.unwrapped._frameskip = 1  # type: ignore[attr-defined]


class Ram(ObservationWrapper):
    """Give the console's 128 bytes as a (128, 1, 1) float32 array, unscaled.

    Args:
        env: An Atari game that was made with `obs_type="ram"`.
    """

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        space = self._observed_box()
        if space.shape != (128,):
            raise InputError(
                f"Ram needs the console's memory, of shape (128,), but observations are {space.shape}. "
                'Make the game with obs_type="ram".'
            )
        self.observation_space = Box(self.observation(space.low), self.observation(space.high))

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.array(observation, np.float32).reshape(128, 1, 1)
