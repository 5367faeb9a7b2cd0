"""What the wrappers share: their base classes."""

from typing import Any, SupportsFloat

import gymnasium as gym
from gymnasium.spaces import Box
from gymnasium.utils import RecordConstructorArgs

from parl_agents.errors import InputError

Reset = tuple[Any, dict[str, Any]]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class Wrapper(gym.Wrapper, RecordConstructorArgs):
    """Records its arguments, so that `gym.make(env.spec)` can build it again."""

    def __init__(self, env: gym.Env, **arguments: Any) -> None:
        if not isinstance(env, gym.Env) or isinstance(env, gym.vector.VectorEnv):
            raise InputError(
                f"{type(self).__name__} wraps one Gymnasium environment, as gym.make returns it; "
                f"got a {type(env).__name__}. For a vector environment, wrap each copy."
            )
        RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        gym.Wrapper.__init__(self, env)

    def _observed_box(self) -> Box:
        space = self.env.observation_space
        if not isinstance(space, Box):
            raise InputError(
                f"{type(self).__name__} needs array (Box) observations, but this environment gives {space}. "
                "Leave it out, or turn the observation into one array first."
            )
        return space


class ObservationWrapper(Wrapper, gym.ObservationWrapper):
    pass
