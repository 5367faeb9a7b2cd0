"""`check`: play an environment at random, and say what would spoil training."""

import copy
import statistics
import time
import warnings
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.env_checker import check_env

from parl_agents.config import COUNT, checked
from parl_agents.envs import probe
from parl_agents.envs.arguments import as_words, storable
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.lookup import EnvSource
from parl_agents.envs.masks import as_flags, offered_mask
from parl_agents.envs.pool import EnvPool
from parl_agents.envs.single import Slot
from parl_agents.envs.task import Task
from parl_agents.envs.wrappers.by_name import as_list
from parl_agents.errors import EnvCrash, EnvFault, InputError
from parl_agents.naming import is_importable, name_of, spelled
from parl_agents.redaction import hide_secrets, safe_errors, safe_message

MOST_SECONDS, MOST_STEPS = 10, 20_000
ENOUGH_EPISODES, ENOUGH_STEPS = 20, 2000
SLOW_STEPS_PER_SECOND = 1000  # below this, workers pay
# Gymnasium's complaints about what does no harm here, or what our own checks judge by the outcome.
HARMLESS = (
    "seed",
    "np_random",
    "eterministic",
    "`options`",
    "with options",
    "share an object",
    "after 1 step",
)


@dataclass
class Report:
    """`problems` would spoil training, and `notes` would not. `command` trains on this environment."""

    env: str
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    episodes: int = 0
    random_score: float | None = None
    steps_per_second: float | None = None
    command: str | None = None


@safe_errors()
def check(
    env: EnvSource,
    *,
    env_args: Mapping[str, Any] | None = None,
    wrap: Any = None,
    max_episode_steps: int | None = None,
    mask: bool = False,
    single_env: bool = False,
) -> Report:
    """As `parl-agents check` does. Each of the report's `problems` is a sentence with its fix."""
    limit = None if max_episode_steps is None else checked("max_episode_steps", max_episode_steps, COUNT)
    report = Report(env if isinstance(env, str) else name_of(env))
    flags = [
        word for text in as_words(hide_secrets(storable(env_args or {}))) for word in ("--env-arg", text)
    ]
    flags += [word for source in as_list(wrap) for word in ("--wrap", hide_secrets(name_of(source)))]
    flags += ["--max-episode-steps", str(limit)] * bool(limit) + ["--single-env"] * single_env
    with ExitStack() as cleanup, warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        slot = cleanup.enter_context(closing(Slot())) if single_env else None
        try:
            task = Task(env, as_list(wrap), limit, args=env_args, masked=mask, slot=slot)
            report.env = task.title
            _examine(task, report, flags)
        except EnvFault as error:
            report.problems.append(str(error))
        except EnvCrash as error:
            report.problems.append(f"{_with_cause(error)}. Mend that first")
    ours = [str(item.message) for item in said if "parl_agents" in item.filename]
    report.problems = [_sentence(text) for text in dict.fromkeys(ours + report.problems)]
    report.notes = list(map(_sentence, report.notes))
    return report


def _examine(task: Task, report: Report, flags: list[str]) -> None:
    Encoder.for_task(task, images=True)  # refuses what is too large to encode
    with closing(task.local_pool(1, training=False)) as pool:
        has_mask = task.masked or probe.offers_mask(pool)
    if has_mask and not task.masked:
        report.notes.append("it offers a mask of allowed actions, which --mask uses, as this check did")
        task = copy.copy(task)
        task.masked = True
    flags = flags + ["--mask"] * has_mask

    with closing(task.local_pool(1, training=True)) as pool:
        sample = probe.probe(task, pool, long=False)
        report.problems += sample.problems
        _play_on(task, pool, sample, report)
        faults = probe.value_problems(task, sample)
        report.problems += faults
        complaint = _gymnasiums_complaint(task, pool)
        if complaint and not (faults and "observation space" in complaint):
            report.problems.append(complaint)
    if not task.slot:
        try:
            _compare_copies(task, sample, report)
        except (EnvCrash, InputError) as error:
            report.problems.append(_with_cause(error))
            flags = flags + ["--single-env"] * ("single" in str(error))
    is_slow = (report.steps_per_second or 0) < SLOW_STEPS_PER_SECOND and "--single-env" not in flags
    if is_importable(task.name):
        report.command = spelled(
            ["train", "--algo", "ppo", "--env", task.name, *flags, *["--workers", "2"] * is_slow]
        )


