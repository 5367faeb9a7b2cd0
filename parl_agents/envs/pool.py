"""Copies of an environment stepped together. Every array has a leading lane axis, one lane per copy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import gymnasium
import numpy as np

from parl_agents.core import Row, State
from parl_agents.envs import insides
from parl_agents.envs.actions import Action, Actions
from parl_agents.envs.masks import as_flags, offered_mask
from parl_agents.envs.monitor import Monitor
from parl_agents.envs.observations import Observations
from parl_agents.envs.outcomes import final_numbers, note_successes, one_number
from parl_agents.envs.own_reward import take_reward, taps_in
from parl_agents.envs.single import Borrowed
from parl_agents.envs.spaces import Fields, Spaces
from parl_agents.envs.wrappers.atari import is_atari
from parl_agents.errors import EnvFault, InputError

Step = tuple[Fields, np.ndarray, np.ndarray, np.ndarray]  # obs, reward, terminated, truncated


class Pool(Protocol):
    """Enough to play one whole episode in each lane."""

    size: int

    def reset(self, seeds: Sequence[int]) -> Fields: ...

    def step(self, action: Action, live: np.ndarray) -> Step: ...

    def take_episodes(self) -> list[tuple[int, Row]]: ...

    def close(self) -> None: ...


@dataclass
class _Game:
    """An episode as it is scored. In Atari, that is all of its lives."""

    length: int = 0  # in the wrapped environment's steps
    total: float = 0.0  # of the environment's own reward
    successes: dict[str, bool] = field(default_factory=dict)


class EnvPool:
    """Never resets by itself, so the observation that ends an episode is the true final one.

    If it is `masked`, its observations have one more field, "mask". With `own_rewards`, `step` gives
    the environment's own rewards, and not its wrappers'.
    """

    def __init__(
        self,
        envs: list[gymnasium.Env],
        monitors: list[Monitor],
        spaces: Spaces,
        masked: bool = False,
        own_rewards: bool = False,
    ) -> None:
        self.envs, self.monitors, self.size = envs, monitors, len(envs)
        self.actions, self._obs = Actions(spaces), Observations(spaces, self.size)
        self._allowed = np.ones((self.size, self.actions.options), bool) if masked else None
        self._games = [_Game() for _ in envs]
        self._own_rewards, self._taps = own_rewards, [taps_in(env) for env in envs]
        self.rewards_differ = False  # whether a wrapper has been seen to change one
        self._ended: list[tuple[int, Row]] = []
        # How each lane's episode began and the actions since: enough to play it again on resume.
        self._starts: list[State] = [{} for _ in envs]
        self._taken: list[list[Action]] = [[] for _ in envs]  # a batch each, of which the lane has a row
        self._generators: list[str] | None = None
        self._has_lives = is_atari(envs[0])

    def reset(self, seeds: Sequence[int]) -> Fields:
        for lane, seed in enumerate(seeds):
            self._games[lane] = _Game()
            self._begin(lane, {"seed": int(seed)})
        return self._observe()

    def restart(self, lanes: Sequence[int] | np.ndarray) -> Fields:
        """Begin a new episode in these lanes, carrying on their random streams."""
        for lane in lanes:
            self._generators = self._generators or insides.generator_paths(self.envs[lane])
            generators = insides.at_paths(self.envs[lane], self._generators)
            self._begin(lane, {"generators": {path: insides.state_of(g) for path, g in generators.items()}})
        return self._observe()

    def step(self, action: Action, live: np.ndarray | None = None) -> Step:
        """Step every lane. To play whole games, pass the lanes still `live`; the rest stand still."""
        reward = np.zeros(self.size)
        terminated, truncated = np.zeros(self.size, bool), np.zeros(self.size, bool)
        lanes = range(self.size) if live is None else np.flatnonzero(live).tolist()
        if self._allowed is not None and not self._allows(action, self._allowed)[lanes].all():
            raise InputError("the policy chose an action that the mask forbids; wrap its Model in `masked`")
        rows = self.actions.rows(action)
        for lane in lanes:
            if live is None:  # a whole game is never resumed
                self._taken[lane].append(action)
            reward[lane], terminated[lane], truncated[lane] = self._advance(
                lane, rows[lane], live is not None
            )
        if not math.isfinite(reward.sum()):
            raise EnvFault("the environment returned a NaN or infinite reward; mend its step()")
        return self._observe(), reward, terminated, truncated

    def take_episodes(self) -> list[tuple[int, Row]]:
        """The lane and the numbers of each episode that ended since the last call. Returns are its own."""
        ended, self._ended = self._ended, []
        return sorted(ended, key=lambda pair: pair[0])

    def was_interrupted(self) -> bool:
        """Whether a borrowed environment has since played for someone else."""
        env = self.monitors[0].env
        return isinstance(env, Borrowed) and env.was_interrupted

    def state_dict(self) -> State:
        actions = []
        for lane, batches in enumerate(self._taken):
            taken = {
                name: np.array([self.actions.named(batch)[name][lane] for batch in batches], part.dtype)
                for name, part in self.actions.parts.items()
            }
            actions.append(taken.get("action", taken))
        return {"starts": list(self._starts), "actions": actions, "obs": self._observe()}

    def replay(self, state: State) -> bool:
        """Play the unfinished episodes again. Return whether each arrived where it was saved."""
        for lane, (start, taken) in enumerate(zip(state["starts"], state["actions"], strict=True)):
            if not self._replay_lane(lane, start, self.actions.named(taken)):
                self._ended = []
                return False
        now = self._observe()
        return all(np.array_equal(now.get(name, ()), saved) for name, saved in state["obs"].items())

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _replay_lane(self, lane: int, start: State, taken: Fields) -> bool:
        if "generators" in start:
            self.envs[lane].reset(seed=0)  # gives it generators to restore into
            for path, generator in insides.at_paths(self.envs[lane], list(start["generators"])).items():
                try:
                    insides.set_state(generator, start["generators"][path])
                except (LookupError, TypeError, ValueError):  # the environment has another kind now
                    return False
        self._games[lane] = _Game()
        self._begin(lane, start)
        for index in range(len(next(iter(taken.values())))):
            row = {name: values[index : index + 1] for name, values in taken.items()}
            if not self._is_possible(row, lane):
                return False
            batch = {name: np.broadcast_to(v, (self.size, *v.shape[1:])) for name, v in row.items()}
            self._taken[lane].append(batch)
            if any(self._advance(lane, self.actions.rows(row.get("action", row))[0], whole_game=False)[1:]):
                return False
        return True

    def _is_possible(self, row: Fields, lane: int) -> bool:
        boxes = self.actions.boxes.items()
        is_inside = all(((box.low <= row[name]) & (row[name] <= box.high)).all() for name, box in boxes)
        return is_inside and (self._allowed is None or self._allows(row, self._allowed[lane : lane + 1])[0])

    def _allows(self, action: Action, allowed: np.ndarray) -> Any:
        return np.take_along_axis(allowed, self.actions.chosen_options(action), axis=1).all(axis=1)

    def _advance(self, lane: int, action: Any, whole_game: bool) -> tuple[float, bool, bool]:
        obs, reward, terminated, truncated, info = self.envs[lane].step(action)
        if type(reward) is not float:
            reward = one_number(reward, "the reward")
        own, game = reward, self._games[lane]
        if self._taps[lane]:
            own = take_reward(self._taps[lane], reward)
            self.rewards_differ |= not math.isclose(own, reward, rel_tol=1e-6)
        game.length += 1
        game.total += own
        if info:
            note_successes(info, game.successes)
        if terminated or truncated:
            if self.monitors[lane].ended or truncated or not self._has_lives:
                numbers = episode_numbers(game.total, game.length) | final_numbers(info, game.successes)
                self._ended.append((lane, numbers))
                self._games[lane] = _Game()
            elif whole_game:
                (obs, info), terminated = self.envs[lane].reset(), False  # only a life was lost
        self._obs.store(lane, obs)
        if self._allowed is not None:
            given = None if terminated else offered_mask(self.envs[lane], obs, info)
            self._allowed[lane] = as_flags(given, self.actions, at_end=terminated or truncated)
        return own if self._own_rewards else reward, terminated, truncated

    def _begin(self, lane: int, start: State) -> None:
        self._starts[lane], self._taken[lane] = start, []
        obs, info = self.envs[lane].reset(seed=start.get("seed"))
        if self._taps[lane]:
            self._taps[lane] = taps_in(self.envs[lane])  # a borrowed environment may have been made anew
            earned = take_reward(self._taps[lane], 0.0)
            if self._games[lane].length:  # the game goes on, after a lost life
                self._games[lane].total += earned
        self._obs.store(lane, obs)
        if self._allowed is not None:
            self._allowed[lane] = as_flags(offered_mask(self.envs[lane], obs, info), self.actions)

    def _observe(self) -> Fields:
        return (
            self._obs.copy() if self._allowed is None else self._obs.copy() | {"mask": self._allowed.copy()}
        )


def episode_numbers(total: float, length: int) -> Row:
    return {"train_return": total, "episode_length": length}
