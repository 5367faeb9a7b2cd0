"""Telling that an environment has changed: by a probe's trace, or by playing recorded actions again.

No network takes part, as another processor would round its actions differently.
"""

import copy
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from parl_agents.envs.factory import EnvFactory, Part
from parl_agents.envs.outcomes import digest
from parl_agents.types import State

MOST_EPISODES = 4
# As shares of a value's size. Above the first, an episode has left its course; above the second, at once.
ROUNDING, CHANGE = 1e-10, 1e-3


def traces_differ(first: State | None, second: State | None) -> bool:
    """False too if either cannot repeat its episodes. Another machine's rounding is no difference."""
    if not first or not second or first["trace"] is None or second["trace"] is None:
        return False
    ours, theirs = first["trace"], second["trace"]
    return ours.shape != theirs.shape or bool(
        (abs(ours - theirs) > 1e-4 * np.ptp(ours, axis=0) + 1e-6 * abs(ours)).any()
    )


class ReferenceWriter:
    """Takes the steps of one episode, and adds it to `reference`.

    It is played in a `row` of the VecEnv that was `made_with` a seed, on which a constructor's draws depend.
    """

    def __init__(self, reference: list[State], seed: int, made_with: int, row: int) -> None:
        self._reference, self._origin = reference, {"seed": seed, "made_with": made_with, "row": row}
        self._actions: list[State] = []
        self._outcomes: list[list[float]] = []

    def add(self, step: Mapping[str, Any]) -> None:
        self._actions.append({name: value for name, value in step.items() if name.startswith("action")})
        reached = {name: value for name, value in step.items() if name.startswith("next_obs")}
        self._outcomes.append(_outcome(reached, step["reward"], step["terminated"], step["truncated"]))

    def keep(self) -> None:
        actions = {name: np.array([action[name] for action in self._actions]) for name in self._actions[0]}
        self._reference.append({**self._origin, "actions": actions, "outcomes": np.array(self._outcomes)})


def plays_differently_now(factory: EnvFactory, reference: list[State]) -> bool:
    """Whether an episode departs from its record at once, and in the same way twice, so not by chance."""
    for episode in reference:
        if (first := _departure(factory, episode)) is not None:
            return first == _departure(factory, episode)
    return False


def _departure(factory: EnvFactory, episode: State) -> tuple[int, list[float]] | None:
    """The step and its outcome. None also if rounding comes first, since that grows in a chaotic system."""
    recorded = episode["outcomes"]
    sizes = abs(recorded).max(axis=0)
    one = copy.copy(factory)
    one.part = Part(first=episode["row"])
    with closing(one.make(1, training=False, seed=episode["made_with"])) as envs:
        envs.reset([episode["seed"]])
        for index, expected in enumerate(recorded):
            parts = {name: values[index : index + 1] for name, values in episode["actions"].items()}
            if "mask" in envs.obs and not envs.actions.are_allowed(parts, envs.obs["mask"])[0]:
                return index, []
            step = envs.step(parts.get("action", parts), np.ones(1, bool))
            if not step.valid[0]:
                return None
            reached = {name: step.obs[name][0] for name in factory.spaces.fields}
            outcome = _outcome(reached, step.reward[0], step.terminated[0], step.truncated[0])
            error = abs(outcome - expected)
            if (error > CHANGE * sizes).any():
                return index, outcome
            if (error > ROUNDING * sizes).any():
                return None
    return None


def _outcome(obs: Mapping[str, np.ndarray], reward: float, terminated: bool, truncated: bool) -> list[float]:
    return [float(reward), float(terminated), float(truncated), *(digest(obs[name]) for name in sorted(obs))]
