"""An environment with its arguments and wrappers: everything needed to make a VecEnv of it."""

import copy
import dataclasses
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from parl_agents.envs import introspection, lookup, own_reward
from parl_agents.envs.actions import Actions
from parl_agents.envs.arguments import with_arguments
from parl_agents.envs.goals import goal_problem
from parl_agents.envs.minigrid import without_mission
from parl_agents.envs.monitor import Monitor
from parl_agents.envs.multi_agent.joint import JointEnv
from parl_agents.envs.multi_agent.roster import Roster
from parl_agents.envs.shared import Borrowed, SharedEnv
from parl_agents.envs.spaces import Spaces
from parl_agents.envs.vector.base import Options, VecEnv
from parl_agents.envs.vector.batched import BatchedVecEnv
from parl_agents.envs.vector.copy import EnvCopy
from parl_agents.envs.vector.failures import ErrorBudget, can_interrupt
from parl_agents.envs.vector.subproc import SubprocVecEnv
from parl_agents.envs.vector.sync import SyncVecEnv
from parl_agents.envs.wrappers.atari import frame_rate
from parl_agents.envs.wrappers.by_name import WrapperSource, parse_wrappers, wrap
from parl_agents.errors import EnvCrash, InputError
from parl_agents.generators import PrivateStreams, derived_seed
from parl_agents.transforms.normalization import DEFAULT_REWARD_DISCOUNT

DEFAULT_STEP_CAP = 10_000
# From this many environments on, an id's vector form is used: for whole episodes, and for rollouts.
VECTOR_EPISODES_FROM, VECTOR_ROLLOUTS_FROM = 8, 64


class Part(NamedTuple):
    """Which of a run's environment copies one process holds."""

    process: int = 0
    processes: int = 1
    first: int = 0
    total: int | None = None  # None if this process has them all


