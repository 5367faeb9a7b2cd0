"""An environment with its wrappers: everything needed to make more copies of it."""

from collections.abc import Sequence

import gymnasium

from parl_agents.envs.lookup import EnvSource, create, source_name
from parl_agents.envs.monitor import Monitor
from parl_agents.envs.pool import EnvPool, NativePool, Pool
from parl_agents.envs.spaces import Spaces
from parl_agents.envs.wrappers.by_name import WrapperSource, parse_wrappers, wrap
from parl_agents.envs.wrappers.normalization import DEFAULT_REWARD_DISCOUNT
from parl_agents.errors import InputError

DEFAULT_STEP_CAP = 10_000
# One step of a native vector environment costs about as much as this many single ones.
NATIVE_FROM = 8


class Task:
    def __init__(
        self, source: EnvSource, wrappers: Sequence[WrapperSource] = (), max_episode_steps: int | None = None
    ) -> None:
        self.source, self.name = source, source_name(source)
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

        env, spec = create(source, render=False)
        self.threshold: float | None = getattr(spec, "reward_threshold", None)
        own_limit = getattr(spec, "max_episode_steps", None)
        atari_limit = getattr(spec, "kwargs", {}).get("max_num_frames_per_episode")
        self.has_limit = bool(max_episode_steps or own_limit or atari_limit)
        self.step_cap: int = max_episode_steps or own_limit or atari_limit or DEFAULT_STEP_CAP
        # Others' vector environments may reset or truncate differently; this one is known.
        self._native = (
            isinstance(source, str)
            and not self.wrappers
            and (
                getattr(spec, "vector_entry_point", None)
                == "gymnasium.envs.classic_control.cartpole:CartPoleVectorEnv"
            )
        )
        self._kwargs = dict(spec.kwargs) if self._native else {}
        with wrap(Monitor(env, self.step_cap), self.wrappers) as wrapped:
            self.spaces = Spaces(wrapped.observation_space, wrapped.action_space)

    def pool(self, size: int, training: bool, render: bool = False) -> EnvPool:
        """`size` separate copies. Without `training`, rewards and episode ends are the game's own."""
        monitors = [Monitor(create(self.source, render)[0], self.step_cap) for _ in range(size)]
        if render and monitors[0].render_mode != "rgb_array":
            raise InputError(
                f"{self.name} cannot render: it needs render_mode='rgb_array', listed in its "
                "metadata['render_modes']. Evaluate it without --render and --video"
            )
        if len({id(monitor.unwrapped) for monitor in monitors}) < size:
            raise InputError(f"{self.name} returns the same environment each time; it must make a new one")
        envs: list[gymnasium.Env] = [wrap(monitor, self.wrappers, training) for monitor in monitors]
        return EnvPool(envs, monitors, self.spaces)

    def episode_pool(self, size: int, training: bool) -> Pool:
        """The fastest way to play `size` whole episodes side by side."""
        if self._native and size >= NATIVE_FROM:
            from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv

            return NativePool(CartPoleVectorEnv(size, self.step_cap, **self._kwargs))
        return self.pool(size, training)
