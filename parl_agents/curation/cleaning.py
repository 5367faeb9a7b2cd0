"""Leaving out the episodes and steps that should not be learnt from. Nothing is copied."""

import re
from collections.abc import Mapping

import numpy as np

from parl_agents.data.editing import Edited
from parl_agents.data.episodes import Episodes
from parl_agents.data.trajectories import Trajectories
from parl_agents.errors import InputError
from parl_agents.transforms.motion import NONE


def _listed(text: str, total: int, flag: str) -> list[int]:
    """Parse a list of episodes such as "0-9,12". Ranges include both ends."""
    indices: list[int] = []
    for part in re.split("[,，]", text):
        match = re.fullmatch(r"\s*(\d{1,12})\s*(?:-\s*(\d{1,12}))?\s*", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, -1)
        if last < first:
            raise InputError(f"{flag} takes numbers and rising ranges, such as 0-9,12; got {part!r}")
        if last >= total:
            raise InputError(f"there is no episode {last}; choose from 0 to {total - 1}")
        indices += range(first, last + 1)
    return list(dict.fromkeys(indices))


def choose(episodes: Episodes, wanted: str | None, excluded: str | None) -> Episodes:
    """Keep the `wanted` episodes, less the `excluded`. The lists and later messages use original indices."""
    total = len(episodes)
    kept = range(total) if wanted is None else _listed(wanted, total, "--episodes")
    dropped = set() if excluded is None else set(_listed(excluded, total, "--exclude-episodes"))
    if total and dropped.issuperset(kept):
        raise InputError("--exclude-episodes leaves no episode; name fewer")
    return Episodes(Edited(episodes, [index for index in kept if index not in dropped]))


def trim_idle(episodes: Episodes) -> tuple[Episodes, str | None]:
    """Drop the idle steps at the start of each episode. Also returns a note that counts them, if any."""
    edited, trajectories = Edited(episodes), Trajectories(episodes)
    idle = np.array([trajectories.idle_steps(index) for index in range(len(episodes))])
    edited.edges = [edges[start:] for edges, start in zip(edited.edges, idle, strict=True)]
    if not idle.any():
        return episodes, None
    return Episodes(edited), (
        f"{idle.sum():,} idle steps at the start of {np.count_nonzero(idle):,} episodes are left out, "
        f"{idle.sum() / episodes.lengths.sum():.0%} of all steps"
    )


def drop_fillers(episodes: Episodes) -> tuple[Episodes, str | None]:
    """Drop each last step whose action is a filler of zeros. Also returns a note that counts them, if any.

    In RLDS, the last step holds the final observation and an action that was not taken. Its reward and
    flags move to the step before. In other formats, only a target position of zeros counts as a filler.
    """
    edited, trajectories = Edited(episodes), Trajectories(episodes)
    motion = trajectories.motion
    is_folded = any(name.startswith("next_obs") for name in episodes.fields)
    if not motion or is_folded or not (episodes.format == "rlds" or (motion.targets != NONE).any()):
        return episodes, None
    endings = [trajectories.read(index)[1][-2:] for index in range(len(episodes))]
    fillers = [index for index, last in enumerate(endings) if len(last) == 2 and not last[1].any()]
    if episodes.format != "rlds":  # zeros count only if they are far beyond a usual step away
        usual_step = np.abs(motion.action.steps).max(axis=1).mean()
        fillers = [index for index in fillers if np.abs(endings[index][0]).max() > 5 * usual_step]
    elif len(fillers) < len(episodes):
        fillers = []
    for index in fillers:
        edited.edges[index] = [*edited.edges[index][:-2], edited.edges[index][-1]]
    if not fillers:
        return episodes, None
    note = f"the last action of {len(fillers):,} episodes is a filler of zeros, and is left out"
    return Episodes(edited), note


def rename_tasks(episodes: Episodes, names: Mapping[str, str]) -> Episodes:
    unused = set(names)
    for index in range(len(episodes)) if "task" in episodes.fields else ():
        unused -= set(episodes.read(index, "task")["task"].ravel().tolist())
    if unused:
        raise InputError(f"there is no task {min(unused)!r} to rename; data info lists them")
    edited = Edited(episodes)
    edited.changes["task"] = np.vectorize(lambda text: names.get(text, text), otypes=[str])
    return Episodes(edited)
