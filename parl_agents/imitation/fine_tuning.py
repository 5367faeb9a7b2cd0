"""Fine-tuning with --init on other demonstrations, whose features and scales may differ."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from parl_agents.data.normalizer import Normalizer
from parl_agents.envs.encoder import Encoder
from parl_agents.imitation.frames import Frame
from parl_agents.imitation.observing import state_columns
from parl_agents.imitation.profile import profiled
from parl_agents.nn.agent_state import AgentState
from parl_agents.transforms.motion import NONE
from parl_agents.transforms.rotations import Rotations
from parl_agents.types import State

# A column keeps its old normalisation unless, in old standard deviations, its new values
MAX_DISTANCE = 3  # lie further than this from the old mean,
MIN_SPREAD = 0.05  # or vary by less than this.


def fitted_state(agent: Any, state: State) -> tuple[State, Normalizer]:
    """Adapt another agent's `state` and normaliser to the features and actions of `agent`."""
    earlier = Encoder.from_state_dict(state["encoder"])
    old = Normalizer.from_state_dict(state["normalizer"])
    origins = _feature_origins(agent.frame, agent.config.obs_horizon, agent.encoder, earlier)
    width = len(old.low["features"])
    has_same_outputs = _widened_actions(agent.encoder) == _widened_actions(earlier)
    # A new column gets an empty range, which makes `kept_where_it_fits` use the new statistics.
    low, high = ({"features": np.append(bound["features"], 0)[origins]} for bound in (old.low, old.high))
    if "action" in old.low:
        low["action"] = old.low["action"] if has_same_outputs else np.zeros(agent.act_dim)
        high["action"] = old.high["action"] if has_same_outputs else np.zeros(agent.act_dim)
    if not (has_same_outputs and np.array_equal(origins, np.arange(width))):
        own = agent.state_dict()
        networks = [path for path in AgentState(agent).networks if path in state]
        state = state | {
            path: _carried_over(state[path], own[path], origins, width, agent.feature_rows())
            for path in networks
        }
    return state, Normalizer(low, high)


def _widened_actions(encoder: Encoder) -> list[tuple[str, int]]:
    rotations = Rotations.from_state(encoder.profile.get("action_rotations", ()))
    return [(rotation.kind, rotation.start) for rotation in rotations if rotation.width > rotation.size]


def _feature_origins(frame: Frame, steps: int, encoder: Encoder, earlier: Encoder) -> np.ndarray:
    """For each feature, its index among the `earlier` policy's, or NONE if it is new, as a new task is.

    Both are computed from the same random state, so equal values are the same feature.
    """
    rng = np.random.default_rng(0)
    width = sum(columns.stop - columns.start for columns in state_columns(encoder).values())
    values = [rng.normal(size=(2, steps, 1)) for _ in range(width)]
    marks = {task: rng.normal(size=(2, steps, 1)) for task in [*encoder.tasks, *earlier.tasks]}

    def features(of: Encoder) -> list[bytes]:
        state = np.concatenate([np.empty((2, steps, 0)), *values, *map(marks.__getitem__, of.tasks)], axis=2)
        return [column.tobytes() for column in profiled(frame, of.profile).unlimited_features(state).T]

    places = {feature: place for place, feature in enumerate(features(earlier))}
    return np.array([places.get(feature, NONE) for feature in features(encoder)], int)


def _carried_over(
    old: State, new: State, origins: np.ndarray, old_width: int, feature_rows: Mapping[str, int]
) -> State:
    """The `old` weights of a network in the shapes of its `new` ones. A new feature begins with no weight.

    `feature_rows` names the weights that take the features, each with the first of their rows.
    """
    weights = dict(old)
    fresh = []
    for key in old.keys() & new.keys():
        if (start := feature_rows.get(key)) is not None:
            before = old[key]
            rows = np.vstack([before[start : start + old_width], np.zeros((1, before.shape[1]))])[origins]
            weights[key] = np.vstack([before[:start], rows, before[start + old_width :]])
        if weights[key].shape != new[key].shape:
            weights[key] = new[key]
            fresh.append(key)
    if fresh:
        warnings.warn(
            f"the new data changes the shapes of {', '.join(sorted(fresh))}, which begin anew",
            stacklevel=1,
        )
    return weights


def kept_where_it_fits(old: Normalizer, new: Normalizer) -> Normalizer:
    """Keep each column's old normalisation, which the weights expect, unless the new values do not fit it."""
    low, high = {}, {}
    for name, own in new.affines.items():
        before = old.affines[name]
        distance = np.hypot(own.shift - before.shift, own.scale)
        is_narrow = (own.scale > 0) & (own.scale < MIN_SPREAD * before.scale)
        fits = (before.scale > 0) & (distance <= MAX_DISTANCE * before.scale) & ~is_narrow
        low[name] = np.where(fits, old.low[name], new.low[name])
        high[name] = np.where(fits, old.high[name], new.high[name])
    return Normalizer(low, high)
