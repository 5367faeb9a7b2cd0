"""Goal-conditioned environments, in Gymnasium-Robotics' convention: a step's reward under other goals."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from parl_agents.envs import introspection
from parl_agents.envs.spaces import Spaces
from parl_agents.errors import EnvFault

ACHIEVED, DESIRED = "obs/achieved_goal", "obs/desired_goal"
REWARD, TERMINATED = "compute_reward", "compute_terminated"


def goal_problem(env: Any, spaces: Spaces) -> str | None:
    """Return why hindsight cannot relabel its goals, or None. `spaces` are those of the wrapped `env`."""
    achieved, desired = spaces.fields.get(ACHIEVED), spaces.fields.get(DESIRED)
    if achieved is None or desired is None:
        return "its observation is no Dict with an achieved_goal and a desired_goal"
    if not introspection.has_attribute(env, REWARD):
        return f"it has no method {REWARD}(achieved_goal, desired_goal, info)"
    if (type(achieved), achieved.shape, achieved.dtype) != (type(desired), desired.shape, desired.dtype):
        return f"its achieved_goal is a {achieved}, and its desired_goal a {desired}"
    holder = introspection.holder_of(env, REWARD) or env.unwrapped
    own = getattr(holder, "single_observation_space", None) or getattr(holder, "observation_space", None)
    if getattr(own, "spaces", {}).get("achieved_goal", achieved) != achieved:
        return f"a wrapper changes the goals that its {REWARD} expects"
    return None


def outcomes(
    env: Any, achieved: np.ndarray, desired: np.ndarray, attributes: Mapping[str, Any]
) -> tuple[np.ndarray, np.ndarray | None]:
    """The reward for each pair of goals, and whether it ends the episode, if the environment can tell."""
    for name, value in attributes.items():  # a curriculum may have changed what counts as a success
        introspection.set_attribute(env, name, value)
    reward = _for_each_pair(env, REWARD, achieved, desired)
    if not introspection.has_attribute(env, TERMINATED):
        return reward, None
    return reward, _for_each_pair(env, TERMINATED, achieved, desired) > 0


def _for_each_pair(env: Any, name: str, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """Call a method for each pair of goals. It may be written for one pair or for a batch, so try both."""
    info: dict[str, float] = defaultdict(float)  # missing keys read as 0, the same for every goal
    holder = introspection.holder_of(env, name)
    count = len(achieved)

    def method(*arguments: Any) -> Any:
        if holder is None:  # one of Gymnasium's vector environments, whose copies have it
            return env.unwrapped.call(name, *arguments)[0]
        return getattr(holder, name)(*arguments)

    def one_by_one() -> np.ndarray:
        return np.array([method(*pair, info) for pair in zip(achieved, desired, strict=True)], np.float64)

    def at_once() -> np.ndarray:
        infos = info if introspection.is_vector(holder) else np.array([info] * count)
        return np.array(method(achieved, desired, infos), np.float64)

    problem = "it must give one finite number for each pair of goals"
    for form in (at_once, one_by_one) if introspection.is_vector(holder) else (one_by_one, at_once):
        try:
            values = form()
        except Exception as error:
            problem = f"it raised {type(error).__name__}: {error}"
        else:
            if values.size == count and np.isfinite(values).all():
                return values.ravel()
    raise EnvFault(f"{name}(achieved_goal, desired_goal, info) fails for other goals; {problem}")
