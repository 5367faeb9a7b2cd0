"""Which field of a dataset stands for which part of an environment, and whether it fits."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Space, Tuple

from parl_agents.data.episodes import Episodes
from parl_agents.data.source import within
from parl_agents.data.specs import ArraySpec
from parl_agents.data.windows import select_fields
from parl_agents.envs.encoder import MAX_ONE_HOT
from parl_agents.envs.spaces import Spaces
from parl_agents.errors import InputError
from parl_agents.space_dicts import rebuild
from parl_agents.transforms.images import BYTES, Range, image_shape, is_image
from parl_agents.validation import checked_choices, refuse_outside

# Recorders often store an action from before it was clipped; further out than this, the units differ.
ACTION_SLACK = 0.1


class FieldSource(NamedTuple):
    """A field of the dataset, or some of its columns."""

    field: str
    spec: ArraySpec
    columns: slice | None = None

    def take(self, batch: Mapping[str, np.ndarray]) -> np.ndarray:
        return batch[self.field][..., self.columns] if self.columns else batch[self.field]

    def fits(self, space: Any) -> bool:
        shapes = self.spec.shape, space.shape
        if is_image(self.spec):
            return len(space.shape) > 1 and image_shape(shapes[0]) == image_shape(shapes[1])
        flat = min(map(len, shapes)) <= 1  # some layouts flatten a matrix, or wrap a scalar
        return shapes[0] == shapes[1] or (flat and math.prod(shapes[0]) == math.prod(shapes[1]))


def numeric_fields(episodes: Episodes, group: str) -> dict[str, ArraySpec]:
    fields = episodes.fields
    found = {name: spec for name, spec in fields.items() if within(name, group) and spec.dtype.kind in "biuf"}
    if not found:
        raise InputError(
            f"the dataset needs a numeric field {group!r} or '{group}/NAME'; it has {', '.join(fields)}"
        )
    return dict(sorted(found.items()))


def action_fields(episodes: Episodes, spaces: Spaces | None) -> dict[str, ArraySpec]:
    actions = numeric_fields(episodes, "action")
    width = sum(math.prod(spec.shape) for spec in actions.values())
    if spaces and width != (wanted := math.prod(spaces.action.shape or ())):
        raise InputError(
            f"the dataset does not fit the environment: a step of {', '.join(map(repr, actions))} has "
            f"{width} values, and {spaces.action} takes {wanted}. Check --env"
        )
    return actions


def match_observations(
    episodes: Episodes, observe: Sequence[str], spaces: Spaces | None
) -> dict[str, FieldSource]:
    """For each part of an observation that the policy sees, where the dataset has it."""
    available = {name: FieldSource(name, spec) for name, spec in numeric_fields(episodes, "obs").items()}
    chosen = [_parse(text, episodes, available) for text in observe]
    if spaces is None:
        chosen = chosen or list(available.items())
        if len(chosen) == 1 and chosen[0][0] == chosen[0][1].field:
            return {"obs": chosen[0][1]}  # as an environment with one array names it
    elif len(spaces.fields) == 1:
        (name,) = spaces.fields
        chosen = [(name if given == source.field else given, source) for given, source in chosen]
    if spaces and not chosen:
        chosen = [(name, _find(name, spaces, available)) for name in spaces.fields]

    sources = dict(chosen)
    if len(sources) < len(chosen):
        raise InputError("--observe gives two fields for one part of the observation; give one for each")
    for name, source in sources.items() if spaces else ():
        assert spaces
        if name not in spaces.fields:
            raise InputError(
                f"the environment has no {name!r}, only {', '.join(spaces.fields)}; "
                f"pair them as --observe {next(iter(spaces.fields))}={source.field}"
            )
        if not source.fits(spaces.fields[name]):
            raise InputError(
                f"the dataset does not fit the environment: its {source.field!r} has shape "
                f"{source.spec.shape}, and the environment's {name!r} has {spaces.fields[name].shape}. "
                "Check --env, --wrap and --observe"
            )
    return sources


def check_values(field: str, values: np.ndarray, space: Any) -> None:
    """Raise if a row of `values` lies outside `space`. A Box allows some slack."""
    label = f"the dataset does not fit the environment: its {field!r}"
    advice = "Check --env, or rescale that field"
    if isinstance(space, Discrete | MultiDiscrete):
        checked_choices(label, values, space, advice)
        return
    low, high = (np.ravel(bound).astype(np.float64) for bound in (space.low, space.high))
    slack = ACTION_SLACK * np.where(np.isfinite(high - low), high - low, 1)
    refuse_outside(label, values[(values < low - slack) | (values > high + slack)], space, advice)


def infer_spaces(
    sources: Mapping[str, FieldSource],
    ranges: Mapping[str, Range],
    low: np.ndarray,
    high: np.ndarray,
    whole: bool,
) -> Spaces:
    """Infer spaces from demonstrations. The actions span `low` to `high`, and are integers if `whole`."""
    observation = Dict()
    for name, source in sources.items():
        space: Space = Box(-np.inf, np.inf, source.spec.shape)
        if source.spec.dtype == np.uint8 or ranges.get(source.field) == BYTES:
            space = Box(0, 255, source.spec.shape, np.uint8)
        *groups, last = name.split("/")
        parent: Any = observation
        for group in groups:
            parent = parent.spaces.setdefault(group, Dict())
        if not isinstance(parent, Dict) or last in parent.spaces:
            raise InputError(f"--observe makes {name!r} both a field and a group; give other names")
        parent[last] = space

    action: Space = Box(low.astype(np.float32), high.astype(np.float32))
    if whole and low.size > 1:
        action = Box(low.astype(np.int64), high.astype(np.int64), dtype=np.int64)
    elif whole:
        start = min(int(low.item()), 0)
        if (count := int(high.item()) - start + 1) > MAX_ONE_HOT:
            raise InputError(
                f"'action' has over {MAX_ONE_HOT:,} choices; if it is continuous, store it as floats"
            )
        action = Discrete(count, start=start)
    return Spaces(observation["obs"], action)


def with_declared(inferred: Spaces, metadata: Mapping[str, Any]) -> Spaces:
    """Prefer the spaces in the dataset's metadata where they add something, such as a Discrete's size."""
    observation, action = inferred.observation, inferred.action
    with suppress(InputError, LookupError, TypeError):  # absent, or some other tool's entry of that name
        declared = rebuild(metadata["action_space"])
        is_one_number = math.prod(action.shape or ()) == 1
        action = declared if isinstance(declared, Discrete) and is_one_number else action
    with suppress(InputError, LookupError, TypeError):
        own = Spaces(rebuild(metadata["observation_space"]), action)
        shapes = [{name: space.shape for name, space in spaces.fields.items()} for spaces in (own, inferred)]
        says_more = isinstance(own.observation, Tuple) or not all(
            isinstance(s, Box) for s in own.fields.values()
        )
        observation = own.observation if says_more and shapes[0] == shapes[1] else observation
    return Spaces(observation, action)


def _find(name: str, spaces: Spaces, available: Mapping[str, FieldSource]) -> FieldSource:
    """The field of that name. For an environment with one array, the only field of its shape will do."""
    if name in available:
        return available[name]
    fitting = [source for source in available.values() if source.fits(spaces.fields[name])]
    if len(spaces.fields) == len(fitting) == 1:
        return fitting[0]
    listed = ", ".join(f"{field} {source.spec.shape}" for field, source in available.items())
    raise InputError(
        f"the dataset does not fit the environment: no one field stands for {name!r} of shape "
        f"{spaces.fields[name].shape}. It has {listed}. Check --env, or choose with --observe {name}=FIELD"
    )


def _parse(text: str, episodes: Episodes, available: Mapping[str, FieldSource]) -> tuple[str, FieldSource]:
    if text in available:
        return text, available[text]
    match = re.fullmatch(r"(?:(obs(?:/[^=]+)?)=)?(.+?)(?::(\d{1,9})-(\d{1,9}))?", text)
    if not match or match[2] not in available:
        raise InputError(
            f"--observe takes [ENV_FIELD=]FIELD[:FIRST-LAST], not {text!r}; "
            f"the dataset has {', '.join(available)}"
        )
    name, field, first, last = match.groups()
    if first is None:
        return name or field, available[field]
    if is_image(available[field].spec):
        raise InputError(f"{field!r} is an image, which has no columns to choose; give it whole")
    columns = slice(int(first), int(last) + 1)
    spec = select_fields(episodes, [field], {field: columns})[field]
    return name or field, FieldSource(field, spec, columns)
