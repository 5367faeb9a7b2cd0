"""The Actor plays; what it sees always has a leading lane axis, one lane per copy of the environment."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parl_agents.data.specs import ArraySpec
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.lookup import EnvSource
from parl_agents.envs.task import Task
from parl_agents.errors import InputError
from parl_agents.runtime.config import COUNT, LANES, checked

Batch = dict[str, np.ndarray]
ALL = slice(None)  # every lane


def draw_seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    """Seeds from a million up, so that `evaluate`, which counts from small ones, plays fresh episodes."""
    return rng.integers(1_000_000, 2**31, count)


class Actor:
    """Steps `num_envs` copies of `env` with `policy`, a function from a batch of observations to actions.

    Observations are encoded for a network, and discrete actions count from 0; `spec` describes one step.
    """

    def __init__(
        self,
        env: EnvSource | Task,
        policy: Callable[..., np.ndarray],
        num_envs: int = 1,
        observers: Sequence[Callable[[Batch], Any]] = (),
        seed: int | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.task = env if isinstance(env, Task) else Task(env)
        self.policy, self.observers = policy, list(observers)
        self.num_envs = checked("num_envs", num_envs, LANES)
        self.encoder = encoder or Encoder.for_task(self.task, images=True)
        self.rng = np.random.default_rng(None if seed is None else [seed, 1])
        obs, flag = ArraySpec(self.encoder.shape, "float32"), ArraySpec((), "bool")
        action = (
            ArraySpec((), "int64") if self.encoder.discrete else ArraySpec((self.encoder.act_dim,), "float32")
        )
        self.spec = {"obs": obs, "action": action, "reward": ArraySpec((), "float32"), "next_obs": obs}
        self.spec |= {"terminated": flag, "truncated": flag}
        self._pool: Any = None
        self._obs: np.ndarray | None = None  # None until `run` has begun its episodes
        self._discounted = np.zeros(self.num_envs)
        self._steps, self._returns = 0, list[float]()

    def run(self, steps: int | None = None, episodes: int | None = None, **options: Any) -> None:
        """Feed the observers until `steps` steps of every lane are taken or `episodes` episodes have ended.

        The next call carries on mid-episode. `options` go to the policy.
        """
        if steps is None and episodes is None:
            raise InputError("Actor.run needs a limit: pass steps, episodes or both")
        steps_left = math.inf if steps is None else checked("steps", steps, COUNT)
        episodes_left = math.inf if episodes is None else checked("episodes", episodes, COUNT)
        while steps_left > 0 and episodes_left > 0:
            step = self._step(options)
            steps_left -= 1
            episodes_left -= np.count_nonzero(step["terminated"] | step["truncated"])

    def collect(self, steps: int, **options: Any) -> Batch:
        """Like `run`, and return what the observers saw as arrays of [steps, lanes, ...]."""
        return _stack([self._step(options) for _ in range(steps)])

    def play_episodes(self) -> Batch:
        """One whole new episode in every lane: obs, action, reward and `live`, as [time, lanes, ...].

        After a lane's episode has ended, `live` is false and the reward is 0.
        """
        self._pool = self._pool or self.task.episode_pool(self.num_envs, training=True)
        self._obs, self._discounted = None, np.zeros(self.num_envs)
        fields = self._pool.reset(draw_seeds(self.rng, self.num_envs))
        live, steps = np.ones(self.num_envs, bool), []
        while live.any():
            obs = self.encoder.encode(fields, learn=live)
            action = self.policy(obs)
            fields, reward, terminated, truncated = self._pool.step(self.encoder.decode(action), live)
            steps.append({"obs": obs, "action": action, "reward": self._scaled(reward, live), "live": live})
            live = live & ~(terminated | truncated)
        episodes = _stack(steps)
        self._steps += int(episodes["live"].sum())
        self._returns += self._pool.take_returns()
        return episodes

    def take_progress(self) -> tuple[int, list[float]]:
        """The steps taken, and the raw return of each episode that ended, since the last call."""
        progress = self._steps, self._returns
        self._steps, self._returns = 0, []
        return progress

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"random": self.rng.bit_generator.state}
        if self._obs is not None:
            state["playing"] = {"pool": self._pool.state_dict(), "obs": self._obs, "return": self._discounted}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rng.bit_generator.state = state["random"]
        if playing := state.get("playing"):
            self._open_pool()
            if self._pool.replay(playing["pool"]):
                self._obs, self._discounted = playing["obs"], playing["return"]
            else:
                warnings.warn(
                    f"{self.task.name} did not repeat its unfinished episodes, so new ones begin; "
                    "all that was learned is kept",
                    stacklevel=1,
                )

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        self._pool = self._obs = None

    def _open_pool(self) -> None:
        self.close()
        self._pool = self.task.pool(self.num_envs, training=True)

    def _step(self, options: dict[str, Any]) -> Batch:
        if self._obs is None:
            self._open_pool()
            self._obs = self.encoder.encode(self._pool.reset(draw_seeds(self.rng, self.num_envs)), learn=ALL)
        obs = self._obs
        action = np.asarray(self.policy(obs, **options), self.spec["action"].dtype)
        if action.shape != (self.num_envs, *self.spec["action"].shape):
            raise InputError(
                f"the policy returned actions of shape {action.shape}; it must return one for each lane, "
                f"{(self.num_envs, *self.spec['action'].shape)}"
            )
        fields, reward, terminated, truncated = self._pool.step(self.encoder.decode(action))
        self._obs = next_obs = self.encoder.encode(fields, learn=ALL)
        step = {"obs": obs, "action": action, "reward": self._scaled(reward, ALL).astype(np.float32)}
        step |= {"next_obs": next_obs, "terminated": terminated, "truncated": truncated}
        self._steps += self.num_envs

        ended = terminated | truncated
        if ended.any():
            fresh = self.encoder.encode(self._pool.restart(np.flatnonzero(ended)), learn=ended)
            self._obs = next_obs.copy()
            self._obs[ended], self._discounted[ended] = fresh[ended], 0
            self._returns += self._pool.take_returns()
        for observer in self.observers:
            observer(step)
        return step

    def _scaled(self, reward: np.ndarray, lanes: np.ndarray | slice) -> np.ndarray:
        if self.encoder.reward_discount is None:
            return reward
        self._discounted = self._discounted * self.encoder.reward_discount + reward
        return self.encoder.scale_reward(reward, self._discounted[lanes])


def _stack(steps: list[Batch]) -> Batch:
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}
