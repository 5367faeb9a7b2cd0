"""Scoring, watching and recording a policy."""

import os
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from parl_agents.algorithms import AlgorithmSource
from parl_agents.api.comparing import Dataset, against_dataset
from parl_agents.api.environments import arguments
from parl_agents.api.loading import agent_from, read_policy, replanning
from parl_agents.api.players import RANDOM, find_opponent, lineup_of, player_for
from parl_agents.config import (
    ARGUMENTS,
    COUNT,
    MAX_EPISODES,
    NATURAL,
    NUM_ENVS,
    SECONDS,
    SEED,
    WORKERS,
    RunConfig,
    checked,
)
from parl_agents.console import say
from parl_agents.data.episode_cache import EpisodeCache, EpisodeWriter
from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import check_writable, save
from parl_agents.envs.arguments import Arguments
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.lookup import EnvSource, has_parameter, source_name
from parl_agents.envs.probe import LONG_STEP_CAP, normalizer_problem, probe
from parl_agents.envs.shared import SharedEnv
from parl_agents.envs.vector.base import Traits
from parl_agents.envs.vector.failures import ErrorBudget, reporting_hangs
from parl_agents.envs.wrappers.by_name import as_list
from parl_agents.errors import EnvFault, InputError
from parl_agents.files import StrPath, user_path
from parl_agents.naming import name_of, short_name
from parl_agents.notebook import CellOutput, is_notebook
from parl_agents.redaction import safe_errors
from parl_agents.reporting.video import recording
from parl_agents.reporting.viewers import Window, WindowClosed, has_display
from parl_agents.runtime.evaluation import Evaluation, play
from parl_agents.runtime.multi_agent.lineup import Lineup, play_each_seat
from parl_agents.runtime.multi_agent.team import Team, Trained, policies_of
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.storage import own_code
from parl_agents.types import State


class AtRandom(NamedTuple):
    """Stands for a policy that acts at random, in the environment of the run that has this header."""

    header: State


