"""An environment with its arguments and wrappers: everything needed to make more copies of it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import gymnasium

from parl_agents.envs import insides, lookup, own_reward
from parl_agents.envs.arguments import with_arguments
from parl_agents.envs.missions import without_mission
from parl_agents.envs.monitor import Monitor
from parl_agents.envs.native import NATIVE_FROM, NativePool, is_native
from parl_agents.envs.pool import EnvPool, Pool
from parl_agents.envs.single import Borrowed, Slot
from parl_agents.envs.spaces import Spaces
from parl_agents.envs.wrappers.atari import frame_rate
from parl_agents.envs.wrappers.by_name import WrapperSource, parse_wrappers, wrap
from parl_agents.envs.wrappers.normalization import DEFAULT_REWARD_DISCOUNT
from parl_agents.errors import EnvCrash, InputError

if TYPE_CHECKING:
    from parl_agents.envs.workers import WorkerPool

DEFAULT_STEP_CAP = 10_000


class Task:
    """`args` go to the constructor. With a `slot`, all its pools share the one copy that the slot holds."""

    def __init__(
        self,
        source: lookup.EnvSource,
        wrappers: Sequence[WrapperSource] = (),
        max_episode_steps: int | None = None,
        *,
        args: Mapping[str, Any] | None = None,
        masked: bool = False,
        workers: int = 0,
        slot: Slot | None = None,
        render: bool = False,
    ) -> None:
        self.source, self.args = lookup.find(source), dict(args or {})
        self.name = lookup.source_name(source)
        self.title = with_arguments(self.name, args)
        self.masked, self.workers, self.slot, self._render = masked, workers, slot, render
        if self.args and lookup.is_built(self.source):
            raise InputError(
                "this environment is already built, so it takes no env_args; pass its class or id"
            )
        if slot and workers:
            raise InputError("--single-env keeps its one environment in this process; leave out --workers")
        is_registered = lookup.is_registration(self.source)
        # As for gymnasium.make, this argument is the time limit and not the constructor's.
        asked = self.args.pop("max_episode_steps", None) if is_registered else None
        self._limit = max_episode_steps or (asked if isinstance(asked, int) and asked > 0 else None)
        self.repeats = True  # whether a seed and the same actions repeat an episode; a run finds that out
        self._set_wrappers(wrappers)

        env = self._copy()
        spec = self.source if is_registered else env.spec
        applied = min((layer._max_episode_steps for layer in insides.time_limits(env)), default=None)
        own_limit = getattr(spec, "max_episode_steps", None) or applied
        atari_limit = ((getattr(spec, "kwargs", None) or {}) | self.args).get("max_num_frames_per_episode")
        self.has_limit = bool(self._limit or own_limit or atari_limit)
        self.step_cap: int = self._limit or own_limit or atari_limit or DEFAULT_STEP_CAP
        self._native = is_native(self.source) and not (
            self.args or self.wrappers or masked or workers or slot
        )
        with self._wrapped(Monitor(env, self.step_cap), training=True) as wrapped:
            self.spaces = Spaces(wrapped.observation_space, wrapped.action_space)
            limits = [self.step_cap, *(layer._max_episode_steps for layer in insides.time_limits(wrapped))]
            self.threshold = _threshold(spec, min(limits))
            self.frames_per_second: float = frame_rate(wrapped) or wrapped.metadata.get("render_fps") or 30
        if masked and all(
            isinstance(part, gymnasium.spaces.Box) for part in self.spaces.action_fields.values()
        ):
            raise InputError(
                f"--mask needs discrete actions, but these are {self.spaces.action}; leave it out"
            )

    def pool(self, size: int, training: bool) -> "EnvPool | WorkerPool":
        """`size` separate copies. Without `training`, rewards and episode ends are the game's own."""
        if not self.workers:
            return self.local_pool(size, training)
        from parl_agents.envs.workers import WorkerPool

        return WorkerPool(partial(self.local_pool, training=training), size, self.workers)

    def episode_pool(self, size: int, training: bool) -> Pool:
        """The fastest way to play `size` whole episodes side by side. With a slot, it has one lane."""
        if self._native and size >= NATIVE_FROM:
            return NativePool(size, self.step_cap)
        return self.pool(1 if self.slot else size, training)

    def local_pool(self, size: int, training: bool) -> EnvPool:
        """A pool in this process."""
        if self.slot and size > 1:
            raise InputError("--single-env has one environment, so this algorithm needs --num-envs 1")
        monitors = [Monitor(self._copy(), self.step_cap)]
        try:
            monitors.extend(Monitor(self._copy(), self.step_cap) for _ in range(size - 1))
        except EnvCrash as error:
            for monitor in monitors:
                monitor.close()
            raise EnvCrash(
                "making another copy of the environment raised the exception above; if it can exist only "
                "once, add --single-env"
            ) from error.__cause__
        if self._render and monitors[0].render_mode != "rgb_array":
            raise InputError(
                f"{self.name} cannot render: it needs render_mode='rgb_array', listed in its "
                "metadata['render_modes']. Evaluate it without --render and --video"
            )
        if len({id(insides.layers(monitor)[0]) for monitor in monitors}) < size:
            raise InputError(
                f"{self.name} returns the same environment each time; make a new one, or add --single-env"
            )
        envs = [self._wrapped(monitor, training) for monitor in monitors]
        return EnvPool(envs, monitors, self.spaces, self.masked, own_rewards=not training)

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

    def _wrapped(self, monitor: Monitor, training: bool) -> gymnasium.Env:
        env = wrap(monitor, self.wrappers, training)
        if env is not monitor:
            own_reward.tap(insides.layers(env)[len(insides.layers(monitor.env)) :])
        return without_mission(env)

    def _copy(self) -> gymnasium.Env:
        return (
            Borrowed(self.slot, self._make, not lookup.is_built(self.source)) if self.slot else self._make()
        )

    def _make(self) -> gymnasium.Env:
        if self.slot and lookup.is_built(self.source):
            env = lookup.modernised(self.source)
        else:
            env = lookup.create(self.source, self.args, self._render, self._limit)
        if not (lookup.is_registration(self.source) or isinstance(self.source, type)):
            own_reward.tap_inside(env)
        if self._limit:  # Monitor can only cut an episode sooner
            for layer in insides.time_limits(env):
                layer._max_episode_steps = max(layer._max_episode_steps, self._limit)
        return env


def _threshold(spec: Any, time_limit: int) -> float | None:
    """The score that solves a registered task. With shorter episodes, any policy would solve Acrobot."""
    registered = gymnasium.registry.get(getattr(spec, "id", ""), spec)
    is_same_task = getattr(registered, "max_episode_steps", None) in (None, time_limit)
    return getattr(spec, "reward_threshold", None) if is_same_task else None
