"""What a dataset holds, in figures."""

import math
from collections import Counter
from typing import Any

import numpy as np

from parl_agents.data.episodes import Episodes
from parl_agents.data.source import FLAGS, TEXT


def summarize(episodes: Episodes) -> dict[str, Any]:
    """Counts, fields, returns and tasks. No frame is decoded."""
    # In this order: the fields are final once every episode has been seen.
    lengths, fields = episodes.lengths, episodes.fields
    wanted = [name for name in ("reward", *FLAGS) if name in fields and fields[name].dtype != TEXT]
    wanted += ["task"] if "task" in fields and fields["task"].dtype == TEXT else []
    returns, endings, tasks = [], Counter[str](), Counter[str]()
    for index in range(len(episodes)):
        episode = episodes.read(index, wanted)
        if "reward" in episode:
            returns.append(episode["reward"].sum(dtype=np.float64))
        endings.update(flag for flag in FLAGS if flag in episode and episode[flag][-1].any())
        tasks.update(dict.fromkeys(np.ravel(episode.get("task", [])).tolist(), 1))
    return {
        "format": episodes.format,
        "episodes": len(episodes),
        "steps": int(lengths.sum()),
        "fields": {
            name: {"shape": list(spec.shape), "dtype": "str" if spec.dtype == TEXT else spec.dtype.name}
            for name, spec in fields.items()
        },
        "lengths": _spread(lengths),
        "returns": _spread(np.array(returns)),
        "endings": {flag: endings[flag] for flag in FLAGS if flag in wanted},
        "tasks": dict(tasks.most_common()),
        "splits": episodes.splits,
        "env_id": episodes.metadata.get("env_id"),
        "fps": episodes.metadata.get("fps"),
        "notes": episodes.notes,
    }


@np.errstate(invalid="ignore", over="ignore")
def _spread(values: np.ndarray) -> dict[str, float | None] | None:
    if not len(values):
        return None
    figures = {name: getattr(values, name)().item() for name in ("mean", "std", "min", "max")}
    return {name: figure if math.isfinite(figure) else None for name, figure in figures.items()}
