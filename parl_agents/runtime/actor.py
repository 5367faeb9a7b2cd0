"""The Actor steps environments with a policy, and returns batches with a row for each environment."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from parl_agents.config import COUNT, NUM_ENVS, checked
from parl_agents.data.replay.n_step import cut_before_gaps
from parl_agents.data.specs import ArraySpec, spec_bytes
from parl_agents.envs.actions import Action
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.introspection import set_attribute
from parl_agents.envs.lookup import EnvSource
from parl_agents.envs.probe import probe
from parl_agents.envs.vector.base import Step, VecEnv, rollout
from parl_agents.errors import InputError
from parl_agents.generators import draw_seeds
from parl_agents.resources import require_memory
from parl_agents.runtime.batches import EpisodeBuffer, close_gaps, join_episodes, pad, stack
from parl_agents.runtime.progress import Played
from parl_agents.transforms.rewards import ReturnScale
from parl_agents.types import Batch, Fields, Row, State

ALL = slice(None)
STEP_OVERHEAD_BYTES = 1000  # of the dict and arrays of one step


def step_spec(encoder: Encoder) -> dict[str, ArraySpec]:
    obs = ArraySpec(encoder.shape, "float32")
    flag = ArraySpec((), "bool")
    spec = {"obs": obs, "action": encoder.actions.spec, "reward": ArraySpec((), "float32"), "next_obs": obs}
    return spec | {"terminated": flag, "truncated": flag}


def check_rollout_fits(encoder: Encoder, steps: int, size: int, fix: str) -> None:
    """Raise an error if a rollout would not fit in memory. Stacking the steps briefly doubles its size."""
    needed = steps * (2 * size * spec_bytes(step_spec(encoder)) + STEP_OVERHEAD_BYTES)
    require_memory(needed, f"a rollout of {steps:,} steps of {size} environments", fix)


def set_env_attribute(task: EnvFactory, envs: VecEnv | None, name: str, value: Any) -> None:
    if task.shared:  # lending records the original value, which evaluation gets back
        task.shared.lend(task.shared.borrower, task.attributes | {name: value})
    if envs:
        envs.call(set_attribute, name, value)
    task.attributes[name] = value


def warn_of_new_episodes(task: EnvFactory) -> None:
    warnings.warn(
        f"{task.name} did not repeat its unfinished episodes, so new ones begin. All that was learned is "
        "kept, but the run will differ from one that never stopped",
        stacklevel=1,
    )


class Actor:
    """Collects experience by stepping several copies of an environment with a policy.

    Observations are encoded for a network, and discrete actions count from 0.

    Some steps are not real transitions, as when a vector environment only resets or a simulator fails. The
    actor leaves those out, unless `with_valid` is true.

    Args:
        env: An environment's id, an environment, a function that makes one, or `run.task`.
        policy: A function from a batch of encoded observations to an action for each row.
        num_envs: The number of copies. A vector environment of a fixed size keeps its own number.
        observers: Functions that are called with each step, such as a replay buffer's `add_batch`. A step is
            a dict of arrays with a row for each environment.
        seed: The seed from which the episodes' seeds are drawn. With None, they differ each time.
        encoder: The `Encoder` of observations and actions. By default one is made for `env`.
        raw: Whether steps hold observations and rewards from before normalisation, as a replay buffer should.
            The policy gets normalised observations either way.
        remember: For a recurrent policy, a function from a batch of observations to the next hidden state. It
            is called only if the encoder has a `memory`.
        finish: A function that is applied to each batch before `collect` or `play_episodes` returns it.
        with_valid: Whether `collect` keeps the steps that are not real transitions. It then adds the field
            "valid", which is false for those. It cannot be combined with observers.

    Attributes:
        spec: The shape and dtype of each field of one step.
        observers: The list of observers, which may be changed between calls.
        num_envs: The number of environments, and so of rows in each step.
    """

    def __init__(
        self,
        env: EnvSource | EnvFactory,
        policy: Callable[..., np.ndarray],
        num_envs: int = 1,
        observers: Sequence[Callable[[Batch], Any]] = (),
        seed: int | None = None,
        encoder: Encoder | None = None,
        raw: bool = False,
        remember: Callable[[np.ndarray], np.ndarray] | None = None,
        finish: Callable[[Batch], Batch] = dict,
        *,
        with_valid: bool = False,
    ) -> None:
        if not isinstance(env, EnvFactory):
            env = EnvFactory(env)
            probe(env)
        self.task = env
        self.policy = policy
        self.observers = list(observers)
        self.num_envs = (env.is_vector and env.fixed_size) or checked("num_envs", num_envs, NUM_ENVS)
        self.encoder = encoder or Encoder.for_task(env, images=True)
        self.rng = np.random.default_rng(None if seed is None else [seed, 1])
        self.spec = step_spec(self.encoder)
        self.raw = raw
        self.played = Played()
        self._seed = seed or 0
        self._with_valid = with_valid
        self._remember = remember
        self._finish = finish
        self._envs: VecEnv | None = None
        self._factory = env  # the one that made `_envs`
        self._obs = np.empty(0)  # the latest observations, encoded
        self._is_mid_episode = False  # whether `collect` has unfinished episodes to continue
        self._discounted = np.zeros(self.num_envs)
        self._leftover: Batch = {}  # valid steps that did not fit in the last rollout
        self._longest_rollout = 0  # the longest that is known to fit in memory

    def run(self, steps: int | None = None, episodes: int | None = None, **options: Any) -> None:
        """Step the environments and pass each step to the observers, until either limit is reached.

        At least one limit is needed. The next call continues the unfinished episodes.

        Args:
            steps: The number of steps to take in each environment.
            episodes: The number of episodes to finish, in all environments together.
            **options: Keyword arguments for the policy.
        """
        if steps is None and episodes is None:
            raise InputError("Actor.run needs a limit: pass steps, episodes or both")
        steps_left = math.inf if steps is None else checked("steps", steps, COUNT)
        episodes_left = math.inf if episodes is None else checked("episodes", episodes, COUNT)
        goal = len(self.played.episodes) + episodes_left
        while steps_left > 0 and len(self.played.episodes) < goal:
            self._collect(1, options)
            steps_left -= 1

    def collect(self, steps: int, **options: Any) -> Batch:
        """Step the environments as `run` does, and return arrays of `[steps, environments, ...]`.

        The fields are obs, action, reward, next_obs, terminated and truncated.

        Args:
            steps: The number of steps to take in each environment.
            **options: Keyword arguments for the policy.
        """
        if not 0 < steps <= self._longest_rollout:
            checked("steps", steps, COUNT)
            check_rollout_fits(self.encoder, steps, self.num_envs, "collect fewer at a time")
            self._longest_rollout = steps
        return self._finish(self._collect(steps, options))

    def play_episodes(self, padded: bool = True) -> Batch:
        """Collect `num_envs` whole new episodes, as arrays of `[time, episodes, ...]`.

        The fields are obs, action, reward and live. After an episode has ended, live is false and the other
        fields are 0.

        Observers never get padding. For them, an environment continues after its episode has ended, and any
        episode that is unfinished at the last step is marked as truncated.

        Args:
            padded: If false, obs and action have no padding: they hold one row for each live step.
        """
        factory = self.task if self.observers else self.task.fastest_form(self.num_envs, whole_episodes=True)
        envs = self._open(factory)
        self._is_mid_episode = False
        missing = self.num_envs
        parts = []
        while missing:  # repeats if there are fewer environments than episodes, or if one fails
            part = self._play_whole(envs, draw_seeds(self.rng, min(missing, envs.size)))
            missing -= part["live"].shape[1]
            if part["live"].size:
                parts.append(part)
        episodes = self._finish(join_episodes(parts))
        return pad(episodes) if padded else episodes

    def take_progress(self) -> tuple[int, list[float]]:
        """Return the step count and the unscaled return of each finished episode, since the last call."""
        steps, episodes = self.played.take()
        return steps, [episode["train_return"] for episode in episodes]

    def set_attr(self, name: str, value: Any) -> None:
        """Set an attribute of every environment, including any that is made later.

        Args:
            name: The attribute, which the environment or one of its wrappers must already have.
            value: The new value. Each environment gets its own copy.
        """
        set_env_attribute(self.task, self._envs, name, value)

    def state_dict(self) -> State:
        """Return the random state, and what is needed to continue each unfinished episode."""
        state: State = {"random": self.rng.bit_generator.state, "attributes": self.task.attributes}
        if self._envs and self._is_mid_episode:
            state["playing"] = {"pool": self._envs.state_dict(), "obs": self._obs, "return": self._discounted}
        return state | {"leftover": self._leftover}

    def load_state_dict(self, state: State) -> None:
        """Continue the saved episodes. If the environment cannot reproduce them, warn and begin new ones.

        Args:
            state: What `state_dict` returned.
        """
        self.rng.bit_generator.state = state["random"]
        self._leftover = state.get("leftover", {})
        self.task.attributes.update(state.get("attributes", {}))
        if playing := state.get("playing"):
            self.close()
            was_vector = "starts" not in playing["pool"]
            envs = self._open(self._for_rollouts() if was_vector else self.task)
            self._is_mid_episode = envs.restore(playing["pool"])
            self._obs = playing["obs"]
            self._discounted = playing["return"]
            if not self._is_mid_episode:
                warn_of_new_episodes(self.task)

    def close(self) -> None:
        """Close the environments. The next call opens new ones."""
        envs = self._envs
        self._envs = None
        self._is_mid_episode = False
        if envs:
            envs.close()

    def _for_rollouts(self) -> EnvFactory:
        return self.task.fastest_form(self.num_envs, whole_episodes=False) if self._with_valid else self.task

    def _open(self, factory: EnvFactory) -> VecEnv:
        if self._envs is None or factory is not self._factory:
            self.close()
            self._envs = factory.make(self.num_envs, training=True, seed=self._seed)
            self._factory = factory
        return self._envs

    def _collect(self, steps: int, options: dict[str, Any]) -> Batch:
        if self._with_valid and self.observers:
            raise InputError("observers take only real transitions; build the actor without with_valid")
        if not (self._envs and self._is_mid_episode and self._envs.rejoin()):
            envs = self._open(self._for_rollouts())
            if envs.size < self.num_envs:
                raise InputError("--single-env has one environment, so this algorithm needs --num-envs 1")
            self._start(envs, draw_seeds(self.rng, self.num_envs), ALL)
        assert self._envs
        wanted = 1 if self._with_valid else steps * self.num_envs
        count = len(self._leftover.get("reward", ()))
        stream = self._steps(self._envs, options)
        taken = list[Batch]()
        self._is_mid_episode = False  # so that a run which fails in this loop resumes with new episodes
        while len(taken) < (steps if self._with_valid else 0) or count < wanted:
            transition, step = next(stream)
            taken.append(transition)
            count += int(np.count_nonzero(step.valid))
            self.played.episodes += step.episodes.values()
        self._is_mid_episode = True
        if self._with_valid:
            self.played.steps += count
            return cut_before_gaps(stack(taken))
        self.played.steps += wanted
        return self._publish(taken, steps)

    def _publish(self, taken: list[Batch], steps: int) -> Batch:
        """Drop the invalid steps, pass the rest to the observers, and return them as a rollout."""
        if taken:
            batch = stack(taken)
        else:  # the leftover steps fill this rollout
            batch = {
                name: np.empty((0, self.num_envs, *v.shape[1:]), v.dtype)
                for name, v in self._leftover.items()
            }
            batch["valid"] = batch["terminated"]
        if self._leftover or not batch["valid"].all():
            batch, self._leftover = close_gaps(batch, self._leftover, steps, self.num_envs)
        batch.pop("valid", None)
        for time in range(steps if self.observers else 0):
            for observer in self.observers:
                observer({name: values[time] for name, values in batch.items()})
        return batch

    def _play_whole(self, envs: VecEnv, seeds: list[int]) -> Batch:
        live = np.arange(envs.size) < len(seeds)
        buffer = EpisodeBuffer(self.spec, envs.size)
        self._start(envs, seeds, live)
        episodes = dict[int, Row]()
        taken = []
        for transition, step in self._steps(envs, {}, None if self.observers else len(seeds)):
            live = live & step.valid
            buffer.add(transition["obs"], transition["action"], transition["reward"], live)
            episodes.update(pair for pair in step.episodes.items() if live[pair[0]])
            live = live & ~(step.terminated | step.truncated)
            if self.observers:
                taken.append(transition)
            if not np.count_nonzero(live):
                break
        if taken:
            taken[-1]["truncated"] = ~taken[-1]["terminated"]
            self._publish(taken, sum(int(each["valid"].sum()) for each in taken) // self.num_envs)
        played = buffer.episodes(sorted(episodes))
        self.played.steps += len(played["obs"])
        self.played.episodes += [episodes[index] for index in sorted(episodes)]
        return played

    def _start(self, envs: VecEnv, seeds: list[int], learn: np.ndarray | slice) -> None:
        """Reset the environments. The rows in `learn` update the observation statistics."""
        self._discounted = np.zeros(envs.size)
        self._obs = self._encode(envs.reset(seeds), learn)

    def _steps(
        self, envs: VecEnv, options: dict[str, Any], episodes: int | None = None
    ) -> Iterator[tuple[Batch, Step]]:
        """Yield each step twice: as an encoded transition, and as the VecEnv returned it."""
        chosen = np.empty(0)

        def act(fields: Fields) -> Action:
            nonlocal chosen
            chosen = self._choose(options)
            return self.encoder.actions.decode(chosen)

        for _, _, step in rollout(envs, act, episodes):
            obs = self._obs
            ended = step.terminated | step.truncated
            learn = ALL if episodes is None else step.valid & ~ended
            self._obs = next_obs = self._encode(step.final_obs, learn, self._next_memory(obs, step.valid))
            reward = self._scaled(step.reward, step.valid, ended)
            if step.obs is not step.final_obs:
                restarted = ended | ~step.valid
                self._obs = next_obs.copy()
                self._obs[restarted] = self._encode(step.obs, ended)[restarted]
            transition: Batch = {
                "obs": obs,
                "action": chosen,
                "reward": reward.astype(np.float32),
                "next_obs": next_obs,
                "terminated": step.terminated,
                "truncated": step.truncated,
                "valid": step.valid,
            }
            yield transition, step

    def _choose(self, options: dict[str, Any]) -> np.ndarray:
        spec = self.spec["action"]
        obs = self.encoder.normalize(self._obs) if self.raw else self._obs
        action = np.asarray(self.policy(obs, **options), spec.dtype)
        if action.shape != (len(obs), *spec.shape):
            raise InputError(
                f"the policy returned actions of shape {action.shape}; it must return one for each "
                f"environment, {(len(obs), *spec.shape)}"
            )
        return action

    def _next_memory(self, obs: np.ndarray, goes_on: np.ndarray) -> np.ndarray | None:
        if not (self.encoder.memory and self._remember):
            return None
        return self._remember(self.encoder.normalize(obs) if self.raw else obs) * goes_on[:, None]

    def _encode(
        self, fields: Fields, learn: np.ndarray | slice, memory: np.ndarray | None = None
    ) -> np.ndarray:
        if self.encoder.memory:
            if memory is None:
                memory = np.zeros((len(self._discounted), self.encoder.memory))
            fields = fields | {"memory": memory}
        return self.encoder.encode(fields, learn, self.raw)

    def _scaled(self, reward: np.ndarray, valid: np.ndarray, ended: np.ndarray) -> np.ndarray:
        scale = self.encoder.reward_scale
        if not isinstance(scale, ReturnScale):
            return reward
        returns = self._discounted * scale.discount + reward
        scale.stats.update(returns[valid])
        self._discounted = returns * (valid & ~ended)
        return reward if self.raw else scale.apply(reward)
