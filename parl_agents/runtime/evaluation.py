"""Evaluating a policy on whole episodes, scored by the environment's own reward."""

import difflib
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from parl_agents.envs.outcomes import INFO, flags_in
from parl_agents.envs.vector.base import Step, VecEnv, rollout
from parl_agents.errors import InputError
from parl_agents.generators import PrivateStreams, derived_seed
from parl_agents.notebook import html_table
from parl_agents.runtime.policies import Policy
from parl_agents.types import Fields, Row


@dataclass
class Evaluation:
    """What `evaluate` returns.

    Attributes:
        env: The environment's name.
        returns: The return of each episode, in the environment's own reward.
        lengths: The number of steps in each episode.
        max_rewards: The highest reward of one step in each episode.
        scored_by: What `scores` measures: "return", "max_reward" (as for Push-T) or "info/KEY".
        video: The video file, if one was written.
        env_errors: The number of failures that `--max-env-errors` tolerated. Each episode that was lost to
            one was replaced by another.
    """

    env: str
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    max_rewards: list[float] = field(default_factory=list)
    video: Path | None = None
    scored_by: str = "return"
    infos: list[Row] = field(default_factory=list)  # the numbers in each episode's last `info`
    threshold: float | None = None  # the environment's registered reward threshold
    env_errors: int = 0

    @property
    def mean(self) -> float:
        """The mean of the returns."""
        return float(np.mean(self.returns))

    @property
    def scores(self) -> list[float]:
        """The score of each episode, by the measure that `scored_by` names."""
        if not self.scored_by.startswith(INFO):
            return self.returns if self.scored_by == "return" else self.max_rewards
        key = self.scored_by.removeprefix(INFO)
        if all(key in numbers for numbers in self.infos):
            return [float(numbers[key]) for numbers in self.infos]
        if key in self.info:
            raise InputError(f"--score {self.scored_by} needs {key} in every episode's last info; add it")
        if nearest := difflib.get_close_matches(key, self.info, n=1, cutoff=0.75):
            raise InputError(f"the environment's info has no {key}; did you mean --score {INFO}{nearest[0]}?")
        return [0.0] * len(self.infos)  # a flag that is set only when it is true

    @property
    def score(self) -> float:
        """The mean of `scores`."""
        return float(np.mean(self.scores))

    @property
    def info(self) -> Row:
        """The mean of each number in the episodes' last `info`.

        A number is averaged over the episodes that have it. A flag is averaged over all episodes, and counts
        as false where it is missing.
        """
        keys = dict.fromkeys(key for numbers in self.infos for key in numbers)
        return {
            key: float(np.mean([numbers[key] for numbers in self.infos if key in numbers])) for key in keys
        }

    @property
    def std(self) -> float:
        """The standard deviation of the returns."""
        return float(np.std(self.returns))

    def _repr_html_(self) -> str:
        rows: dict[str, object] = {"environment": self.env, "episodes": len(self.returns)}
        if self.returns:
            rows |= {"mean": self.mean, "std": self.std, "min": min(self.returns), "max": max(self.returns)}
        return html_table(rows | {f"info/{key}": mean for key, mean in self.info.items()})


class EpisodeRecorder(Protocol):
    def add(self, step: Mapping[str, Any]) -> None: ...

    def keep(self) -> None: ...


def play(
    policy: Policy,
    envs: VecEnv,
    seeds: Sequence[int],
    result: Evaluation,
    record: Callable[[int], EpisodeRecorder | None] = lambda seed: None,
    one_by_one: bool = False,
) -> None:
    """Play one episode for each seed, many at once, and add the outcomes to `result`.

    An episode that is lost to a failure is played again with another seed. `record(seed)` may return a
    recorder for that seed's episode.
    """
    waiting = deque(seeds)
    at_once = 1 if one_by_one else envs.size
    while waiting:
        batch = [waiting.popleft() for _ in range(min(at_once, len(waiting)))]
        recorders = {row: recorder for row, seed in enumerate(batch) if (recorder := record(seed))}
        best = np.full(envs.size, -np.inf)
        episodes = dict[int, Row]()
        with PrivateStreams(batch[0]):
            policy.reset(batch[0])
            envs.reset(batch)
            for obs, action, step in rollout(envs, policy.act, len(batch)):
                np.maximum(best, step.reward, out=best, where=step.valid)
                episodes |= step.episodes
                if rows := [row for row in recorders if step.valid[row]]:
                    fields = _as_dataset_fields(obs, envs.actions.named(action), step)
                    for row in rows:
                        recorders[row].add({name: values[row] for name, values in fields.items()})
        waiting += [derived_seed(seed) for row, seed in enumerate(batch) if row not in episodes]
        for row, numbers in sorted(episodes.items()):
            result.returns.append(float(numbers["train_return"]))
            result.lengths.append(int(numbers["episode_length"]))
            result.max_rewards.append(float(best[row]))
            result.infos.append({n.removeprefix(INFO): v for n, v in numbers.items() if n.startswith(INFO)})
            if row in recorders:
                recorders[row].keep()
    unset = dict.fromkeys(flags_in(result.infos), False)
    result.infos = [{**unset, **numbers} for numbers in result.infos]


def _as_dataset_fields(obs: Fields, action: Fields, step: Step) -> Fields:
    fields = {name: values for name, values in obs.items() if name != "mask"} | action
    fields |= {"reward": step.reward, "terminated": step.terminated, "truncated": step.truncated}
    return fields | {f"next_{name}": values for name, values in step.final_obs.items() if name != "mask"}
