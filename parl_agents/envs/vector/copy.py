"""One copy of an ordinary environment, with its wrappers, as a SyncVecEnv plays it."""

import math
from contextlib import suppress
from typing import Any

import gymnasium
import numpy as np

from parl_agents.envs import introspection
from parl_agents.envs.actions import Action, Actions
from parl_agents.envs.masks import as_flags, mask_reader
from parl_agents.envs.monitor import Monitor
from parl_agents.envs.outcomes import episode_statistics, note_successes, one_number
from parl_agents.envs.own_reward import take_reward, taps_in
from parl_agents.envs.vector.base import Options, Traits
from parl_agents.envs.vector.failures import Guard
from parl_agents.envs.wrappers.atari import is_atari
from parl_agents.errors import ENV_FAILURES, NotFinite
from parl_agents.generators import (
    GLOBAL_GENERATORS,
    PrivateStreams,
    derived_seed,
    fingerprint,
    set_state,
    state_of,
)
from parl_agents.types import Row, State


class EnvCopy:
    """One environment, with its latest `obs` and `mask`.

    `start` and `taken` are enough to replay the unfinished episode. `skips` are the numbers of extra resets
    before the first episode and before each later one. If the environment goes through a list of episodes,
    they give each copy different ones.
    """

    def __init__(
        self, env: gymnasium.Env, monitor: Monitor, options: Options, actions: Actions, skips: tuple[int, int]
    ) -> None:
        self.env = env
        self.monitor = monitor
        self._options = options
        self._actions = actions
        self._skips = skips
        self._has_lives = is_atari(env)
        shared = (
            [*GLOBAL_GENERATORS, *introspection.module_generators(env)] if options.private_streams else []
        )
        self._guard = Guard(options.timeout, PrivateStreams(0, shared) if shared else None)
        self._masks = mask_reader(env) if options.masked is not False and actions.counts else None
        self._taps = taps_in(env)
        self._generator_paths = list[str]()
        self._traits = Traits()
        self.obs: Any = None
        self.mask: np.ndarray | None = None
        self.start: State = {}
        self.taken: list[Action] = []  # a batch each, of which this copy has a row
        self._new_game()

    def begin(self, start: State) -> None:
        """Begin an episode from `start["seed"]`, or without one from the generators' current state."""
        self.start = start
        self.taken = []
        seed = start.get("seed")
        if seed is not None:
            self._new_game()
        if self._guard.streams:
            self._guard.streams.seed(start.get("streams") or seed or 0)
        what = "reset()" if seed is None else f"reset(seed={seed})"
        for _ in range(self._skips[0]):
            self._guard(what, self.monitor.reset, seed=seed)
        self._skips = self._skips[1], self._skips[1]
        self.obs, info = self._guard(what, self.env.reset, seed=seed)
        if self._taps:
            self._taps = taps_in(self.env)  # a borrowed environment may have been made anew
            earned = take_reward(self._taps, 0.0)
            if self._length:  # the game goes on, after a lost life
                self._total += earned
        if self._masks:
            given = self._guard("action_masks()", self._masks.read, info)
            if given is None and self._options.masked is None:
                self._masks = None
            else:
                self.mask = as_flags(given, self._actions)

    def next_start(self) -> State:
        """Return a `start` that continues this copy's random streams."""
        self._generator_paths = self._generator_paths or introspection.generator_paths(self.env)
        generators = introspection.at_paths(self.env, self._generator_paths)
        start: State = {"generators": {path: state_of(generator) for path, generator in generators.items()}}
        if self._guard.streams:
            start["streams"] = derived_seed(self.start.get("streams", self.start.get("seed")))
        return start

    def restore_generators(self, start: State) -> bool:
        """False if the environment has other kinds of generator now."""
        self._guard("reset(seed=0)", self.env.reset, seed=0)  # gives it generators to restore into
        self._new_game()
        try:
            for path, generator in introspection.at_paths(self.env, list(start["generators"])).items():
                set_state(generator, start["generators"][path])
        except (LookupError, TypeError, ValueError):
            return False
        return True

    def step(self, action: Any, whole_game: bool) -> tuple[float, bool, bool, Row | None]:
        """Return the reward, terminated, truncated, and any ended game's statistics over all its lives."""
        self.obs, reward, terminated, truncated, info = self._guard("step()", self.env.step, action)
        own = reward = reward if type(reward) is float else one_number(reward, "the reward")
        if not math.isfinite(reward):
            raise NotFinite("the environment returned a NaN or infinite reward; mend its step()")
        if self._taps:
            own = self._own_reward(reward)
        self._length += 1
        self._total += own
        if info:
            note_successes(info, self._successes)
        statistics = None
        if terminated or truncated:
            if self.monitor.game_ended or truncated or not self._has_lives:
                statistics = episode_statistics(self._total, self._length, info, self._successes)
                self._new_game()
            elif whole_game:  # only a life was lost
                self.obs, info = self._guard("reset()", self.env.reset)
                terminated = False
        if self._masks:
            given = None if terminated else self._guard("action_masks()", self._masks.read, info)
            self.mask = as_flags(given, self._actions, at_end=bool(terminated or truncated))
        return reward if self._options.training else own, terminated, truncated, statistics

    def traits(self) -> Traits:
        own = introspection.at_paths(self.env, introspection.generator_paths(self.env))
        streams = self._guard.streams
        return self._traits._replace(
            normalizers=introspection.running_statistics(self.env),
            uses_shared_generators=not streams or streams.was_used(),
            random_states=[
                *map(fingerprint, map(state_of, own.values())),
                *(streams.fingerprints() if streams else ()),
            ],
        )

    def abandon(self) -> None:
        """Close the environment after a failure, and ignore any failure of closing it."""
        with suppress(*ENV_FAILURES):
            self._guard("close()", self.env.close)

    def _new_game(self) -> None:
        self._length = 0
        self._total = 0.0
        self._successes: dict[str, bool] = {}

    def _own_reward(self, wrapped: float) -> float:
        frames = self._taps[0].steps
        own = take_reward(self._taps, wrapped)
        if frames > self._traits.frame_skip and not self._length:  # later, a wrapper may add steps of its own
            self._traits = self._traits._replace(frame_skip=frames)
        if not (self._traits.rewards_differ or math.isclose(own, wrapped, rel_tol=1e-6)):
            self._traits = self._traits._replace(rewards_differ=True)
        return own
