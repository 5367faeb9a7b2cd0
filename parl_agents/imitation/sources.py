"""Opening what `dataset` names: one path, several, or episodes given in Python."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import load
from parl_agents.data.source import within
from parl_agents.data.views import Joined
from parl_agents.errors import InputError
from parl_agents.imitation.config import IN_MEMORY, ImitationConfig
from parl_agents.redaction import safe_message
from parl_agents.transforms.images import is_image

CONVERT_FLAGS = ("--rename", "--episode-length", "--fields", "--fill-missing-chunks")


def given_episodes(dataset: Any) -> Episodes | None:
    """The episodes that were passed in Python, or None if `dataset` is one or more paths."""
    if isinstance(dataset, Episodes):
        return dataset
    if isinstance(dataset, Mapping):
        raise InputError("dataset takes a list with a dict for each episode; put this one in a list")
    if not isinstance(dataset, list | tuple) or (dataset and isinstance(dataset[0], str | os.PathLike)):
        return None
    is_sets = dataset and all(isinstance(item, Episodes) for item in dataset)
    return Episodes(Joined(dataset) if is_sets else dataset)


def open_dataset(
    config: ImitationConfig, given: Episodes | None, needed: Sequence[str] | None = None
) -> Episodes:
    """`needed` are all the fields besides the observations that the algorithm may read; None for any."""
    if config.dataset is None:
        raise InputError("this algorithm learns from demonstrations; name them with --dataset PATH")
    if config.dataset != IN_MEMORY:
        episodes = load_observed(config.dataset, config.split, config.observe, needed)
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
        warnings.warn(safe_message(note), stacklevel=1)
    return episodes


def observes_cameras(config: ImitationConfig, given: Episodes | None) -> bool:
    """Whether the policy will see images, judging by the first dataset. Errors are reported later."""
    first = config.dataset[0] if isinstance(config.dataset, tuple) else config.dataset
    if given is None and (not first or first.lower().endswith((".csv", ".tsv"))):  # a CSV is slow to open
        return False
    wanted = _observed_fields(config.observe)
    try:
        with load(first or "", config.split, fields=wanted) if given is None else given as episodes:
            fields = episodes.fields
    except (InputError, OSError):
        return False
    return any(is_image(spec) and within(name, group) for name, spec in fields.items() for group in wanted)


def _observed_fields(observe: Sequence[str]) -> list[str]:
    return [re.sub(r"^obs[^=]*=|:\d+-\d+$", "", text) for text in observe] or ["obs"]


def load_observed(
    paths: Any, split: str | None, observe: Sequence[str], needed: Sequence[str] | None
) -> Episodes:
    """Load the datasets. If that fails, retry with only the needed fields, as others may be broken."""
    attempts: list[list[str] | None] = [None]
    if needed:  # a dataset need not have a task
        attempts += [[*_observed_fields(observe), *needed], [*_observed_fields(observe), "action"]]
    failures = []
    for fields in attempts:
        try:
            return load(paths, split, fields=fields)
        except InputError as error:
            failures.append(error)
            if fields and "has no field 'task'" not in str(error):
                break
    failure = failures[0] if "has no field" in str(failures[-1]) else failures[-1]
    if any(flag in str(failure) for flag in CONVERT_FLAGS):
        raise InputError(
            f"{failure}. Such flags belong to `parl-agents data convert`, whose result can be trained on; "
            "here, --observe chooses among the observations"
        ) from failure
    raise failure
