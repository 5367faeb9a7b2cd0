"""Greedy episodes, scored in the environment's raw reward."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from parl_agents.envs.pool import Pool
from parl_agents.envs.spaces import Fields
from parl_agents.runtime.trained import TrainedAgent


@dataclass
class Evaluation:
    env: str
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    max_rewards: list[float] = field(default_factory=list)
    video: Path | None = None
    scored_by: str = "return"  # or "max_reward", as for Push-T

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def scores(self) -> list[float]:
        return self.returns if self.scored_by == "return" else self.max_rewards

    @property
    def std(self) -> float:
        return float(np.std(self.returns))


def play(
    agent: TrainedAgent,
    pool: Pool,
    seeds: Sequence[int],
    result: Evaluation,
    record: list[Fields] | None = None,
) -> None:
    """Play one episode for each seed, as many at once as the pool has lanes, and add them to `result`.

    With `record`, each episode's steps are appended to that list.
    """
    for start in range(0, len(seeds), pool.size):
        wave = seeds[start : start + pool.size]
        agent.reset(int(wave[0]))
        obs, live = pool.reset(wave), np.arange(pool.size) < len(wave)
        rewards, lives, steps = [], [], []
        while live.any():
            action = agent.act(obs)
            next_obs, reward, terminated, truncated = pool.step(action, live)
            rewards.append(reward)
            lives.append(live)
            if record is not None:
                outcome = {
                    "action": action,
                    "reward": reward,
                    "terminated": terminated,
                    "truncated": truncated,
                }
                steps.append(
                    {**obs, **outcome, **{f"next_{name}": value for name, value in next_obs.items()}}
                )
            obs, live = next_obs, live & ~(terminated | truncated)
        pool.take_episodes()

        by_lane = np.array(rewards).T
        for lane, length in enumerate(np.sum(lives, axis=0)[: len(wave)].tolist()):
            result.returns.append(float(by_lane[lane, :length].sum()))
            result.max_rewards.append(float(by_lane[lane, :length].max()))
            result.lengths.append(length)
            if record is not None:
                record.append(
                    {name: np.array([step[name][lane] for step in steps[:length]]) for name in steps[0]}
                )
