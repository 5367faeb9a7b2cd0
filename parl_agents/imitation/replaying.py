"""Compares a policy's actions with the demonstrated ones, to evaluate it without a simulator."""

import math
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from parl_agents.data.blocks import spans
from parl_agents.data.episodes import Episodes
from parl_agents.data.specs import step_bytes
from parl_agents.data.trajectories import column_labels
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.masks import KEY as MASK_KEY
from parl_agents.envs.masks import as_rows
from parl_agents.errors import InputError
from parl_agents.imitation import matching
from parl_agents.imitation.agent import ImitationAgent
from parl_agents.imitation.demonstrations import checksum, identifying_fields, join_actions
from parl_agents.imitation.preparing import in_order_of
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.transforms.images import channel_first, channels_last
from parl_agents.validation import check_finite


@dataclass
class Comparison:
    """How closely a policy's actions match the demonstrated ones.

    Attributes:
        episodes: The indices of the episodes that were compared.
        held_out: Whether the policy is known not to have been trained on those episodes.
        columns: The name of each column of the action.
        error: The mean absolute error of each column, in the dataset's units. For a discrete action, it is
            the share of the actions that are wrong.
        constant_error: The same error for the best constant action, as a baseline for `error`.
        predicted: The policy's actions, as an array of [steps, columns] for each episode.
        demonstrated: The demonstrated actions, in the same form.
        plot: The file that the plot was written to, if one was asked for.
    """

    episodes: list[int]
    held_out: bool
    columns: list[str]
    error: list[float]
    constant_error: list[float]
    predicted: list[np.ndarray] = field(repr=False)
    demonstrated: list[np.ndarray] = field(repr=False)
    plot: Path | None = None


def compare(trained: TrainedAgent, episodes: Episodes, most: int, seed: int) -> Comparison:
    """Run the policy a chunk at a time on the demonstrated observations of at most `most` episodes."""
    agent = trained.agent
    encoder = trained.encoder
    assert isinstance(agent, ImitationAgent)
    episodes = in_order_of(encoder, episodes)
    sources = matching.match_observations(episodes, agent.config.observe, encoder.spaces)
    actions = matching.action_fields(episodes, encoder.spaces)
    telling = identifying_fields(encoder, sources, list(actions))
    known = set(agent.trained_on.tolist())
    unseen = (index for index in range(len(episodes)) if checksum(episodes, index, telling) not in known)
    chosen = [index for index, _ in zip(unseen, range(most), strict=False)]
    held_out = bool(chosen and known)
    if not held_out:
        problem = "learnt from all of these episodes" if known else "does not record what it learnt from"
        warnings.warn(
            f"the policy {problem}, so its errors may be far smaller than on new ones", stacklevel=1
        )
        chosen = list(range(min(most, len(episodes))))
    if encoder.tasks and trained.task is None and "task" not in episodes.fields:
        raise InputError("the dataset has no 'task', and this policy needs one; give --task")

    predicted = [_replay(trained, episodes, index, sources, seed) for index in chosen]
    demonstrated = [
        join_actions(
            {name: rows[None] for name, rows in episodes.read(index, actions).items()}, list(actions)
        )[0]
        for index in chosen
    ]
    nearest = agent.frame.action_rotations.nearest
    predicted = [nearest(own, shown) for own, shown in zip(predicted, demonstrated, strict=True)]
    ours, theirs = np.concatenate(predicted), np.concatenate(demonstrated)
    check_finite("the dataset's actions", theirs, "data check says where.")
    if encoder.discrete:
        commonest = np.unique(theirs, return_counts=True)[1].max()
        error = (ours != theirs).mean(axis=0)
        constant = np.array([1 - commonest / len(theirs)])
    else:
        middle = np.median(nearest(theirs, theirs[:1]), axis=0, keepdims=True)
        error = np.abs(ours - theirs).mean(axis=0)
        constant = np.abs(nearest(theirs, middle) - middle).mean(axis=0)
    columns = [
        f"{name} {label}" if math.prod(spec.shape) > 1 else name
        for name, spec in actions.items()
        for label in column_labels(episodes, name)
    ]
    return Comparison(chosen, held_out, columns, error.tolist(), constant.tolist(), predicted, demonstrated)


def _replay(
    trained: TrainedAgent, episodes: Episodes, index: int, sources: dict[str, matching.FieldSource], seed: int
) -> np.ndarray:
    encoder = trained.encoder
    actions = []
    names = list({source.field for source in sources.values()})
    task_field = ["task"] if encoder.tasks and trained.task is None else []
    trained.reset(seed + index)
    for span in spans(int(episodes.lengths[index]), sum(step_bytes(episodes.fields[name]) for name in names)):
        block = episodes.read(index, names + task_field, slice(*span))
        fields = {name: block[name] for name in task_field}
        for name, source in sources.items():
            values = source.take(block)
            shape = encoder.spaces.fields[name].shape
            check_finite(f"{source.field!r} of episode {index}", values, "data check says where.")
            if name in encoder.cameras and values.shape[1:] != shape:  # the channels lie the other way
                values = (
                    np.moveaxis(channel_first(values), 1, -1)
                    if channels_last(shape)
                    else channel_first(values)
                )
            fields[name] = values.reshape(len(values), *shape)
        if encoder.masked:
            fields["mask"] = _recorded_masks(encoder, fields.get(f"obs/{MASK_KEY}"), span[1] - span[0])
        for step in range(span[1] - span[0]):
            action = trained.act({name: rows[step : step + 1] for name, rows in fields.items()})
            actions.append(encoder.actions.named(action)["action"].ravel())
    return np.array(actions)


def _recorded_masks(encoder: Encoder, observed: np.ndarray | None, steps: int) -> np.ndarray:
    """A dataset has them only if they were part of the observation."""
    options = encoder.actions.options
    given = np.ones((steps, options)) if observed is None else observed.reshape(steps, -1)[:, -options:]
    return as_rows(given, encoder.actions, at_end=np.ones(steps, bool))
