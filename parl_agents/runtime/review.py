"""On resume: whether the environment is still the one that was played, and the best score still true."""

import warnings
from typing import NamedTuple

from parl_agents.core import State
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.identity import plays_differently
from parl_agents.runtime.judge import Judge, Verdict
from parl_agents.runtime.plan import Plan
from parl_agents.runtime.trained import TrainedAgent


class Review(NamedTuple):
    has_changed: bool = False  # for certain, so that stored experience is of another task
    verdict: Verdict | None = None  # on the best policy, if the old one cannot be trusted


def review(plan: Plan, identity: State | None, best: State | None, judge: Judge) -> Review:
    """`best` is the state in the best policy's checkpoint."""
    assert plan.resumed
    saved = plan.resumed.state
    has_changed = plays_differently(saved.get("environment"), identity)
    if plan.task and not plan.task.repeats:  # there is nothing else to go by
        has_changed |= saved["config"].get("env_args") != plan.config.env_args
    verdict = None
    if best and judge.task:
        encoder = Encoder.from_state_dict(best["encoder"])
        agent = TrainedAgent(plan.build_agent(encoder), encoder, plan.header)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the run's own agent has said it all
            agent.agent.load_state_dict(best["agent"])
        holds = judge.replay(agent, best["witness"]) if best.get("witness") and not has_changed else None
        has_changed |= holds is False and judge.task is plan.task
        if not holds:
            verdict = judge(agent, saved["progress"]["reports"], None)
    if has_changed:
        scores = ""
        if best and verdict:
            scores = f" Its best policy scores {verdict.scores['eval_mean']:.4g} now."
        warnings.warn(
            f"the environment has changed since this run was saved.{scores} Any replay buffer starts empty, "
            "and the checkpoints as they were stay in the folder",
            stacklevel=1,
        )
    return Review(has_changed, verdict)
