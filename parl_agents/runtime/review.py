"""On resume: whether the environment is the one that was played, and what the best policy scores now."""

import warnings
from typing import NamedTuple

from parl_agents.core import State
from parl_agents.envs.identity import plays_differently
from parl_agents.envs.reference import plays_differently_now
from parl_agents.redaction import hide_secrets
from parl_agents.runtime.judge import Judge, Verdict
from parl_agents.runtime.plan import Plan
from parl_agents.runtime.snapshot import Snapshot


class Review(NamedTuple):
    has_changed: bool = False  # for certain, so that stored experience is of another task
    verdict: Verdict | None = None  # on the best policy


def review(plan: Plan, identity: State | None, best: State | None, judge: Judge) -> Review:
    """`best` is the state in the best policy's checkpoint."""
    has_changed = _has_changed(plan, identity, best)
    verdict = judge(Snapshot(best, plan), best["best"]["steps"], None) if best and judge.task else None
    if has_changed:
        score = f" Its best policy scores {verdict.scores['eval_mean']:.4g} now." if verdict else ""
        warnings.warn(
            f"the environment has changed since this run was saved.{score} Any replay buffer starts empty, "
            "and the checkpoints as they were stay in the folder",
            stacklevel=1,
        )
    return Review(has_changed, verdict)


def _has_changed(plan: Plan, identity: State | None, best: State | None) -> bool:
    assert plan.resumed
    saved = plan.resumed.state
    if plan.task is None:
        return False
    if not plan.task.repeats:  # there is nothing else to go by
        return hide_secrets(saved["config"].get("env_args")) != hide_secrets(plan.config.env_args)
    if plays_differently(saved.get("environment"), identity):
        return True
    return plays_differently_now(plan.task, (best or {}).get("reference") or [])
