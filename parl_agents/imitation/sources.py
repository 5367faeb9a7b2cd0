"""Opening what `dataset` names: one path, several, or episodes given in Python."""

import re
import warnings
from collections.abc import Sequence

from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import load
from parl_agents.errors import InputError
from parl_agents.imitation.config import ImitationConfig
from parl_agents.runtime.plan import IN_MEMORY

CONVERT_FLAGS = ("--rename", "--episode-length", "--fields", "--fill-missing-chunks")


def open_dataset(
    config: ImitationConfig, given: Episodes | None, needed: Sequence[str] = ("action",)
) -> Episodes:
    """`needed` are the fields besides the observations that the algorithm cannot do without."""
    if config.dataset is None:
        raise InputError("this algorithm learns from demonstrations; name them with --dataset PATH")
    if config.dataset != IN_MEMORY:
        episodes = _load(config, needed)
    elif given is None:
        raise InputError(
            "the run's episodes were given in Python and are not stored with it; give them again, "
            "as in train(resume=RUN, dataset=episodes)"
        )
    elif config.split is not None:
        raise InputError("split chooses from a dataset on disk; give dataset=load(path, split) instead")
    else:
        episodes = given
    for note in episodes.notes:
        warnings.warn(note, stacklevel=1)
    return episodes


def _load(config: ImitationConfig, needed: Sequence[str]) -> Episodes:
    """A field that is not learnt from may be absent, as a video often is, or differ between the sets."""
    assert config.dataset is not None
    observed = [re.sub(r"^obs[^=]*=|:\d+-\d+$", "", text) for text in config.observe]
    failures = []
    for fields in [None, [*(observed or ["obs"]), *needed]]:
        try:
            return load(config.dataset, config.split, fields=fields)
        except InputError as error:
            failures.append(error)
    failure = failures[0] if "has no field" in str(failures[1]) else failures[1]
    if any(flag in str(failure) for flag in CONVERT_FLAGS):
        raise InputError(
            f"{failure}. Such flags belong to `parl-agents data convert`, whose result can be trained on; "
            "here, --observe chooses among the observations"
        ) from failure
    raise failure
