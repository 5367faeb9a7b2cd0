"""The columns of a flat table, under D4RL's names."""

from typing import Any

import numpy as np

from parl_agents.data.formats.flat.reader import BY_EPISODE
from parl_agents.data.formats.reading import MANIFEST
from parl_agents.data.formats.writing import FLAG, Plan, Rows, stored_key
from parl_agents.data.specs import ArraySpec

KEYS = {
    "obs": "observations",
    "next_obs": "next_observations",
    "action": "actions",
    "reward": "rewards",
    "info": "infos",
}
RESERVED = ("terminals", "timeouts", "episode", BY_EPISODE.rstrip("/"), MANIFEST)


def plan_columns(plan: Plan) -> dict[str, np.ndarray]:
    """Plan the columns of the steps, and return those of the episode metadata.

    Other tools cut episodes at `terminals` and `timeouts`, so every last step has one of them set.
    """
    terminal = next((name for name in ("terminated", "done") if name in plan.fields), None)
    ended = plan.any_flag([terminal] if terminal else [])
    cut = plan.any_flag(["truncated"])

    def terminals(index: int, start: int, stop: int) -> np.ndarray:
        flags = ended(index, start, stop)
        return flags & ~cut(index, start, stop) if terminal == "done" else flags

    def timeouts(index: int, start: int, stop: int) -> np.ndarray:
        is_last = np.arange(start, stop) == plan.lengths[index] - 1
        return cut(index, start, stop) | is_last & ~terminals(index, start, stop)

    kept = set()
    for key, name, rows in [("terminals", terminal, terminals), ("timeouts", "truncated", timeouts)]:
        if name and plan.fields.get(name) == FLAG and _are_equal(plan, rows, plan.field(name)):
            plan.keep(key, name)
            kept.add(name)
        else:
            plan.fill(key, FLAG, rows)
    plan.fill("episode", ArraySpec((), np.int64), lambda index, start, stop: np.full(stop - start, index))
    for name in plan.fields:
        if name not in kept:
            plan.keep(stored_key(name, KEYS, RESERVED), name)
    return {BY_EPISODE + key: values for key, values in plan.episode_columns().items()}


def _are_equal(plan: Plan, one: Rows, other: Rows) -> bool:
    return all(
        np.array_equal(one(at, 0, length), other(at, 0, length)) for at, length in enumerate(plan.lengths)
    )


def constants(plan: Plan) -> dict[str, Any]:
    """What a source in the same layout kept as arrays beside the steps, such as D4RL's metadata/."""
    return {
        key: np.array(plan.metadata[key], dtype)
        for key, dtype in plan.native.arrays.items()
        if key in plan.metadata and key not in plan.columns
    }
