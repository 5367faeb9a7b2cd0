"""Reading a whole dataset to find what would spoil learning from it."""

from contextlib import closing

import numpy as np

from parl_agents.console import ProgressBar
from parl_agents.curation.checks.actions import ActionCheck
from parl_agents.curation.checks.cameras import CameraCheck
from parl_agents.curation.checks.general import Check, Duplicates, NotFinite, Problem, Timestamps, odd_lengths
from parl_agents.curation.checks.motion import MotionCheck
from parl_agents.curation.checks.tasks import TaskCheck
from parl_agents.data.blocks import spans
from parl_agents.data.episodes import Episodes
from parl_agents.data.specs import spec_bytes
from parl_agents.data.trajectories import Trajectories
from parl_agents.errors import InputError
from parl_agents.types import Batch


def find_problems(episodes: Episodes, progress: bool = False) -> list[Problem]:
    """Run all checks, and sort the problems by episode. An unreadable episode is one more problem."""
    lengths, problems = {}, []
    for index in range(len(episodes)):  # first: the fields are final once the lengths are known
        try:
            lengths[index] = int(episodes.select([index]).lengths[0])
        except InputError as error:
            problems.append(Problem(index, None, f"cannot be read: {error}"))
    checks: list[Check] = [
        kind(episodes) for kind in (NotFinite, Timestamps, CameraCheck, Duplicates, TaskCheck)
    ]
    trajectories = Trajectories(episodes)
    checks += [ActionCheck(episodes, trajectories), MotionCheck(episodes, trajectories)]
    with closing(ProgressBar(len(episodes), "episodes", progress)) as bar, np.errstate(all="ignore"):
        for index, length in lengths.items():
            problems += _read(episodes, index, length, checks)
            bar.move_to(index + 1)
        problems += [problem for check in checks for problem in check.problems()]
    return sorted(problems + odd_lengths(lengths), key=lambda problem: problem.episode)


def _read(episodes: Episodes, index: int, length: int, checks: list[Check]) -> list[Problem]:
    for start, stop in spans(length, spec_bytes(episodes.fields)):
        block: Batch = {}
        for name in episodes.fields:
            try:
                block |= episodes.read(index, [name], slice(start, stop))
            except InputError as error:
                return [Problem(index, name, f"cannot be read: {error}")]
        for check in checks:
            check.see(block, start)
    for check in checks:
        check.end(index)
    return []