def _play_on(task: Task, pool: EnvPool, sample: probe.Sample, report: Report) -> None:
    returns, steps, spent, began = list[float](), 0, 0.0, time.perf_counter()
    lengths = set[float]()
    for obs, reward in probe.random_steps(pool, 0, np.random.default_rng(0)):
        spent += time.perf_counter() - began
        probe.add_step(task, sample, obs, reward)
        steps += reward is not None
        for _, numbers in pool.take_episodes():
            returns.append(numbers["train_return"])
            lengths.add(numbers["episode_length"])
        has_enough = len(returns) >= ENOUGH_EPISODES and steps >= ENOUGH_STEPS and min(returns) < max(returns)
        if has_enough or steps >= MOST_STEPS or spent > MOST_SECONDS:
            break
        began = time.perf_counter()
    report.episodes, report.steps_per_second = len(returns), steps / spent
    report.random_score = statistics.fmean(returns) if returns else None

    if not task.has_limit and (not returns or task.step_cap in lengths):
        report.problems.append(
            f"it has no time limit, and an episode had not ended after {min(steps, task.step_cap):,} steps. "
            "End it with truncated=True, register it with max_episode_steps, or add --max-episode-steps"
        )
    elif not task.has_limit and len(lengths) > 1:
        report.notes.append(
            "no time limit is registered; unless it has one of its own, episodes are cut at "
            f"{task.step_cap:,} steps"
        )
    # A reward of 1 for each step still varies, through the length of an episode.
    if len(set(sample.rewards)) == 1 and (sample.rewards[0] == 0 or len(set(returns)) == 1):
        report.problems.append(
            f"the reward never varies: it was {sample.rewards[0]:g} in all of {steps:,} random steps, and "
            "no episode scored more than another. Mend it, or if success is just rare, reward progress or "
            "begin with an easier task"
        )


def _compare_copies(task: Task, sample: probe.Sample, report: Report) -> None:
    """Two at once, as training has them, with different seeds and the same actions."""
    with closing(task.local_pool(2, training=False)) as pool:
        obs, rng, are_alike = pool.reset([1, 2]), np.random.default_rng(0), True
        for _ in range(4 * probe.SHORT_STEPS):
            if not (are_alike and all(np.array_equal(*values) for values in obs.values())):
                return
            one = pool.actions.named(pool.actions.random(rng, obs["mask"][0] if task.masked else None))
            both = {name: values.repeat(2, axis=0) for name, values in one.items()}
            obs, reward, terminated, truncated = pool.step(both.get("action", both))
            are_alike = reward[0] == reward[1]
            if (ended := terminated | truncated).any():
                obs = pool.restart(np.flatnonzero(ended))
    if sample.trace is None:
        report.problems.append(
            "its copies all play the same episodes, whatever their seeds, so more of them add nothing. "
            "Choose each episode with self.np_random"
        )
    elif not any("same episode" in text for text in report.problems):
        report.notes.append(
            "copies with different seeds played the same episodes, as is right if nothing in it is random"
        )


def _gymnasiums_complaint(task: Task, pool: EnvPool) -> str | None:
    env = _Obedient(pool.envs[0], pool) if task.masked else pool.envs[0]
    spec, env.unwrapped.spec = env.unwrapped.spec, None  # or the checker would make copies of its own
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            check_env(env, skip_render_check=True, skip_close_check=True)
    except AssertionError as error:
        if not any(words in str(error) for words in HARMLESS) or "observation space" in str(error):
            fix = (
                "Return the dtype and the range that observation_space declares"
                if "space" in str(error)
                else "Mend that"
            )
            return f"Gymnasium's checker says: {str(error).rstrip('.')}. {fix}"
    except OverflowError:  # it cannot draw from a Box as wide as a float
        return None
    finally:
        env.unwrapped.spec = spec
    return None


class _Obedient(gymnasium.Wrapper):
    """Gymnasium's checker knows no masks, so this plays an allowed action in place of its own."""

    def __init__(self, env: gymnasium.Env, pool: EnvPool) -> None:
        super().__init__(env)
        self._actions = pool.actions

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._last = self.env.reset(seed=seed, options=options)
        return self._last

    def step(self, action: Any) -> Any:
        allowed = as_flags(offered_mask(self.env, *self._last), self._actions, at_end=True)
        result = self.env.step(self._actions.rows(self._actions.random(np.random.default_rng(0), allowed))[0])
        self._last = result[0], result[4]
        return result


def _with_cause(error: Exception) -> str:
    return str(error).replace("the exception above", f"{type(error.__cause__).__name__}: {error.__cause__}")


def _sentence(text: str) -> str:
    text = safe_message(text)
    starts_with_name = text.startswith(("obs", "action", "reset"))
    return (text if starts_with_name else text[0].upper() + text[1:]).rstrip(".") + "."
