"""Detecting that an environment has changed, from a probe's trace or by replaying recorded actions.

No network is used, because another processor would round its actions differently.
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
# Errors, as fractions of a value's size.
ROUNDING = 1e-10  # above this, a replay has drifted and later steps cannot be compared
CHANGE = 1e-3  # above this, with no drift before it, the environment has changed


def traces_differ(first: State | None, second: State | None) -> bool:
    """Whether two traces differ by more than rounding. It is False if either is not reproducible."""
    if not first or not second or first["trace"] is None or second["trace"] is None:
        return False
    ours, theirs = first["trace"], second["trace"]
    return ours.shape != theirs.shape or bool(
        (abs(ours - theirs) > 1e-4 * np.ptp(ours, axis=0) + 1e-6 * abs(ours)).any()
    )


class ReferenceWriter:
    """Records the steps of one episode, and adds the episode to `reference`.

    A constructor's random draws depend on the seed that the VecEnv was `made_with` and on the `row`, so both
    are stored.
    """

    def __init__(self, reference: list[State], seed: int, made_with: int, row: int) -> None:
        self._reference = reference
        self._origin = {"seed": seed, "made_with": made_with, "row": row}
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
    """Whether a replayed episode departs sharply from its record, and in the same way twice."""
    for episode in reference:
        if (first := _departure(factory, episode)) is not None:
            return first == _departure(factory, episode)
    return False


def _departure(factory: EnvFactory, episode: State) -> tuple[int, list[float]] | None:
    """Replay an episode, and return the first step that differs sharply, with its outcome.

    Return None if there is none, or if a rounding error comes first, since that grows in a chaotic system.
    """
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
