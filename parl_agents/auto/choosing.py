"""Choosing an algorithm from the spaces, the budget and the horizon, and a fallback in case it stalls."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from parl_agents.auto.horizon import Horizon
from parl_agents.config import AutoConfig
from parl_agents.envs.actions import Actions
from parl_agents.envs.factory import EnvFactory

FEW_STEPS = 30_000  # up to here, replay is worth its cost with any actions
MANY_STEPS = 1_000_000  # beyond this, PPO has the steps that it needs, and takes far less time
MANY_ENVS = 64  # with this many environments, steps are cheap
FEW_ACTION_VALUES = 2  # up to here, PPO needs few more steps than SAC, and a tenth of the time
UPDATES = 12_500  # the updates that a short off-policy run should get, at most one for each step
LEARNING_SECONDS = 0.0003  # the rough cost of learning from one step; it converts minutes to steps
TYPICAL_EPISODE = 200
WARM_UP_EPISODES = 8
NO_FUTURE_GAMMA = 0.1  # for a bandit, where an action affects only its own reward


class Candidate(NamedTuple):
    algo: str
    settings: dict[str, Any]
    reasons: list[str]


def candidates(
    task: EnvFactory, config: AutoConfig, horizon: Horizon, given: Collection[str] = ()
) -> list[Candidate]:
    """The algorithm to start with, and perhaps a fallback. Settings that are `given` are not adjusted."""
    steps = _expected_steps(config, horizon)
    found = []
    for algo, reason in _order(task, steps, task.fixed_size or config.num_envs):
        candidate = Candidate(algo, {}, [reason])
        found.append(candidate)
        for settings, why in _adjustments(algo, steps, horizon, task):
            if settings.keys().isdisjoint(given):
                candidate.settings.update(settings)
                candidate.reasons.append(why)
        # The fallback does not assume a bandit, as random actions may have missed a delayed effect.
        horizon = horizon._replace(has_future=True)
    return found


def _expected_steps(config: AutoConfig, horizon: Horizon) -> float:
    limits = [
        config.steps,
        config.episodes and config.episodes * (horizon.time_limit or TYPICAL_EPISODE),
        config.minutes and 60 * config.minutes / (horizon.step_seconds + LEARNING_SECONDS),
    ]
    return min(limit for limit in limits if limit)


def _order(task: EnvFactory, steps: float, num_envs: int) -> list[tuple[str, str]]:
    """The algorithms to try, in order, each with the reason that the user is shown."""
    if task.roster:
        how = "by self-play" if task.roster.is_game else "as a team"
        return [("ppo", f"it is the one for several agents, which it trains {how}")]
    actions = Actions(task.spaces)
    if not (actions.discrete or (not actions.counts and actions.is_bounded.all())):
        return [("ppo", "no other takes actions like these")]
    off_policy = "dqn" if actions.discrete else "sac"
    if not task.goal_problem:
        return [(off_policy, "the task has goals, so it can learn from hindsight")]
    if task.spaces.has_images:
        return [("ppo", "it learns from pictures in the least time and memory")]
    if steps > MANY_STEPS or num_envs >= MANY_ENVS:
        return [("ppo", "there are steps enough, and it needs the least time for each")]
    if steps <= FEW_STEPS:
        reason = "there are few steps, and it learns from each many times"
    elif len(actions.low) > FEW_ACTION_VALUES:
        reason = "with this many continuous actions, it gets the most from a limited number of steps"
    else:
        return [
            ("ppo", "with actions like these it needs the least time, and seldom fails"),
            (off_policy, "it explores in another way, and learns from a rare reward many times"),
        ]
    return [(off_policy, reason), ("ppo", "it depends less on accurate values, and looks further ahead")]


def _adjustments(algo: str, steps: float, horizon: Horizon, task: EnvFactory) -> Iterator[tuple[Any, str]]:
    """Changes to the algorithm's defaults, each with the reason that the user is shown."""
    limit = horizon.time_limit
    if not horizon.has_future:
        yield (
            {"gamma": NO_FUTURE_GAMMA},
            "an action changed nothing but its own reward, so it looks no further",
        )
    elif limit and not (task.spaces.has_images or (task.roster and task.roster.takes_turns)):
        # Errors in action values grow with the horizon, so off-policy algorithms get a shorter one.
        reach = min(limit, 200) if algo == "ppo" else min(limit / 2, 100)
        reach = max(reach, 20)
        why = f"an episode lasted {limit:,} steps, so it looks about {reach:.0f} ahead"
        yield {"gamma": round(1 - 1 / reach, 3)}, why
        if algo == "ppo" and limit > 256 and not (task.is_vector or task.workers or task.shared):
            yield {"num_envs": 4, "rollout_steps": 256}, "longer rollouts hold more of an episode"
        warm_up = round(min(WARM_UP_EPISODES * limit, steps / 6))
        if algo == "sac" and warm_up > 1000:
            yield (
                {"learning_starts": warm_up},
                "it first plays whole episodes at random, to see where they lead",
            )
    if algo != "ppo" and (updates := min(round(16 * UPDATES / steps), 16)) > 4:
        yield {"train_every": 16, "gradient_steps": updates}, "it makes more updates, as the budget is small"
