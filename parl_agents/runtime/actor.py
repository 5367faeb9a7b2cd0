"""The Actor plays; what it sees always has a leading lane axis, one lane per copy of the environment."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parl_agents.config import COUNT, LANES, checked
from parl_agents.core import Batch, Row, State
from parl_agents.data.specs import ArraySpec, spec_bytes
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.lookup import EnvSource
from parl_agents.envs.spaces import Fields
from parl_agents.envs.task import Task
from parl_agents.errors import InputError
from parl_agents.resources import require_memory
from parl_agents.runtime.episodes import Tape, join_episodes, pad

ALL = slice(None)  # every lane
STEP_OVERHEAD_BYTES = 1000  # of the dict and arrays of one step


def draw_seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    """Seeds from a million up, so that `evaluate`, which counts from small ones, plays fresh episodes."""
    return rng.integers(1_000_000, 2**31, count)


def step_spec(encoder: Encoder) -> dict[str, ArraySpec]:
    obs, flag = ArraySpec(encoder.shape, "float32"), ArraySpec((), "bool")
    spec = {"obs": obs, "action": encoder.actions.spec, "reward": ArraySpec((), "float32"), "next_obs": obs}
    return spec | {"terminated": flag, "truncated": flag}


def check_rollout_fits(encoder: Encoder, steps: int, lanes: int, fix: str) -> None:
    """Refuse a `collect` that memory could not hold. The steps exist twice while they are stacked."""
    size = steps * (2 * lanes * spec_bytes(step_spec(encoder)) + STEP_OVERHEAD_BYTES)
    require_memory(size, f"a rollout of {steps:,} steps of {lanes} environments", fix)


class Actor:
    """Steps `num_envs` copies of `env` with `policy`, a function from a batch of observations to actions.

    Observations are encoded for a network, and discrete actions count from 0; `spec` describes one step.
    With `raw`, steps hold observations and rewards from before the encoder's statistics, as replay should.
    If the encoder has a memory, `remember` gives the next one from a batch of observations. What `collect`
    and `play_episodes` return has passed through `finish`.
    """

    def __init__(
        self,
        env: EnvSource | Task,
        policy: Callable[..., np.ndarray],
        num_envs: int = 1,
        observers: Sequence[Callable[[Batch], Any]] = (),
        seed: int | None = None,
        encoder: Encoder | None = None,
        raw: bool = False,
        remember: Callable[[np.ndarray], np.ndarray] | None = None,
        finish: Callable[[Batch], Batch] = dict,
    ) -> None:
        self.task = env if isinstance(env, Task) else Task(env)
        self.policy, self.observers = policy, list(observers)
        self.num_envs = checked("num_envs", num_envs, LANES)
        self.encoder = encoder or Encoder.for_task(self.task, images=True)
        self.rng = np.random.default_rng(None if seed is None else [seed, 1])
        self.spec, self.raw = step_spec(self.encoder), raw
        self._remember, self._finish = remember if self.encoder.memory else None, finish
        self._pool: Any = None
        self._obs: np.ndarray | None = None  # as steps hold it; None until `run` has begun its episodes
        self._discounted = np.zeros(self.num_envs)
        self._steps, self._episodes = 0, list[Row]()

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
        check_rollout_fits(self.encoder, steps, self.num_envs, "collect fewer at a time")
        return self._finish(_stack([self._step(options) for _ in range(steps)]))

    def play_episodes(self, padded: bool = True) -> Batch:
        """One whole new episode in every lane: obs, action, reward and `live`, as [time, lanes, ...].

        After a lane's episode has ended, `live` is false and the rest is 0. Unless `padded`, obs and action
        hold only the live steps, a row each. Observers never get padding: for them that lane plays on, and
        what it has not finished by the last step is marked as truncated.
        """
        if self.observers:
            self._open_pool()
        self._pool, self._obs = self._pool or self.task.episode_pool(self.num_envs, training=True), None
        waves = draw_seeds(self.rng, self.num_envs).reshape(-1, self._pool.size)
        episodes = self._finish(join_episodes([self._play_wave(seeds) for seeds in waves]))
        return pad(episodes) if padded else episodes

    def take_tally(self) -> tuple[int, list[Row]]:
        """The steps taken, and the named numbers of each episode that ended, since the last call."""
        tally = self._steps, self._episodes
        self._steps, self._episodes = 0, []
        return tally

    def take_progress(self) -> tuple[int, list[float]]:
        """The same, with only each episode's raw return."""
        steps, episodes = self.take_tally()
        return steps, [episode["train_return"] for episode in episodes]

    def state_dict(self) -> State:
        """The random state, and how to play each unfinished episode again."""
        state: State = {"random": self.rng.bit_generator.state}
        if self._obs is not None:
            state["playing"] = {"pool": self._pool.state_dict(), "obs": self._obs, "return": self._discounted}
        return state

    def load_state_dict(self, state: State) -> None:
        """Carry on mid-episode. If the environment does not repeat itself, warn and begin new ones."""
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
        """Close the environments. The next call opens new ones."""
        if self._pool:
            self._pool.close()
        self._pool = self._obs = None

    def _open_pool(self) -> None:
        self.close()
        self._pool = self.task.pool(self.num_envs, training=True)

    def _step(self, options: dict[str, Any]) -> Batch:
        if self._obs is None or (self._pool.was_interrupted() and not self._rejoin()):
            self._open_pool()
            self._discounted = np.zeros(self.num_envs)
            self._obs = self._encode(self._pool.reset(draw_seeds(self.rng, self.num_envs)), ALL)
        obs, action = self._obs, self._choose(self._obs, options)
        fields, reward, terminated, truncated = self._pool.step(self.encoder.decode(action))
        self._obs = next_obs = self._encode(self._with_memory(fields, obs), ALL)
        reward, ended = self._scaled(reward, ALL), terminated | truncated
        self._steps += self.num_envs
        if ended.any():
            self._obs = self._restart(next_obs, ended, learn=True)
            self._episodes += [numbers for _, numbers in self._pool.take_episodes()]
        return self._publish(obs, action, reward, next_obs, terminated, truncated)

    def _play_wave(self, seeds: np.ndarray) -> Batch:
        live, tape, numbers = np.ones(len(seeds), bool), Tape(self.spec, len(seeds)), dict[int, Row]()
        obs, self._discounted = self._encode(self._pool.reset(seeds), live), np.zeros(len(seeds))
        while live.any():
            action, moving = self._choose(obs, {}), live | bool(self.observers)
            fields, reward, terminated, truncated = self._pool.step(self.encoder.decode(action), moving)
            reward, ended = self._scaled(reward, live), terminated | truncated
            tape.add(obs, action, reward, live)
            live = live & ~ended
            before, obs = obs, self._encode(self._with_memory(fields, obs), live)
            if self.observers:
                cut = truncated | (~ended & ~live.any())
                self._publish(before, action, reward, obs, terminated, cut)
                numbers = dict(self._pool.take_episodes()) | numbers
                obs = self._restart(obs, ended, learn=False)
        episodes = tape.episodes()
        self._steps += len(episodes["obs"])
        self._episodes += [row for _, row in sorted((dict(self._pool.take_episodes()) | numbers).items())]
        return episodes

    def _rejoin(self) -> bool:
        """After an evaluation has used the only environment, play the unfinished episode again."""
        return self.task.repeats and self._pool.replay(self._pool.state_dict())

    def _with_memory(self, fields: Fields, before: np.ndarray) -> Fields:
        if self._remember is None:
            return fields
        return fields | {"memory": self._remember(self.encoder.normalize(before) if self.raw else before)}

    def _choose(self, obs: np.ndarray, options: dict[str, Any]) -> np.ndarray:
        spec = self.spec["action"]
        action = np.asarray(
            self.policy(self.encoder.normalize(obs) if self.raw else obs, **options), spec.dtype
        )
        if action.shape != (len(obs), *spec.shape):
            raise InputError(
                f"the policy returned actions of shape {action.shape}; it must return one for each lane, "
                f"{(len(obs), *spec.shape)}"
            )
        return action

    def _encode(self, fields: Fields, learn: np.ndarray | slice | None) -> np.ndarray:
        return self.encoder.arrange(fields, learn) if self.raw else self.encoder.encode(fields, learn)

    def _restart(self, obs: np.ndarray, ended: np.ndarray, learn: bool) -> np.ndarray:
        """A copy of `obs` with the start of a new episode in the lanes that have `ended`."""
        fresh = self._encode(self._pool.restart(np.flatnonzero(ended)), ended if learn else None)
        obs = obs.copy()
        obs[ended], self._discounted[ended] = fresh[ended], 0
        return obs

    def _publish(
        self, obs: np.ndarray, action: np.ndarray, reward: np.ndarray, *outcome: np.ndarray
    ) -> Batch:
        step = dict(zip(self.spec, (obs, action, reward.astype(np.float32), *outcome), strict=True))
        for observer in self.observers:
            observer(step)
        return step

    def _scaled(self, reward: np.ndarray, lanes: np.ndarray | slice) -> np.ndarray:
        if self.encoder.reward_discount is None:
            return reward
        self._discounted = self._discounted * self.encoder.reward_discount + reward
        self.encoder.statistics["return"].update(self._discounted[lanes])
        return reward if self.raw else self.encoder.scale_reward(reward)


def _stack(steps: list[Batch]) -> Batch:
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}
