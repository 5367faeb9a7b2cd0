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
from parl_agents.notebook import Spot, is_notebook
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
    """In place of a policy: random actions, in the environment of the run that has this header."""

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
    """Play episodes, as `python evaluate.py` does. Episode i is seeded with `seed + i`.

    `policy` is a run folder, a checkpoint file, or an agent from `load_agent`. Its actions are greedy, or
    with `sample` drawn as in training. It may also be a function from one observation to its action, which
    gets the allowed actions as `mask` if it takes that, and whose `reset()`, if any, begins each episode.

    By default it plays 100 episodes, or 1 when watched.
    `algo`, `model`, `encoder` and `wrap` give the run's own code again.
    `env_args` go over the run's. A run's own `mask`, `single_env`, `max_env_errors` and `step_timeout`
    hold without being given.
    `task` is for a policy that learnt several, and `replan_every` is as in `load_agent`.
    The result is an `Evaluation`.

    With several agents, the return is the mean of theirs. Against an `opponent`, the policy takes each seat
    in turn, and the return is its own. That is "random", which is the default in a turn-based game, or
    anything that `policy` may be, or "module:function". A function may also take the `agent` that it plays.

    With `dataset`, nothing is played: the result is a `Comparison` of the policy's actions with those of
    episodes that it did not learn from, which is also drawn to `plot`.
    """
    watched = render or video is not None
    episodes = checked("episodes", (1 if watched else 100) if episodes is None else episodes, COUNT)
    if episodes > MAX_EPISODES:
        raise InputError(f"--episodes must be at most {MAX_EPISODES:,}")
    seed, num_envs = checked("seed", seed, SEED), checked("num_envs", num_envs, NUM_ENVS)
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
        played_in = {"env": env, "wrap": wrap} if dataset is None else {}
        header, load = _trained(policy, played_in, algo, model, device, encoder, replan_every)
        if dataset is not None:
            if isinstance(agent := load(mask), Team) or opponent is not None:
                raise InputError("--dataset compares the actions of a single agent; leave it out")
            return against_dataset(agent.told(task), dataset, episodes, seed, plot, overwrite)
    else:
        header = policy.header if isinstance(policy, AtRandom) else _header_for_function(policy, env, wrap)
    if mask is None and isinstance(policy, TrainedAgent) and policy.encoder.masked:
        mask = True
    rival = None if opponent is None else find_opponent(opponent, model)

    config = header["config"]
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
        world = _task_for(header, env, env_args, wrap, max_episode_steps, options)
        _check_agents(world, rival, record)
        is_function = not (load or isinstance(policy, AtRandom))
        if mask is None and is_function and not (world.roster or has_parameter(policy, "mask")):
            world.masked = False  # it could not keep to one
        one_by_one = watched or is_function or callable(rival)  # a function may keep state
        size = 1 if one_by_one else min(episodes, num_envs)
        may_be_machine = is_single or (load and size == 1)  # which random actions could harm
        if not may_be_machine:
            probe(world)
        elif not world.has_limit and (header.get("traits") or {}).get("long_episodes"):
            world.step_cap = LONG_STEP_CAP
        # The viewers open after all else is checked.
        viewers: list[Callable[[Any], None]] = [lambda frame: None] if watched else []
        envs = cleanup.enter_context(closing(world.make(size, training=False, seed=seed, viewers=viewers)))
        _check_normalizers(envs.traits(), header)
        if world.masked is None:
            world.masked = bool(envs.actions.counts) and "mask" in envs.reset([seed])
        result = Evaluation(world.title, scored_by=config["score"])
        result.threshold = world.threshold if result.scored_by == "return" else None
        source = load(world.masked) if load else policy if is_function else RANDOM
        player = player_for(source, world, sample, task)
        if rival is None and (header.get("traits") or {}).get(
            "is_game", world.roster and world.roster.is_game
        ):
            rival = RANDOM
        against = None if rival is None else lineup_of(rival, world, sample)
        played = None if record is None else EpisodeCache(user_path(record))
        if played:
            cleanup.callback(played.delete)
        if watched:
            result.video, viewers[:] = _viewers(world, render, video, overwrite, cleanup)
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
            _save(Episodes(played), world, envs.traits().frame_skip, record, format, overwrite)
    if not world.has_limit and world.step_cap in result.lengths:
        warnings.warn(
            f"{result.lengths.count(world.step_cap)} of the episodes were cut short at {world.step_cap:,} "
            "steps; --max-episode-steps changes that",
            stacklevel=1,
        )
    return result


def _check_agents(world: EnvFactory, opponent: Any, record: StrPath | None) -> None:
    if opponent is not None and not (world.roster and len(world.roster.spaces) > 1):
        raise InputError(f"--opponent is for several agents, and {world.name} has one; leave it out")
    if world.roster and record is not None:
        raise InputError(f"a dataset holds one agent, and {world.name} has several; leave out --record")


def _trained(
    policy: StrPath | Trained,
    played_in: dict[str, Any],
    algo: AlgorithmSource | None,
    model: Any,
    device: str | None,
    encoder: Any,
    replan_every: int | None,
) -> tuple[State, Callable[[bool | None], Trained]]:
    """Its header, and what gives the agent once it is known whether there is a mask."""
    agent: Trained
    if isinstance(policy, TrainedAgent | Team):
        own_code.require_named(policy.header, **played_in)
        agent = policy
    else:
        state = read_policy(policy, model)
        own_code.require_named(state, algo=algo, model=model, encoder=encoder, **played_in)
        agent = agent_from(state, algo, model, device, None, encoder)

    def load(mask: bool | None) -> Trained:
        if mask in (None, any(each.encoder.masked for each in policies_of(agent))):
            return replanning(agent, replan_every)
        return agent_from(agent.state_dict(), algo, model, device, mask, encoder)

    return agent.header, load


def _check_normalizers(traits: Traits, header: State) -> None:
    """One of observations starts from nothing here. Only a run of an earlier release can have had one."""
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


def _task_for(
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
    # Stored arguments are those of one environment, whose module may have been renamed.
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
    """Where the video goes, and what is shown each frame."""
    if render and is_notebook():
        scratch = Path(cleanup.enter_context(TemporaryDirectory()), "episode.gif")
        shown = scratch if video is None else user_path(video)
        cleanup.push(lambda failure, *details: None if failure else Spot().show_file(shown))  # once written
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
