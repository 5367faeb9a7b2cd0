"""A dataset's tasks, and a validation split that leaves each task at least one training episode."""

from collections import Counter

import numpy as np

from parl_agents.data.episodes import Episodes
from parl_agents.data.source import TextSpec
from parl_agents.envs.encoder import MAX_ONE_HOT
from parl_agents.errors import InputError
from parl_agents.imitation.demonstrations import Demonstrations


def read_tasks(episodes: Episodes, by_task: bool | None) -> tuple[list[str], np.ndarray | None]:
    """The tasks that the policy is conditioned on, and the index of each step's task among them."""
    has_tasks = episodes.fields.get("task") == TextSpec()
    if by_task and not has_tasks:
        raise InputError(
            f"telling tasks apart needs a text field 'task'; the dataset has "
            f"{', '.join(episodes.fields)}. Name it with data convert --rename"
        )
    if by_task is False or not has_tasks:
        return [], None
    each = [
        np.unique(episodes.read(index, "task")["task"], return_inverse=True) for index in range(len(episodes))
    ]
    tasks = sorted({task for own, _ in each for task in own.tolist()})
    if len(tasks) == 1 and not by_task:
        return [], None
    if len(tasks) > MAX_ONE_HOT:
        raise InputError(
            f"a policy tells at most {MAX_ONE_HOT:,} tasks apart, and there are {len(tasks):,}; learn from "
            "fewer, or mix them with --no-by-task"
        )
    places = {task: place for place, task in enumerate(tasks)}
    return tasks, np.concatenate([np.array([places[task] for task in own.tolist()])[at] for own, at in each])


def held_out_episodes(
    demonstrations: Demonstrations, share: float, seed: int, spares_tasks: bool
) -> list[int]:
    """Choose about `share` of the episodes for validation, and at least one if any can be spared."""
    windows, task_of_step = demonstrations.windows, demonstrations.task_of_step
    tasks = {
        index: set(task_of_step[steps].tolist()) if spares_tasks and task_of_step is not None else {0}
        for index, steps in zip(windows.episode_indices, windows.episode_steps(), strict=True)
    }
    left = Counter(task for own in tasks.values() for task in own)  # each task's training episodes
    chosen: list[int] = []
    for index in np.random.default_rng(seed).permutation(windows.episode_indices).tolist():
        if len(chosen) < max(round(share * len(tasks)), 1) and all(left[task] > 1 for task in tasks[index]):
            left.subtract(tasks[index])
            chosen.append(index)
    return chosen
