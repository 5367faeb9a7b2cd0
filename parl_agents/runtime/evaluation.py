"""Playing a policy for whole episodes, scored in the environment's own reward."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from parl_agents.core import Row
from parl_agents.data.spool import Spool, Take
from parl_agents.envs.outcomes import INFO, flags_in
from parl_agents.envs.pool import Pool
from parl_agents.errors import InputError
from parl_agents.notebook import html_table
from parl_agents.runtime.policies import Policy


@dataclass
class Evaluation:
    """What was played. `returns`, `lengths` and `max_rewards` have a value for each episode."""

    env: str
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    max_rewards: list[float] = field(default_factory=list)
    video: Path | None = None
    scored_by: str = "return"  # or "max_reward", as for Push-T, or "info/KEY"
    infos: list[Row] = field(default_factory=list)  # the numbers in each episode's last `info`
    threshold: float | None = None  # the environment's own score for solved

    @property
    def mean(self) -> float:
        """Of the returns."""
        return float(np.mean(self.returns))

    @property
    def scores(self) -> list[float]:
        """Of each episode, by the measure that `scored_by` names."""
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
        """The mean of each number in the last `info`, over the episodes that had it. For a flag, over all."""
        keys = dict.fromkeys(key for numbers in self.infos for key in numbers)
        return {
            key: float(np.mean([numbers[key] for numbers in self.infos if key in numbers])) for key in keys
        }

    @property
    def std(self) -> float:
        """Of the returns."""
        return float(np.std(self.returns))

    def _repr_html_(self) -> str:
        rows: dict[str, object] = {"environment": self.env, "episodes": len(self.returns)}
        if self.returns:
            rows |= {"mean": self.mean, "std": self.std, "min": min(self.returns), "max": max(self.returns)}
        return html_table(rows | {f"info/{key}": mean for key, mean in self.info.items()})


def play(
    policy: Policy,
    pool: Pool,
    seeds: Sequence[int],
    result: Evaluation,
    record: Spool | None = None,
) -> None:
    """Play one episode for each seed, as many at once as the pool has lanes, and add them to `result`.

    With `record`, each episode's steps are kept there.
    """
    for start in range(0, len(seeds), pool.size):
        wave = seeds[start : start + pool.size]
        policy.reset(int(wave[0]))
        obs, live = pool.reset(wave), np.arange(pool.size) < len(wave)
        returns, best, lengths = np.zeros(pool.size), np.full(pool.size, -np.inf), np.zeros(pool.size, int)
        takes = [Take(record) for _ in wave] if record else []
        while live.any():
            action = policy.act(obs)
            next_obs, reward, terminated, truncated = pool.step(action, live)
            returns += reward
            lengths += live
            np.maximum(best, reward, out=best, where=live)
            if takes:
                step = {name: values for name, values in obs.items() if name != "mask"}
                step |= action if isinstance(action, dict) else {"action": action}
                step |= {"reward": reward, "terminated": terminated, "truncated": truncated}
                step |= {f"next_{name}": values for name, values in next_obs.items() if name != "mask"}
                for lane in np.flatnonzero(live):
                    takes[lane].add({name: values[lane] for name, values in step.items()})
            obs, live = next_obs, live & ~(terminated | truncated)

        result.returns += returns[: len(wave)].tolist()
        result.max_rewards += best[: len(wave)].tolist()
        result.lengths += lengths[: len(wave)].tolist()
        for _, numbers in pool.take_episodes()[: len(wave)]:
            result.infos.append(
                {name.removeprefix(INFO): v for name, v in numbers.items() if name.startswith(INFO)}
            )
        for take in takes:
            take.keep()
    unset = dict.fromkeys(flags_in(result.infos), False)
    result.infos = [{**unset, **numbers} for numbers in result.infos]
