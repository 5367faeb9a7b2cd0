"""What random actions reveal about the agents: how their rewards relate, their masks, and episode lengths."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np

from parl_agents.envs.multi_agent.roster import REWARD, Rewards, Roster, status
from parl_agents.envs.vector.base import Step, VecEnv

MOST_STEPS = 2000
ENOUGH_EPISODES = 10
ENOUGH_STEPS = 250
OPPOSITION = -0.3  # the correlation of two agents' rewards, below which one gains by the other's loss


def probed_roster(roster: Roster, envs: VecEnv, steps: Iterator[Step]) -> Roster:
    """Fill in the roster's rewards, masks and moves, from the random `steps` of `envs`."""
    rewards = list[np.ndarray]()
    lengths = list[float]()
    is_episode_start = True
    for step in islice(steps, MOST_STEPS):
        if step.valid[0]:
            paid = status(step.final_obs)[0, REWARD]
            # Those who take turns are paid at different steps, so their whole episodes are compared.
            rewards.append(paid if is_episode_start or not roster.takes_turns else rewards.pop() + paid)
        is_episode_start = bool(step.episodes) or not step.valid[0]
        lengths += [episode["episode_length"] for episode in step.episodes.values()]
        is_enough = len(lengths) >= ENOUGH_EPISODES and (roster.takes_turns or len(rewards) >= ENOUGH_STEPS)
        if is_episode_start and is_enough and np.ptp(rewards, axis=0).any():
            break
    if roster.takes_turns and not is_episode_start:
        rewards.pop()
    masked = frozenset(envs.call(_masked_agents)[0]) if "mask" in envs.obs else frozenset()
    count = len(roster.spaces)
    moves = fmean(lengths) / (count if roster.takes_turns else 1) if lengths else None
    return replace(roster, rewards=relation(np.reshape(rewards, (-1, count))), masked=masked, moves=moves)


def relation(rewards: np.ndarray) -> Rewards:
    """Classify how the agents' rewards relate, from an array of [steps or episodes, agents]."""
    varies = (rewards != rewards[:1]).any(axis=0)
    if not varies.any():
        return Rewards.UNSEEN
    if np.allclose(rewards, rewards[:, :1], atol=0):
        return Rewards.SHARED
    return Rewards.OPPOSED if np.min(np.corrcoef(rewards[:, varies].T)) < OPPOSITION else Rewards.INDIVIDUAL


def _masked_agents(env: Any) -> set[str]:
    return env.unwrapped.masked