@safe_errors()
def evaluate(
    policy: StrPath | Trained | Callable[..., Any] | AtRandom,
    env: EnvSource | None = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
    num_envs: int = 50,
    max_episode_steps: int | None = None,
    algo: AlgorithmSource | None = None,
    model: Any = None,
    wrap: Any = None,
    render: bool = False,
    video: StrPath | None = None,
    record: StrPath | None = None,
    format: str | None = None,
    overwrite: bool = False,
    device: str | None = None,
    env_args: Mapping[str, Any] | None = None,
    mask: bool | None = None,
    workers: int = 0,
    single_env: bool = False,
    encoder: Any = None,
    task: str | None = None,
    dataset: Dataset | None = None,
    plot: StrPath | None = None,
    sample: bool = False,
    max_env_errors: int | None = None,
    step_timeout: float | None = None,
    opponent: Any = None,
    replan_every: int | None = None,
) -> Any:
    """Score a policy over a number of episodes, and optionally watch or record them.

    ```python
    from parl_agents import evaluate

    result = evaluate("runs/cartpole", episodes=20)
    print(result.mean, result.std)
    ```

    This is `python evaluate.py` as a function. It returns an `Evaluation`, or with `dataset` a `Comparison`.
    With several agents and no opponent, an episode's return is the mean of the agents' returns.

    Args:
        policy: A run folder, a checkpoint file, an agent from `load_agent`, or a function from one
            observation to its action. A function with a parameter `mask` gets the allowed actions.
            If it has a `reset()` method, that is called before each episode.
        env: The environment, in any form that `train` takes. The default is the one that the policy was
            trained on. It must be given for a function, and for a run whose environment is your own code.
        episodes: The number of episodes. The default is 100, or 1 with `render` or `video`.
        seed: Episode i is seeded with `seed + i`.
        num_envs: The largest number of episodes that run at once.
        max_episode_steps: The length at which episodes are truncated. The default is as in training.
        algo: Your own algorithm, if the run used one. A checkpoint never imports code by itself.
        model: Your own Model class, if the run used one.
        wrap: Your own wrappers, if the run used any. For a function, all the wrappers to apply.
        render: Whether to show the episodes in a window or a notebook. With no display, a GIF is written.
        video: A .gif or .mp4 file to write the episodes to.
        record: A path at which to save the episodes as a dataset. It needs `format`.
        format: The format of that dataset, one of `parl_agents.data.formats.FORMATS`.
        overwrite: Whether `video`, `record` and `plot` may replace what exists.
        device: Where a policy that is read from a file computes. By default, Paddle's device stays as it is.
        env_args: Arguments for the environment's constructor. They override those that the run stored.
        mask: Whether to keep to the environment's action mask. The default is the run's setting, or else
            to use a mask if there is one.
        workers: The number of subprocesses that step the environments. 0 steps them in this process.
        single_env: Whether the simulator can exist only once. A run that was trained so keeps the setting.
        encoder: Your own image encoder, if the run used one.
        task: The task to perform, for a policy that learnt several.
        dataset: Demonstrations to compare with, for a policy that learnt from a dataset. No environment
            runs: the policy's actions are compared with those of episodes that it did not learn from.
        plot: The picture file for that comparison. The default is `actions-TIME.png`.
        sample: Whether to sample actions as in training. By default, the policy takes the greedy action.
        max_env_errors: How many failed episodes may be replaced by new ones. The default is the run's.
        step_timeout: The seconds after which a step or reset counts as a failure. The default is the
            run's, or no limit with `render` or `video`.
        opponent: With several agents, what controls the others: "random", "module:function", or anything
            that `policy` may be. The policy takes each seat in turn, and the return is its own. A
            turn-based game defaults to "random". A function with a parameter `agent` is told its seat.
        replan_every: The steps between new action chunks, as in `load_agent`.
    """
    watched = render or video is not None
    if episodes is None:
        episodes = 1 if watched else 100
    episodes = checked("episodes", episodes, COUNT)
    if episodes > MAX_EPISODES:
        raise InputError(f"--episodes must be at most {MAX_EPISODES:,}")
    seed = checked("seed", seed, SEED)
    num_envs = checked("num_envs", num_envs, NUM_ENVS)
    if (record is None) != (format is None):
        raise InputError("--record PATH and --format F go together")
    if record is not None and format is not None:
        check_writable(record, format, overwrite)
    workers = checked("workers", workers, WORKERS)
    env_args = None if env_args is None else checked("env_args", env_args, ARGUMENTS)
    if dataset is not None and (watched or record is not None or env is not None):
        raise InputError("--dataset plays no environment; leave out --env, --render, --video and --record")
    if dataset is None and plot is not None:
        raise InputError("--plot draws actions against those of a --dataset; name one")
    is_trained = isinstance(policy, str | os.PathLike | TrainedAgent | Team)
    if sample and not (is_trained and dataset is None):
        raise InputError("--sample is for a trained policy that plays an environment; leave it out")
    if replan_every is not None and not is_trained:
        raise InputError("--replan-every is for a trained policy; leave it out")
    load = None
    if isinstance(policy, str | os.PathLike | TrainedAgent | Team):
        env_code = {"env": env, "wrap": wrap} if dataset is None else {}
        header, load = _header_and_loader(policy, env_code, algo, model, device, encoder, replan_every)
        if dataset is not None:
            agent = load(mask)
            if isinstance(agent, Team) or opponent is not None:
                raise InputError("--dataset compares the actions of a single agent; leave it out")
            return against_dataset(agent.with_task(task), dataset, episodes, seed, plot, overwrite)
    else:
        header = policy.header if isinstance(policy, AtRandom) else _header_for_function(policy, env, wrap)
    if mask is None and isinstance(policy, TrainedAgent) and policy.encoder.masked:
        mask = True
    rival = None if opponent is None else find_opponent(opponent, model)

    config = header["config"]
    stored_traits = header.get("traits") or {}
    if max_env_errors is None:
        max_env_errors = config.get("max_env_errors", 0)
    errors = ErrorBudget(checked("max_env_errors", max_env_errors, NATURAL))
    if step_timeout is None and not watched:
        step_timeout = config.get("step_timeout")

    with reporting_hangs(), ExitStack() as cleanup:
        is_single = single_env or config["single_env"]
        options = {
            "workers": 0 if watched else workers,
            "shared": cleanup.enter_context(closing(SharedEnv())) if is_single else None,
            "render": watched,
            "masked": config.get("mask") if mask is None else mask,
            "errors": errors,
            "timeout": None if step_timeout is None else checked("step_timeout", step_timeout, SECONDS),
        }
        factory = _factory_for(header, env, env_args, wrap, max_episode_steps, options)
        _check_agents(factory, rival, record)
        is_function = not (load or isinstance(policy, AtRandom))
        if mask is None and is_function and not (factory.roster or has_parameter(policy, "mask")):
            factory.masked = False  # a function with no `mask` parameter cannot obey a mask
        one_by_one = watched or is_function or callable(rival)  # a function may keep state
        size = 1 if one_by_one else min(episodes, num_envs)
        # The probe takes random actions, which could damage a real machine.
        may_be_machine = is_single or (load and size == 1)
        if not may_be_machine:
            probe(factory)
        elif not factory.has_limit and stored_traits.get("long_episodes"):
            factory.step_cap = LONG_STEP_CAP
        # A placeholder. The real viewers replace it once everything else has been checked.
        viewers: list[Callable[[Any], None]] = [lambda frame: None] if watched else []
        envs = cleanup.enter_context(closing(factory.make(size, training=False, seed=seed, viewers=viewers)))
        _check_normalizers(envs.traits(), header)
        if factory.masked is None:
            factory.masked = bool(envs.actions.counts) and "mask" in envs.reset([seed])
        result = Evaluation(factory.title, scored_by=config["score"])
        result.threshold = factory.threshold if result.scored_by == "return" else None
        source: Any = policy if is_function else RANDOM
        if load:
            source = load(factory.masked)
        player = player_for(source, factory, sample, task)
        if rival is None and stored_traits.get("is_game", factory.roster and factory.roster.is_game):
            rival = RANDOM
        against = None if rival is None else lineup_of(rival, factory, sample)
        played = None if record is None else EpisodeCache(user_path(record))
        if played:
            cleanup.callback(played.delete)
        if watched:
            result.video, viewers[:] = _viewers(factory, render, video, overwrite, cleanup)
        seeds = range(seed, seed + episodes)
        try:
            if isinstance(player, Lineup) and against:
                play_each_seat(player, against, envs, seeds, result, one_by_one)
            else:
                play(
                    player,
                    envs,
                    seeds,
                    result,
                    lambda seed: EpisodeWriter(played) if played else None,
                    one_by_one,
                )
        except WindowClosed:
            if result.video:
                say("The window was closed, so the video is cut short.")
        result.env_errors = len(errors.spent)
        if played and played.count and record is not None and format is not None:
            _save(Episodes(played), factory, envs.traits().frame_skip, record, format, overwrite)
    if not factory.has_limit and factory.step_cap in result.lengths:
        warnings.warn(
            f"{result.lengths.count(factory.step_cap)} of the episodes were cut short at "
            f"{factory.step_cap:,} steps; --max-episode-steps changes that",
            stacklevel=1,
        )
    return result


