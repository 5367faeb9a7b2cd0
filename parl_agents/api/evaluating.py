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
from parl_agents.api.loading import agent_from, read_policy
from parl_agents.api.tasks import arguments
from parl_agents.config import ARGUMENTS, COUNT, LANES, MAX_EPISODES, SEED, WORKERS, RunConfig, checked
from parl_agents.console import say
from parl_agents.core import State
from parl_agents.data.episodes import Episodes
from parl_agents.data.formats import check_writable, save
from parl_agents.data.spool import Spool
from parl_agents.envs.arguments import Arguments
from parl_agents.envs.lookup import EnvSource, source_name
from parl_agents.envs.pool import EnvPool
from parl_agents.envs.single import Slot
from parl_agents.envs.task import Task
from parl_agents.envs.wrappers.by_name import as_list
from parl_agents.errors import InputError
from parl_agents.files import StrPath, user_path
from parl_agents.naming import name_of, short_name
from parl_agents.notebook import Spot, is_notebook
from parl_agents.redaction import safe_errors
from parl_agents.reporting.video import recording
from parl_agents.reporting.viewers import Window, WindowClosed, has_display
from parl_agents.runtime.evaluation import Evaluation, play
from parl_agents.runtime.policies import FunctionPolicy, Policy, RandomPolicy, SampledPolicy
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.storage import own_code


class AtRandom(NamedTuple):
    """In place of a policy: random actions, in the environment of the run that has this header."""

    header: State


@safe_errors()
def evaluate(
    policy: StrPath | TrainedAgent | Callable[..., Any] | AtRandom,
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
    mask: bool = False,
    workers: int = 0,
    single_env: bool = False,
    encoder: Any = None,
    task: str | None = None,
    dataset: Dataset | None = None,
    plot: StrPath | None = None,
    sample: bool = False,
) -> Any:
    """Play episodes, as `python evaluate.py` does. Episode i is seeded with `seed + i`.

    `policy` is a run folder, a checkpoint file, or an agent from `load_agent`. Its actions are greedy, or
    with `sample` drawn as in training. It may also be a function from one observation to its action, which
    gets the allowed actions as `mask` if it takes that, and whose `reset()`, if any, begins each episode.

    By default it plays 100 episodes, or 1 when watched.
    `algo`, `model`, `encoder` and `wrap` give the run's own code again.
    `env_args` go over the run's. A run's own `mask` and `single_env` hold without being given.
    `task` is for a policy trained with `by_task`. The result is an `Evaluation`.

    With `dataset`, nothing is played: the result is a `Comparison` of the policy's actions with those of
    episodes that it did not learn from, which is also drawn to `plot`.
    """
    watched = render or video is not None
    episodes = checked("episodes", (1 if watched else 100) if episodes is None else episodes, COUNT)
    if episodes > MAX_EPISODES:
        raise InputError(f"--episodes must be at most {MAX_EPISODES:,}")
    seed, num_envs = checked("seed", seed, SEED), checked("num_envs", num_envs, LANES)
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
    is_trained = isinstance(policy, str | os.PathLike | TrainedAgent)
    if sample and not (is_trained and dataset is None):
        raise InputError("--sample is for a trained policy that plays an environment; leave it out")
    agent = None
    if isinstance(policy, str | os.PathLike | TrainedAgent):
        played_in = {"env": env, "wrap": wrap} if dataset is None else {}
        agent = _trained(policy, played_in, algo, model, device, mask, encoder)
        if dataset is not None:
            return against_dataset(agent.told(task), dataset, episodes, seed, plot, overwrite)
        header, mask = agent.header, agent.encoder.masked
        agent = agent.told(header["config"].get("task") if task is None and agent.encoder.tasks else task)
    elif isinstance(policy, AtRandom):
        header, mask = policy.header, mask or policy.header["config"].get("mask", False)
    else:
        header = _header_for_function(policy, env, wrap)

    with ExitStack() as cleanup:
        is_single = single_env or header["config"]["single_env"]
        slot = cleanup.enter_context(closing(Slot())) if is_single else None
        options = {"workers": 0 if watched else workers, "slot": slot, "render": watched, "masked": mask}
        world = _task_for(header, env, env_args, wrap, max_episode_steps, options)
        player: Policy
        if agent:
            player = SampledPolicy(agent.fitted_to(world)) if sample else agent.fitted_to(world)
        else:
            player = FunctionPolicy(policy, world.spaces) if callable(policy) else RandomPolicy(world.spaces)
        result = Evaluation(world.title, scored_by=header["config"]["score"])
        played = None if record is None else Spool(user_path(record))
        if played:
            cleanup.callback(played.delete)
        result.threshold = world.threshold if result.scored_by == "return" else None
        pool = world.pool(1 if watched or slot or not agent else min(episodes, num_envs), training=False)
        cleanup.callback(pool.close)
        if isinstance(pool, EnvPool) and watched:
            result.video, pool.monitors[0].viewers = _viewers(world, render, video, overwrite, cleanup)
        try:
            play(player, pool, range(seed, seed + episodes), result, played)
        except WindowClosed:
            if result.video:
                say("The window was closed, so the video is cut short.")
        if played and played.count and record is not None and format is not None:
            _save(Episodes(played), world, record, format, overwrite)
    if not world.has_limit and world.step_cap in result.lengths:
        warnings.warn(
            f"{result.lengths.count(world.step_cap)} of the episodes were cut short at {world.step_cap:,} "
            "steps; --max-episode-steps changes that",
            stacklevel=1,
        )
    return result


def _trained(
    policy: StrPath | TrainedAgent,
    played_in: dict[str, Any],
    algo: AlgorithmSource | None,
    model: Any,
    device: str | None,
    mask: bool,
    encoder: Any,
) -> TrainedAgent:
    if isinstance(policy, TrainedAgent) and (policy.encoder.masked or not mask):
        own_code.require_named(policy.header, **played_in)
        return policy
    state = policy.state_dict() if isinstance(policy, TrainedAgent) else read_policy(policy, model)
    own_code.require_named(state, algo=algo, model=model, encoder=encoder, **played_in)
    return agent_from(state, algo, model, device, mask, encoder)


def _header_for_function(policy: Any, env: EnvSource | None, wrap: Any) -> State:
    if not callable(policy):
        raise InputError(f"the policy must be a path, an agent or a function, not a {type(policy).__name__}")
    if env is None:
        raise InputError('a function plays an environment; name one, as in evaluate(rule, "CartPole-v1")')
    return {"config": asdict(RunConfig(wrap=tuple(map(name_of, as_list(wrap)))))}


def _save(played: Episodes, task: Task, path: StrPath, format: str, overwrite: bool) -> None:
    spaces: dict[str, Any] = {
        "observation_space": task.spaces.observation,
        "action_space": task.spaces.action,
    }
    env_id = task.name if ":" not in task.name and not task.args else None
    for note in save(
        played, path, format, overwrite, env_id=env_id, fps=task.frames_per_second, warn=False, **spaces
    ):
        say(f"note: {note}")


def _task_for(
    header: State,
    env: EnvSource | None,
    env_args: Arguments | None,
    wrap: Any,
    max_episode_steps: int | None,
    options: dict[str, Any],
) -> Task:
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
    return Task(source, wrappers, limit, args=args, **options)


def _bare_name(name: str | None) -> str | None:
    return short_name(name) if name and ":" in name else name


def _viewers(
    task: Task, render: bool, video: StrPath | None, overwrite: bool, cleanup: ExitStack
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
