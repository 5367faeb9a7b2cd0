"""On resume: check whether the environment has changed, and evaluate the best policy again."""

import warnings
from typing import NamedTuple

from parl_agents.envs.reference import plays_differently_now, traces_differ
from parl_agents.nn.device import kernel_fingerprint
from parl_agents.redaction import hide_secrets
from parl_agents.runtime.evaluator import EvaluationResult, Evaluator
from parl_agents.runtime.snapshot import snapshot_of
from parl_agents.runtime.spec import RunSpec
from parl_agents.types import State


class ResumeCheck(NamedTuple):
    has_changed: bool = False  # true only if that is certain; stored experience is then dropped
    result: EvaluationResult | None = None  # the best policy's new evaluation


def check_resume(
    spec: RunSpec, identity: State | None, best: State | None, evaluator: Evaluator
) -> ResumeCheck:
    """`best` is the state in the best policy's checkpoint."""
    assert spec.resumed
    if spec.resumed.state.get("kernel") not in (None, kernel_fingerprint()):
        warnings.warn(
            "this process rounds matrix products differently from the one that saved the run: it has "
            "another kernel, processor or device. All that was learned is kept, but not bit for bit. "
            "On AMD, import parl_agents before Paddle computes anything",
            stacklevel=1,
        )
    has_changed = _has_changed(spec, identity, best)
    result: EvaluationResult | None = None
    if best and evaluator.task:
        result = evaluator(snapshot_of(best, spec), best["best"]["steps"], None)
    if has_changed:
        score = f" Its best policy scores {result.scores['eval_mean']:.4g} now." if result else ""
        warnings.warn(
            f"the environment has changed since this run was saved.{score} Any replay buffer starts empty, "
            "and the checkpoints as they were stay in the folder",
            stacklevel=1,
        )
    return ResumeCheck(has_changed, result)


def _has_changed(spec: RunSpec, identity: State | None, best: State | None) -> bool:
    assert spec.resumed
    saved = spec.resumed.state
    if spec.task is None:
        return False
    if not spec.task.repeats:  # episodes cannot be compared, so compare the arguments
        return hide_secrets(saved["config"].get("env_args")) != hide_secrets(spec.config.env_args)
    if traces_differ(saved.get("environment"), identity):
        return True
    return plays_differently_now(spec.task, (best or {}).get("reference") or [])