def _check_agents(factory: EnvFactory, opponent: Any, record: StrPath | None) -> None:
    if opponent is not None and not (factory.roster and len(factory.roster.spaces) > 1):
        raise InputError(f"--opponent is for several agents, and {factory.name} has one; leave it out")
    if factory.roster and record is not None:
        raise InputError(f"a dataset holds one agent, and {factory.name} has several; leave out --record")


def _header_and_loader(
    policy: StrPath | Trained,
    env_code: dict[str, Any],
    algo: AlgorithmSource | None,
    model: Any,
    device: str | None,
    encoder: Any,
    replan_every: int | None,
) -> tuple[State, Callable[[bool | None], Trained]]:
    """The policy's header, and a function that gives the agent once it is known whether there is a mask."""
    agent: Trained
    if isinstance(policy, TrainedAgent | Team):
        own_code.require_named(policy.header, **env_code)
        agent = policy
    else:
        state = read_policy(policy, model)
        own_code.require_named(state, algo=algo, model=model, encoder=encoder, **env_code)
        agent = agent_from(state, algo, model, device, None, encoder)

    def load(mask: bool | None) -> Trained:
        if mask in (None, any(each.encoder.masked for each in policies_of(agent))):
            return replanning(agent, replan_every)
        return agent_from(agent.state_dict(), algo, model, device, mask, encoder)

    return agent.header, load


