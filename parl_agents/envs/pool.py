"""Copies of an environment stepped together. Every array has a leading lane axis, one lane per copy."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

from parl_agents.core import Row
from parl_agents.data.fields import check_finite, check_shape
from parl_agents.envs.monitor import Monitor
from parl_agents.envs.spaces import Fields, Spaces
from parl_agents.errors import InputError

Step = tuple[Fields, np.ndarray, np.ndarray, np.ndarray]  # obs, reward, terminated, truncated


class EnvPool:
    """Never resets by itself, so the observation that ends an episode is the true final one."""

    def __init__(self, envs: list[gymnasium.Env], monitors: list[Monitor], spaces: Spaces) -> None:
        self.envs, self.monitors, self.spaces, self.size = envs, monitors, spaces, len(envs)
        self._obs = {name: np.zeros((self.size, *s.shape), s.dtype) for name, s in spaces.fields.items()}
        self._discrete = isinstance(spaces.action, gymnasium.spaces.Discrete)
        self._lengths = [0] * self.size  # of whole games, in the wrapped environment's steps
        # How each lane's episode began and the actions since: enough to play it again on resume.
        self._starts: list[dict[str, Any]] = [{} for _ in envs]
        self._actions: list[list[Any]] = [[] for _ in envs]

    def reset(self, seeds: Sequence[int]) -> Fields:
        for lane, seed in enumerate(seeds):
            self._begin(lane, {"seed": int(seed)})
            self._lengths[lane] = 0
        return self._observe()

    def restart(self, lanes: np.ndarray) -> Fields:
        """Begin a new episode in these lanes, carrying on their random streams."""
        for lane in lanes:
            self._begin(lane, {"random_state": self.envs[lane].unwrapped.np_random.bit_generator.state})
        return self._observe()

    def step(self, actions: np.ndarray, live: np.ndarray | None = None) -> Step:
        """Step every lane. To play whole games, pass the lanes still `live`; the rest stand still."""
        reward = np.zeros(self.size)
        terminated, truncated = np.zeros(self.size, bool), np.zeros(self.size, bool)
        chosen = actions.tolist() if self._discrete else actions
        for lane in range(self.size) if live is None else np.flatnonzero(live).tolist():
            self._actions[lane].append(chosen[lane])
            self._lengths[lane] += 1
            # The environment gets a copy, which it may change.
            action = chosen[lane] if self._discrete else chosen[lane].copy()
            obs, reward[lane], terminated[lane], truncated[lane], _ = self.envs[lane].step(action)
            if live is not None and terminated[lane] and not self.monitors[lane].ended:
                obs, terminated[lane] = self.envs[lane].reset()[0], False  # only a life was lost
            self._store(lane, obs)
        if not math.isfinite(reward.sum()):
            raise InputError("the environment returned a NaN or infinite reward; mend its step()")
        return self._observe(), reward, terminated, truncated

    def take_episodes(self) -> list[tuple[int, Row]]:
        """The lane and the numbers of each episode that ended since the last call. Returns are raw."""
        ended: list[tuple[int, Row]] = []
        for lane, monitor in enumerate(self.monitors):
            while monitor.finished_returns:
                ended.append((lane, _numbers(monitor.finished_returns.pop(0), self._lengths[lane])))
                self._lengths[lane] = 0
        return ended

    def state_dict(self) -> dict[str, Any]:
        actions = [np.array(taken, self.spaces.action.dtype) for taken in self._actions]
        return {"starts": list(self._starts), "actions": actions, "obs": self._observe()}

    def replay(self, state: dict[str, Any]) -> bool:
        """Play the unfinished episodes again. Return whether each arrived where it was saved."""
        for lane, (start, actions) in enumerate(zip(state["starts"], state["actions"], strict=True)):
            if "random_state" in start:
                self.envs[lane].reset(seed=0)  # gives it a generator to restore into
                self.envs[lane].unwrapped.np_random.bit_generator.state = start["random_state"]
            self._begin(lane, start)
            self._lengths[lane] = len(actions)
            for action in actions.tolist() if self._discrete else actions:
                self._actions[lane].append(action)
                obs, _, terminated, truncated, _ = self.envs[lane].step(action)
                self._store(lane, obs)
                if terminated or truncated:
                    self.take_episodes()
                    return False
        return all(np.array_equal(self._obs.get(name, ()), saved) for name, saved in state["obs"].items())

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _begin(self, lane: int, start: dict[str, Any]) -> None:
        self._starts[lane], self._actions[lane] = start, []
        self._store(lane, self.envs[lane].reset(seed=start.get("seed"))[0])

    def _store(self, lane: int, obs: Any) -> None:
        # Copied at once, because some environments reuse one buffer.
        for name, value in (("obs", obs),) if "obs" in self._obs else self.spaces.split(obs).items():
            column = self._obs[name]
            shape = value.shape if isinstance(value, np.ndarray) else np.shape(value)
            if shape != column.shape[1:] and not (shape == () and column[lane].size == 1):
                label, by = f"the environment's {name}", "but its observation_space says"
                check_shape(label, shape, column.shape[1:], "Make the two agree.", by)
            column[lane] = value

    def _observe(self) -> Fields:
        for name, column in self._obs.items():
            check_finite(name, column, "Mend the environment's observations.")
        return {name: column.copy() for name, column in self._obs.items()}


class NativePool:
    """Gymnasium's own vector environment, for one episode per lane.

    It resets a finished lane on the next step; what that lane does afterwards is ignored.
    """

    def __init__(self, env: gymnasium.vector.VectorEnv) -> None:
        self.env, self.size = env, env.num_envs
        self._returns, self._lengths = np.zeros(self.size), np.zeros(self.size, int)

    def reset(self, seeds: Sequence[int]) -> Fields:
        self._returns, self._lengths = np.zeros(self.size), np.zeros(self.size, int)
        return {"obs": self.env.reset(seed=int(seeds[0]))[0]}

    def step(self, actions: np.ndarray, live: np.ndarray) -> Step:
        obs, reward, terminated, truncated, _ = self.env.step(actions)
        reward = reward * live
        self._returns += reward
        self._lengths += live
        return {"obs": obs}, reward, terminated & live, truncated & live

    def take_episodes(self) -> list[tuple[int, Row]]:
        return list(enumerate(map(_numbers, self._returns.tolist(), self._lengths.tolist())))

    def close(self) -> None:
        self.env.close()


Pool = EnvPool | NativePool


def _numbers(raw_return: float, length: int) -> Row:
    return {"train_return": raw_return, "episode_length": length}
