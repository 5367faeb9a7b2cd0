"""The field that a column's name usually means."""

import os
import re
from collections.abc import Collection

from parl_agents.data.formats.selection import Parts

# The usual column names of each field. A later string is tried only if no name in an earlier one is found.
USUAL = {
    "obs": ["obs observation observations obs_old", "state states"],
    "next_obs": [
        "next_obs next_observation next_observations obs_next obs_new new_obs observations_next",
        "next_state next_states state_next new_state",
    ],
    "action": ["action actions act acts"],
    "reward": ["reward rewards rew rews"],
    "terminated": ["terminated terminations termination", "terminals terminal is_terminal"],
    "truncated": ["truncated truncations truncation timeouts timeout"],
    "done": ["done dones episode_terminals", "is_last"],
    "info": ["info infos"],
    "task": ["task", "language_instruction"],
    "episode": [
        "episode episodes episode_id episode_ids episode_index episode_idx episode_number episode_num "
        "ep ep_id eps_id",
        "trajectory trajectory_id traj traj_id",
    ],
    "episode_starts": ["episode_starts episode_start is_first"],
}
VECTORS = ("obs", "next_obs", "action")


def plain_name(key: str) -> str:
    """Normalise a column's name: "Episode ID" becomes "episode_id"."""
    return re.sub(r"[ -]+", "_", key.strip().lower())


def usual_fields(keys: Collection[str], spread: bool) -> tuple[Parts, dict[str, list[str]]]:
    """Return each field's columns, and the competing columns for each field that several could be.

    With `spread`, a vector may have a column for each element: state_x and state_v, or obs_0 and obs_1.
    """
    tops = list(dict.fromkeys(key.partition("/")[0] for key in keys))
    meanings: dict[str, str] = {}
    vectors, disputed = Parts(), Parts()
    for meaning, ranks in USUAL.items():
        for names in map(str.split, ranks):
            if found := [top for top in tops if plain_name(top) in names]:
                if len(found) == 1:
                    meanings[found[0]] = meaning
                else:
                    disputed[meaning] = found
                break
            if spread and meaning in VECTORS and (columns := _spread(keys, names)):
                vectors[meaning] = columns
                break
    now, later = (_parts_of(vectors.get(name, [])) for name in ("obs", "next_obs"))
    if later and later.keys() == now.keys():
        vectors["next_obs"] = [later[part] for part in now]

    fields, joined = Parts(), {key: name for name, columns in vectors.items() for key in columns}
    for key in keys:
        top = key.partition("/")[0]
        name = joined.get(key) or meanings.get(top, top) + key[len(top) :]
        fields[name] = vectors[name] if key in joined else [key]
    return fields, disputed


def _spread(keys: Collection[str], names: Collection[str]) -> list[str]:
    """The columns NAME_PART. Numbered ones are in numeric order, whatever the file's."""
    meant = {name for ranks in USUAL.values() for rank in ranks for name in rank.split()}
    later = () if any("next" in name for name in names) else ("next_", "new_")
    pattern = rf"(?:{'|'.join(sorted(names, key=len, reverse=True))})(?:[_.\[/]+|(?=\d))(.+?)\]?"
    found = {
        key: match[1]
        for key in keys
        if plain_name(key) not in meant and (match := re.fullmatch(pattern, plain_name(key)))
        if not match[1].startswith(later)
    }
    is_numbered = all(part.isdecimal() for part in found.values())
    return sorted(found, key=lambda key: int(found[key])) if is_numbered else list(found)


def _parts_of(columns: list[str]) -> dict[str, str]:
    """Map what is left of each column's name, without their common prefix, to the column."""
    shared = len(os.path.commonprefix(columns))  # noqa: RUF071
    return {column[shared:]: column for column in columns}