class EnvFactory:
    """Makes VecEnvs of one environment, with its arguments and wrappers.

    The source is either an ordinary environment, which is copied, or a Gymnasium VectorEnv (`is_vector`).
    `args` go to its constructor. With `shared`, all the VecEnvs take turns to use one simulator. `probe`
    fills in the attributes that can only be found by stepping the environment.
    """

    def __init__(
        self,
        source: lookup.EnvSource,
        wrappers: Sequence[WrapperSource] = (),
        max_episode_steps: int | None = None,
        *,
        args: Mapping[str, Any] | None = None,
        masked: bool | None = False,
        workers: int = 0,
        shared: SharedEnv | None = None,
        render: bool = False,
        errors: ErrorBudget | None = None,
        timeout: float | None = None,
    ) -> None:
        self.source = lookup.find(source)
        self.args = dict(args or {})
        self.name = lookup.source_name(source)
        self.title = with_arguments(self.name, args)
        self.masked = masked
        self.workers = workers
        self.shared = shared
        self._render = render
        self.errors = errors or ErrorBudget()
        self.timeout = timeout
        self.attributes: dict[str, Any] = {}  # set on the environments of training
        self.part = Part()
        # Defaults, which `probe` replaces:
        self.repeats = True  # a seed and the same actions repeat an episode
        self.uses_shared_generators = True
        self.takes_turns: str | None = None  # "copy" or "process", if each has its own list of episodes
        self.vector_twin: EnvFactory | None = None  # an id's vector form, if it is the same task
        if self.args and lookup.is_built(self.source):
            raise InputError(
                "this environment is already built, so it takes no env_args; pass its class or id"
            )
        self.spec = self.source if lookup.is_registration(self.source) else None
        # As for gymnasium.make, this argument is the time limit and not the constructor's.
        asked = self.args.pop("max_episode_steps", None) if self.spec else None
        self._limit = max_episode_steps or (asked if isinstance(asked, int) and asked > 0 else None)
        if self.spec and self.spec.entry_point is None:
            self.source = lookup.vector_form(self.spec) or self.source
        self._takes_size = lookup.takes_size(self.source) and "num_envs" not in self.args and not shared
        self._set_wrappers(wrappers)
        self._inspect()

    def make(
        self, size: int, training: bool, seed: int = 0, viewers: Sequence[Callable[[np.ndarray], None]] = ()
    ) -> VecEnv:
        """Make a VecEnv of `size` environments, or of `fixed_size` if that is set.

        Without `training`, rewards and episode ends are the environment's own, and not its wrappers'. `seed`
        seeds the global generators while a constructor runs.
        """
        size = self.fixed_size or size
        options = Options(
            spaces=self.spaces,
            masked=self.masked,
            training=training,
            step_cap=self.step_cap,
            errors=self.errors,
            timeout=self.timeout,
            private_streams=self.uses_shared_generators,
            repeats=self.repeats,
            attributes=self.attributes if training else {},
            viewers=viewers,
        )
        if not self.workers:
            return self._make_here(size, options, seed)
        parts = self.split(size, self.workers)
        makers = [partial(part._make_here, rows.stop - rows.start, options, seed) for part, rows in parts]
        return SubprocVecEnv(makers, [rows for _, rows in parts], options)

    def split(self, size: int, processes: int) -> list[tuple["EnvFactory", slice]]:
        """A factory for each process, with its rows of the `size` environments."""
        shares = np.array_split(np.arange(size), min(processes, size))
        outer = self.part
        parts = []
        for number, rows in enumerate(shares):
            part = copy.copy(self)
            part.part = Part(
                outer.process * len(shares) + number,
                outer.processes * len(shares),
                outer.first + int(rows[0]),
                outer.total or size,
            )
            parts.append((part, slice(int(rows[0]), int(rows[-1]) + 1)))
        return parts

    def fastest_form(self, size: int, whole_episodes: bool) -> "EnvFactory":
        """Return the factory of the id's vector form if that is faster at this size, or else this one."""
        least = VECTOR_EPISODES_FROM if whole_episodes else VECTOR_ROLLOUTS_FROM
        return self.vector_twin if self.vector_twin and size >= least else self

    def vector_form(self) -> "EnvFactory":
        """Return a factory that uses the id's vector entry point."""
        twin = EnvFactory(dataclasses.replace(self.source, entry_point=None), (), self._limit, args=self.args)
        twin.attributes = self.attributes
        twin.uses_shared_generators = self.uses_shared_generators
        return twin

    def _inspect(self) -> None:
        """Make one environment, to see its kind, its spaces and its time limit."""
        if lookup.is_built(self.source) and introspection.is_vector(self.source):
            try:
                # Pickle rather than copy it: a half-made copy closes the original's pipes when it is freed.
                pickle.dumps(CloudpickleWrapper(self.source))
            except Exception:  # it holds processes or C objects, so training and evaluation take turns
                self.shared = self.shared or SharedEnv()
        env = self._simulator(2, 0)
        self.is_vector = introspection.is_vector(env)
        self.lists_rendering = "rgb_array" in ((env.metadata or {}).get("render_modes") or ())
        self.roster: Roster | None = env.unwrapped.roster if isinstance(env.unwrapped, JointEnv) else None
        if self.roster and (self.wrappers or self.reward_discount is not None):
            raise InputError(
                f"{self.name} has several agents, and of --wrap only ObsNorm suits those; apply PettingZoo's "
                "wrappers in the function that makes the environment"
            )
        self._takes_size = self._takes_size and self.is_vector and env.num_envs == 2
        self.fixed_size: int | None = None
        if self.is_vector and not self._takes_size:
            self.fixed_size = env.num_envs
        elif self.shared:
            self.fixed_size = 1
        spec = self.spec or getattr(env, "spec", None)
        applied = min((layer._max_episode_steps for layer in introspection.time_limits(env)), default=None)
        own_limit = getattr(spec, "max_episode_steps", None) or applied
        atari_limit = ((getattr(spec, "kwargs", None) or {}) | self.args).get("max_num_frames_per_episode")
        self.has_limit = bool(self._limit or own_limit or atari_limit)
        self.step_cap: int = self._limit or own_limit or atari_limit or DEFAULT_STEP_CAP
        wrapped = self._wrapped(env if self.is_vector else Monitor(env, self.step_cap), training=True)
        try:
            prefix = "single_" if self.is_vector else ""
            self.spaces = Spaces(
                *(getattr(wrapped, f"{prefix}{role}_space") for role in ("observation", "action"))
            )
            limits = [
                self.step_cap,
                *(layer._max_episode_steps for layer in introspection.time_limits(wrapped)),
            ]
            self.threshold = _threshold(spec, min(limits))
            self.frames_per_second: float = frame_rate(wrapped) or wrapped.metadata.get("render_fps") or 30
            self.goal_problem = goal_problem(wrapped, self.spaces)
            self._check_options(wrapped)
        finally:
            if not self.shared:
                wrapped.close()

    def _check_options(self, env: Any) -> None:
        if self.masked and not Actions(self.spaces).counts:
            raise InputError(
                f"--mask needs discrete actions, but these are {self.spaces.action}; leave it out"
            )
        if self._render and env.render_mode != "rgb_array":
            raise InputError(
                f"{self.name} cannot render: it needs render_mode='rgb_array', listed in its "
                "metadata['render_modes']. Evaluate it without --render and --video"
            )
        if self.shared and self.workers:
            raise InputError(
                "with --single-env, or an object that cannot be copied, the one environment stays in this "
                "process; leave out --workers"
            )
        if self.is_vector and self.workers > 1:
            raise InputError("a vector environment steps its copies itself; leave out --workers, or give 1")
        if self.timeout and not (self.shared or self._render):  # a hang in C code needs a process to kill
            self.workers = self.workers or 1
        elif self.timeout and not can_interrupt():
            raise InputError(
                "here --step-timeout needs a subprocess, which --single-env and watching rule out"
            )

    def _make_here(self, size: int, options: Options, seed: int) -> VecEnv:
        seed = derived_seed(seed, options.training)
        if self.is_vector:
            return BatchedVecEnv(partial(self._vector, size, options, seed), options, self.shared)
        actions = Actions(self.spaces)
        copies = list[EnvCopy]()

        def make_copy(index: int, own_seed: int) -> EnvCopy:
            monitor = Monitor(self._simulator(size, own_seed, options.attributes), self.step_cap)
            monitor.new_frames = [] if options.viewers and not index else None
            env = self._configured(monitor, options)
            return EnvCopy(env, monitor, options, actions, self._skips(index, size))

        def remake(index: int, own_seed: int) -> EnvCopy:
            self._discard_shared()
            return make_copy(index, own_seed)

        try:
            for index in range(size):
                copies.append(make_copy(index, derived_seed(seed, self.part.first + index)))
        except EnvCrash as error:
            if not copies:
                raise
            for made in copies:
                made.env.close()
            raise EnvCrash(
                "making another copy of the environment raised the exception above; if it can exist only "
                "once, add --single-env"
            ) from error.__cause__
        if len({id(introspection.layers(each.monitor)[0]) for each in copies}) < size:
            raise InputError(
                f"{self.name} returns the same environment each time; make a new one, or add --single-env"
            )
        return SyncVecEnv(copies, remake, options)

    def _skips(self, index: int, size: int) -> tuple[int, int]:
        """Return how many resets a copy skips before its first episode, and before each later one."""
        if self.takes_turns == "copy":
            return self.part.first + index, (self.part.total or size) - 1
        if self.takes_turns == "process":
            return self.part.processes - 1 if index else self.part.process, self.part.processes - 1
        return 0, 0

    def _vector(self, size: int, options: Options, seed: int, has_failed: bool) -> Any:
        if has_failed:
            self._discard_shared()
        env = self._simulator(size, derived_seed(seed, self.part.first))
        if self.shared:
            self.shared.lend(None, options.attributes)
        return self._configured(env, options)

    def _discard_shared(self) -> None:
        with suppress(Exception):  # it has failed, so closing it may fail too
            if self.shared:
                self.shared.close()

    def _configured(self, env: Any, options: Options) -> Any:
        wrapped = self._wrapped(env, options.training)
        for name, value in options.attributes.items():
            if not (self.shared and introspection.has_attribute(env, name)):  # `lend` sets those
                introspection.set_attribute(wrapped, name, value)
        return wrapped

    def _wrapped(self, env: Any, training: bool) -> Any:
        wrapped = wrap(env, self.wrappers, training)
        if wrapped is not env:
            own_reward.tap(introspection.layers(wrapped)[len(introspection.layers(env)) - 1 :])
        return wrapped if introspection.is_vector(env) else without_mission(wrapped)

    def _simulator(self, size: int, seed: int, attributes: Mapping[str, Any] | None = None) -> Any:
        if not self.shared:
            with PrivateStreams(seed):
                return self._create({"num_envs": size} if self._takes_size else {})
        can_remake = not lookup.is_built(self.source)
        env = self.shared.hold(self._create, can_remake)
        if introspection.is_vector(env):
            return env
        return Borrowed(self.shared, self._create, can_remake, {} if attributes is None else attributes)

    def _create(self, sizes: Mapping[str, int] | None = None) -> Any:
        args = {**self.args, **(sizes or {})}
        limit = self._limit or getattr(self.spec, "max_episode_steps", None)
        if limit and self._passes_limit():
            args.setdefault("max_episode_steps", limit)
        if self.shared and lookup.is_built(self.source):
            env = lookup.modernised(self.source)
        else:
            env = lookup.create(self.source, args, self._render, self._limit)
        if not (self.spec or isinstance(self.source, type) or isinstance(env, JointEnv)):
            own_reward.tap_inside(env)
        if self._limit:  # Monitor can only cut an episode sooner
            for layer in introspection.time_limits(env):
                layer._max_episode_steps = max(layer._max_episode_steps, self._limit)
        return env

    def _passes_limit(self) -> bool:
        """A vector simulator applies a time limit itself if it takes one, as `gymnasium.make_vec` expects."""
        return lookup.takes_size(self.source) and lookup.has_parameter(self.source, "max_episode_steps")

    def _set_wrappers(self, wrappers: Sequence[WrapperSource]) -> None:
        parsed = parse_wrappers(wrappers)
        arguments = {name: argument for name, argument in parsed if isinstance(name, str)}
        # These two keep statistics, so the Encoder applies them once to all copies together.
        self.normalize_obs = "ObsNorm" in arguments
        self.stacks_frames = "FrameStack" in arguments or "atari" in arguments
        self.reward_discount = None
        if "RewardNorm" in arguments:
            given = arguments["RewardNorm"]
            self.reward_discount = DEFAULT_REWARD_DISCOUNT if given is None else given
        self.wrappers = [
            text
            for text, (name, _) in zip(wrappers, parsed, strict=True)
            if name not in ("ObsNorm", "RewardNorm")
        ]


def _threshold(spec: Any, time_limit: int) -> float | None:
    """Return the score that solves a registered task, or None if the time limit has been changed.

    With shorter episodes, for example, any policy would solve Acrobot.
    """
    registered = gymnasium.registry.get(getattr(spec, "id", ""), spec)
    is_same_task = getattr(registered, "max_episode_steps", None) in (None, time_limit)
    return getattr(spec, "reward_threshold", None) if is_same_task else None
