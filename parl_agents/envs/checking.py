"""`check`: step an environment with random actions, and report what would spoil training."""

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
from parl_agents.envs.actions import Actions
from parl_agents.envs.arguments import as_words, storable
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.lookup import EnvSource
from parl_agents.envs.masks import MaskReader, as_flags
from parl_agents.envs.multi_agent.api_tests import pettingzoos_complaint
from parl_agents.envs.multi_agent.encoders import policy_encoders
from parl_agents.envs.multi_agent.roster import REWARD, STATUS, Rewards, Roster
from parl_agents.envs.shared import SharedEnv
from parl_agents.envs.vector.base import VecEnv
from parl_agents.envs.vector.failures import reporting_hangs, with_cause
from parl_agents.envs.wrappers.by_name import as_list
from parl_agents.errors import EnvCrash, EnvFault, InputError
from parl_agents.naming import command_text, is_importable, name_of
from parl_agents.redaction import hide_secrets, safe_errors, safe_message

MOST_SECONDS = 10
MOST_STEPS = 20_000
ENOUGH_EPISODES = 20
ENOUGH_STEPS = 2000
SLOW_STEPS_PER_SECOND = 1000  # below this, the suggested command uses workers
# Words that mark the complaints of Gymnasium's checker which are harmless here, or which we check ourselves.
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
    """What `check` returns.

    Attributes:
        env: The environment's name, with its arguments.
        problems: What would spoil training. Each entry describes one problem and its fix.
        notes: What is worth knowing, but would not spoil training.
        episodes: The number of random episodes that ended.
        random_score: The mean return of those episodes, or None if none ended.
        steps_per_second: The speed of one copy of the environment, or None if it was not measured.
        command: A command that trains on this environment. It is None if the environment has no name that a
            command can use, or if the check stopped early.
    """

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
    mask: bool | None = None,
    single_env: bool = False,
) -> Report:
    """Step an environment with random actions and report its problems, as `parl-agents check` does.

    Args:
        env: An environment's id, `"module:Name"`, an environment, or a function that makes one.
        env_args: Keyword arguments for the environment's constructor.
        wrap: A wrapper or a list of them, innermost first. Each is a name such as `"FrameStack:4"`, a class
            or a function.
        max_episode_steps: A time limit for episodes, in place of the registered one.
        mask: Whether to take only the actions that the environment allows. By default, a mask is used if the
            environment offers one.
        single_env: Whether the simulator can exist only once, so that no second copy may be made.
    """
    limit = None if max_episode_steps is None else checked("max_episode_steps", max_episode_steps, COUNT)
    report = Report(env if isinstance(env, str) else name_of(env))
    flags = [
        word for text in as_words(hide_secrets(storable(env_args or {}))) for word in ("--env-arg", text)
    ]
    flags += [word for source in as_list(wrap) for word in ("--wrap", hide_secrets(name_of(source)))]
    if limit:
        flags += ["--max-episode-steps", str(limit)]
    if single_env:
        flags.append("--single-env")
    if mask is False:
        flags.append("--no-mask")
    with ExitStack() as cleanup, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cleanup.enter_context(reporting_hangs())
        shared = cleanup.enter_context(closing(SharedEnv())) if single_env else None
        try:
            task = EnvFactory(env, as_list(wrap), limit, args=env_args, masked=mask, shared=shared)
            report.env = task.title
            _examine(task, report, flags)
        except EnvFault as error:
            report.problems.append(str(error))
        except EnvCrash as error:
            report.problems.append(f"{with_cause(error)}. Mend that first")
    ours = [str(item.message) for item in caught if "parl_agents" in item.filename]
    report.problems = [_sentence(text) for text in dict.fromkeys(ours + report.problems)]
    report.notes = list(map(_sentence, report.notes))
    return report


def _examine(task: EnvFactory, report: Report, flags: list[str]) -> None:
    if task.roster:  # making the encoders raises an error for spaces that are too large
        policy_encoders(task, separate=False)
    else:
        Encoder.for_task(task, images=True)
    sample = probe.probe(task)
    if task.roster:
        report.notes.append(task.roster.describe())
    report.problems += sample.problems
    if task.masked:
        report.notes.append("it offers a mask of allowed actions, which training uses, as this check did")
    with closing(task.make(1, training=True)) as envs:
        _measure_random_play(task, envs, sample, report)
        faults = probe.value_problems(task.spaces, sample)
        report.problems += faults
        complaint = None
        if task.roster:
            complaint = envs.call(pettingzoos_complaint)[0]
        elif not task.is_vector:
            complaint = envs.call(_gymnasiums_complaint, envs.actions, task.masked)[0]
        if complaint and not (faults and "observation space" in complaint):
            report.problems.append(complaint)
    if task.fixed_size != 1:
        try:
            _compare_copies(task, sample, report)
        except (EnvCrash, InputError) as error:
            report.problems.append(with_cause(error))
            if "--single-env" in str(error) or "single_env=True" in str(error):
                flags = [*flags, "--single-env"]
    is_slow = (report.steps_per_second or 0) < SLOW_STEPS_PER_SECOND
    if is_slow and not (task.is_vector or "--single-env" in flags):
        flags = [*flags, "--workers", "2"]
    if is_importable(task.name):
        report.command = command_text(["train", "--algo", "auto", "--env", task.name, *flags])