def _check_normalizers(traits: Traits, header: State) -> None:
    """An observation normaliser in the environment loses its statistics. Only old runs can have had one."""
    if any("Reward" not in name for name in traits.normalizers):
        if header.get("traits") and not header["traits"]["normalizers"]:
            raise EnvFault(normalizer_problem(traits))
        warnings.warn(normalizer_problem(traits), stacklevel=1)


def _header_for_function(policy: Any, env: EnvSource | None, wrap: Any) -> State:
    if not callable(policy):
        raise InputError(f"the policy must be a path, an agent or a function, not a {type(policy).__name__}")
    if env is None:
        raise InputError('a function plays an environment; name one, as in evaluate(rule, "CartPole-v1")')
    return {"config": asdict(RunConfig(wrap=tuple(map(name_of, as_list(wrap)))))}


def _save(
    played: Episodes, task: EnvFactory, frame_skip: int, path: StrPath, format: str, overwrite: bool
) -> None:
    spaces: dict[str, Any] = {
        "observation_space": task.spaces.observation,
        "action_space": task.spaces.action,
    }
    env_id = task.name if ":" not in task.name and not task.args else None
    for note in save(
        played,
        path,
        format,
        overwrite,
        env_id=env_id,
        fps=task.frames_per_second / frame_skip,
        warn=False,
        **spaces,
    ):
        say(f"note: {note}")


def _factory_for(
    header: State,
    env: EnvSource | None,
    env_args: Arguments | None,
    wrap: Any,
    max_episode_steps: int | None,
    options: dict[str, Any],
) -> EnvFactory:
    config = header["config"]
    if env is None and config["env"] is None:
        raise InputError(
            "this checkpoint does not name its environment; add --env, such as --env CartPole-v0"
        )
    if max_episode_steps is not None:
        max_episode_steps = checked("max_episode_steps", max_episode_steps, COUNT)
    source = config["env"] if env is None else env
    # Stored arguments apply only to their own environment. Its module may have been renamed since.
    stored = {
        _bare_name(config["eval_env"]): config["eval_env_args"],
        _bare_name(config["env"]): config["env_args"],
    }
    args = arguments(source, stored.get(_bare_name(source_name(source))), env_args, "env_args")
    wrappers = own_code.wrappers_for(header, wrap)
    limit = max_episode_steps or config["max_episode_steps"]
    return EnvFactory(source, wrappers, limit, args=args, **options)


def _bare_name(name: str | None) -> str | None:
    return short_name(name) if name and ":" in name else name


def _viewers(
    task: EnvFactory, render: bool, video: StrPath | None, overwrite: bool, cleanup: ExitStack
) -> tuple[Path | None, list[Callable[[Any], None]]]:
    """The path of the video, if any, and the functions that receive each frame."""
    if render and is_notebook():
        scratch = Path(cleanup.enter_context(TemporaryDirectory()), "episode.gif")
        shown = scratch if video is None else user_path(video)
        # Pushed before the recording, so that it runs after the file is complete.
        cleanup.push(lambda failure, *details: None if failure else CellOutput().show_file(shown))
        viewer = cleanup.enter_context(recording(shown, task.frames_per_second, overwrite))
        return None if video is None else shown, [viewer]
    windowed = render and has_display()
    if render and not windowed and video is None:
        video = f"episode-{time.strftime('%Y%m%d-%H%M%S')}.gif"
        say("There is no display, so the episode is saved as a GIF.")
    path = None if video is None else user_path(video)
    viewers = [cleanup.enter_context(recording(path, task.frames_per_second, overwrite))] if path else []
    if windowed:
        viewers.append(cleanup.enter_context(closing(Window(task.name, task.frames_per_second))).show)
    return path, viewers
