"""From a dataset as it was recorded to the episodes that a policy learns from."""

import warnings
from functools import partial

import numpy as np

from parl_agents.curation.cleaning import choose, drop_fillers, trim_idle
from parl_agents.data.editing import Edited
from parl_agents.data.episodes import Episodes
from parl_agents.data.source import part_labels
from parl_agents.data.views import refuse_conflicts
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.imitation.config import ImitationConfig


def as_recorded(config: ImitationConfig, episodes: Episodes, stored: Encoder | None) -> Episodes:
    """The episodes that are not excluded, untrimmed. `stored` is the encoder of a run that is continued."""
    if config.exclude_episodes is not None:
        episodes = choose(episodes, None, config.exclude_episodes)
    return in_order_of(stored, episodes)


def cleaned(config: ImitationConfig, episodes: Episodes) -> Episodes:
    refuse_conflicts(episodes)
    episodes, fillers = drop_fillers(episodes)
    if fillers:
        warnings.warn(fillers, stacklevel=1)
    episodes, idle = trim_idle(episodes) if config.trim_idle else (episodes, None)
    if idle:
        warnings.warn(f"{idle}; --no-trim-idle keeps them", stacklevel=1)
    return episodes


def in_order_of(encoder: Encoder | None, episodes: Episodes) -> Episodes:
    """Reorder the episodes' named columns to the order that the policy was trained with."""
    orders = {}
    for field, known in encoder.profile.get("names", {}).items() if encoder else ():
        own = part_labels(episodes, field)
        if all(name not in known or known[at : at + 1] == [name] for at, name in enumerate(own)):
            continue
        if sorted(own) != sorted(known) or len(set(own)) < len(own):
            raise InputError(
                f"the policy knows {field!r} as {', '.join(known)}, and the dataset has {', '.join(own)}; "
                "make the two agree"
            )
        orders[field] = known, [own.index(name) for name in known]
    if not orders:
        return episodes
    edited = Edited(episodes)
    for field, (known, order) in orders.items():
        edited.changes[field] = partial(np.take, indices=order, axis=1)
        edited.metadata["names"] = edited.metadata["names"] | {field: known}
        if f"next_{field}" in edited.fields:
            edited.changes[f"next_{field}"] = edited.changes[field]
        warnings.warn(
            f"the columns of {field!r} are put in the policy's order: {', '.join(known)}", stacklevel=1
        )
    return Episodes(edited)