def _measure_random_play(task: EnvFactory, envs: VecEnv, sample: probe.Sample, report: Report) -> None:
    returns = list[float]()
    steps = 0
    spent = 0.0
    began = time.perf_counter()
    lengths = set[float]()
    envs.reset([0])
    for obs, reward, episode in probe.first_row(envs, np.random.default_rng(0)):
        spent += time.perf_counter() - began
        sample.add(task.spaces, obs, reward)
        steps += reward is not None
        if episode:
            returns.append(episode["train_return"])
            lengths.add(episode["episode_length"])
        has_enough = len(returns) >= ENOUGH_EPISODES and steps >= ENOUGH_STEPS and min(returns) < max(returns)
        if has_enough or steps >= MOST_STEPS or spent > MOST_SECONDS:
            break
        began = time.perf_counter()
    report.episodes = len(returns)
    report.steps_per_second = steps / spent
    report.random_score = statistics.fmean(returns) if returns else None

    if (
        not task.has_limit
        and task.step_cap < probe.LONG_STEP_CAP
        and (not returns or task.step_cap in lengths)
    ):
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
    is_constant = len(set(sample.rewards)) == 1 and (sample.rewards[0] == 0 or len(set(returns)) == 1)
    if is_constant and not (task.roster and _rewards_vary(task.roster, sample)):  # a team's mean hides it
        report.problems.append(
            f"the reward never varies: it was {sample.rewards[0]:g} in all of {steps:,} random steps, and "
            "no episode scored more than another. Mend it, or if success is just rare, reward progress or "
            "begin with an easier task"
        )


def _rewards_vary(roster: Roster, sample: probe.Sample) -> bool:
    paid = np.array(sample.seen[f"obs/{STATUS}"])[:, REWARD]
    return roster.rewards is not Rewards.UNSEEN or bool(np.ptp(paid, axis=1).any())


def _compare_copies(task: EnvFactory, sample: probe.Sample, report: Report) -> None:
    """Check that copies differ: step two together, with different seeds and the same actions."""
    with closing(task.make(2, training=False)) as envs:
        for seeds in ([1, 2], [3, 4], [5, 6], [7, 8]):
            if not np.array_equal(*probe.side_by_side(envs, seeds, 4 * probe.SHORT_STEPS)):
                return
    if sample.trace is None:
        report.problems.append(
            "its copies all play the same episodes, whatever their seeds, so more of them add nothing. "
            "Choose each episode with self.np_random"
        )
    elif not any("same episode" in text for text in report.problems):
        report.notes.append(
            "copies with different seeds played the same episodes, as is right if nothing in it is random"
        )


def _gymnasiums_complaint(env: Any, actions: Actions, masked: bool) -> str | None:
    env = _AllowedActionsOnly(env, actions) if masked else env
    spec, env.unwrapped.spec = env.unwrapped.spec, None  # or the checker would make copies of its own
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            check_env(env, skip_render_check=True, skip_close_check=True)
    except AssertionError as error:
        if not any(words in str(error) for words in HARMLESS) or "observation space" in str(error):
            fix = "Mend that"
            if "space" in str(error):
                fix = "Return the dtype and the range that observation_space declares"
            return f"Gymnasium's checker says: {str(error).rstrip('.')}. {fix}"
    except OverflowError:  # it cannot draw from a Box as wide as a float
        return None
    except InputError:
        raise
    except Exception as error:
        raise EnvCrash("the environment raised the exception above in Gymnasium's checker") from error
    finally:
        env.unwrapped.spec = spec
    return None


class _AllowedActionsOnly(gymnasium.Wrapper):
    """Replaces each action by an allowed one, because Gymnasium's checker knows nothing of masks."""

    def __init__(self, env: gymnasium.Env, actions: Actions) -> None:
        super().__init__(env)
        self._actions = actions
        self._masks = MaskReader(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        obs, self._info = self.env.reset(seed=seed, options=options)
        return obs, self._info

    def step(self, action: Any) -> Any:
        allowed = as_flags(self._masks.read(self._info), self._actions, at_end=True)
        batch = self._actions.random(np.random.default_rng(0), 1, allowed)
        result = self.env.step(self._actions.rows(batch)[0])
        self._info = result[4]
        return result


def _sentence(text: str) -> str:
    text = safe_message(text)
    starts_with_name = text.startswith(("obs", "action", "reset"))
    return (text if starts_with_name else text[0].upper() + text[1:]).rstrip(".") + "."
