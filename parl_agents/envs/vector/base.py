"""The VecEnv interface, and the step loop that training, evaluation and checks share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from parl_agents.envs.actions import Action, Actions
from parl_agents.envs.spaces import Spaces
from parl_agents.envs.vector.failures import ErrorBudget
from parl_agents.errors import InputError
from parl_agents.types import Fields, Row, State


class Step(NamedTuple):
    """The result of one action in each environment. Every array has a row for each environment."""

    obs: Fields  # to act on next; it is `final_obs` itself unless an environment has been restarted
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_obs: Fields  # where the action led, before any restart
    # False where the step is not a transition: it only reset, the simulator failed, or the row is not active.
    # Such a row has no reward and no flag, and no episode continues across it.
    valid: np.ndarray
    episodes: dict[int, Row]  # the statistics of those that ended, by their row

    @classmethod
    def without_experience(cls, obs: Fields, size: int) -> "Step":
        return cls(
            obs, np.zeros(size), np.zeros(size, bool), np.zeros(size, bool), obs, np.zeros(size, bool), {}
        )


class Traits(NamedTuple):
    """What has been observed so far of the first environment of a VecEnv."""

    normalizers: Sequence[str] = ()  # the layers that keep running statistics
    uses_shared_generators: bool = False
    random_states: Sequence[int] = ()  # a fingerprint of each generator that it can draw from
    rewards_differ: bool = False  # between the environment and its wrappers
    frame_skip: int = 1  # the simulator's steps in one of the wrapped environment


class VecEnv(Protocol):
    """`size` environments, stepped together. Observations hold any mask as the field "mask"."""

    size: int
    actions: Actions
    obs: Fields  # the latest

    def reset(self, seeds: Sequence[int]) -> Fields:
        """Begin new episodes. With fewer seeds than environments, the others must not be made active."""

    def step(self, action: Action, active: np.ndarray | None = None) -> Step:
        """Take one step. Episodes restart by themselves, unless the `active` rows are given."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """`function(env, *arguments)` for each of the user's environments, in the process that holds it."""

    def traits(self) -> Traits: ...

    def rejoin(self) -> bool:
        """Return whether the unfinished episodes can continue, as others may share the simulator."""

    def state_dict(self) -> State: ...

    def restore(self, state: State) -> bool:
        """Whether the unfinished episodes are now exactly where they were saved. If not, call `reset`."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Options:
    """The settings that every kind of VecEnv takes."""

    spaces: Spaces
    masked: bool | None  # None uses a mask if the environment offers one
    training: bool  # or else rewards are the environment's own, and not its wrappers'
    step_cap: int
    errors: ErrorBudget
    timeout: float | None
    private_streams: bool  # whether each environment has its own stream of the shared generators
    repeats: bool  # whether a seed and the same actions repeat an episode
    attributes: dict[str, Any]  # that are set on each environment, and on its replacement
    viewers: Sequence[Callable[[np.ndarray], None]] = ()  # each gets the frames of the first environment


def rollout(
    envs: VecEnv, act: Callable[[Fields], Action], episodes: int | None = None
) -> Iterator[tuple[Fields, Action, Step]]:
    """Step the environments, and yield each observation, its action and the resulting Step.

    By default this never ends. With `episodes`, it ends after one episode in each of that many rows.
    """
    active = None if episodes is None else np.arange(envs.size) < episodes
    while active is None or np.count_nonzero(active):
        obs = envs.obs
        action = act(obs)
        if "mask" in obs and not envs.actions.are_allowed(action, obs["mask"]).all():
            raise InputError(
                "the policy chose an action that the environment's mask forbids; make it keep to the "
                "mask, as a Model does in `nn.masking.masked`, or add --no-mask"
            )
        step = envs.step(action, active)
        yield obs, action, step
        if active is not None:
            active = step.valid & ~(step.terminated | step.truncated)
