"""The Policy interface for evaluation, and the policies other than a trained agent's greedy one."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import paddle
from gymnasium.spaces import Box, Discrete

from parl_agents.envs.actions import Action, Actions
from parl_agents.envs.legacy import accepts
from parl_agents.envs.spaces import Spaces, assemble, leaves
from parl_agents.errors import InputError
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.types import Fields

ACTION_STREAM = 5  # keeps the draws apart from those of an environment with the same seed


class Policy(Protocol):
    """From the named fields of a batch of observations to the environment's actions."""

    def reset(self, seed: int) -> None: ...

    def act(self, fields: Fields) -> Action: ...


class SampledPolicy:
    """Draws its actions as in training, from a generator of its own."""

    def __init__(self, trained: TrainedAgent) -> None:
        self.trained = trained

    def reset(self, seed: int) -> None:
        self.trained.reset(seed)
        self._rng = np.random.default_rng([seed, ACTION_STREAM])
        paddle.seed(seed)

    def act(self, fields: Fields) -> Action:
        agent = self.trained.agent
        before, agent.rng = agent.rng, self._rng
        try:
            return self.trained.act(fields, sample=True)
        finally:
            agent.rng = before


class RandomPolicy:
    """Uniform over the allowed actions."""

    def __init__(self, spaces: Spaces) -> None:
        self._actions = Actions(spaces)

    def reset(self, seed: int) -> None:
        self._rng = np.random.default_rng([seed, ACTION_STREAM])

    def act(self, fields: Fields) -> Action:
        return self._actions.random(self._rng, len(next(iter(fields.values()))), fields.get("mask"))


class FunctionPolicy:
    """A user's function from one observation to its action. It may keep state, so it gets one row only."""

    def __init__(self, function: Callable[..., Any], spaces: Spaces, **keywords: Any) -> None:
        self._function = function
        self._spaces = spaces
        self._keywords = keywords
        self._others = RandomPolicy(spaces)  # for the other rows of a vector environment

    def reset(self, seed: int) -> None:
        self._others.reset(seed)
        if hasattr(self._function, "reset"):
            self._function.reset()

    def act(self, fields: Fields) -> Action:
        parts = {
            name: fields[name][0].item() if isinstance(space, Discrete) else fields[name][0].copy()
            for name, space in self._spaces.fields.items()
        }
        mask = {"mask": fields["mask"][0]} if "mask" in fields and accepts(self._function, "mask") else {}
        action = self._function(assemble(self._spaces.observation, parts, "obs"), **mask, **self._keywords)
        try:
            named = dict(leaves(self._spaces.action, action, "action"))
            batch = {name: _as_batch(named[name], part) for name, part in self._spaces.action_fields.items()}
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"the policy returned {action!r:.80}, which is not an action of {self._spaces.action}"
            ) from None
        if len(next(iter(fields.values()))) > 1:
            others = self._others.act(fields)
            others = others if isinstance(others, dict) else {"action": others}
            batch = {name: np.concatenate([first, others[name][1:]]) for name, first in batch.items()}
        return batch.get("action", batch)


def _as_batch(value: Any, space: Any) -> np.ndarray:
    """Continuous values are clipped to their bounds, as a trained policy's are."""
    given = np.asarray(value, np.float64).reshape(space.shape)
    wanted = np.clip(given, space.low, space.high) if isinstance(space, Box) else given
    if not np.isfinite(wanted).all():
        raise ValueError(value)
    action = np.asarray(wanted).astype(space.dtype)
    if action not in space or (action.dtype.kind != "f" and (action != wanted).any()):
        raise ValueError(value)
    return action[None]
