"""Scoring, watching and recording a policy."""

import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from parl_agents.algorithms import AlgorithmSource
from parl_agents.api.loading import agent_from, read_policy
from parl_agents.config import COUNT, LANES, MAX_EPISODES, SEED, checked
from parl_agents.data.formats import check_writable, save
from parl_agents.envs.lookup import EnvSource
from parl_agents.envs.spaces import Fields
from parl_agents.envs.task import Task
from parl_agents.errors import InputError
from parl_agents.files import StrPath, user_path
from parl_agents.reporting.viewers import Video, Window, WindowClosed, has_display
from parl_agents.runtime.evaluation import Evaluation, play
from parl_agents.runtime.trained import TrainedAgent
from parl_agents.storage import own_code


def evaluate(
    policy: StrPath | TrainedAgent,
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
) -> Evaluation:
    """Play greedy episodes, as `python evaluate.py` does. Episode i is seeded with `seed + i`.

    `policy` is a run folder, a checkpoint file, or an agent from `load_agent`. By default it plays
    100 episodes, or 1 when watched. `algo`, `model` and `wrap` give the run's own code again.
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
    if isinstance(policy, TrainedAgent):
        own_code.require_named(policy.header, env=env, wrap=wrap)
        agent = policy
    else:
        state = read_policy(policy, model)
        own_code.require_named(state, env=env, algo=algo, model=model, wrap=wrap)
        agent = agent_from(state, algo, model, device)
    task = _task_for(agent, env, wrap, max_episode_steps)

    result, played = Evaluation(task.name, scored_by=agent.header["config"]["score"]), list[Fields]()
    with closing(
        task.pool(1 if watched else min(episodes, num_envs), training=False, render=watched)
    ) as pool:
        fps = pool.envs[0].metadata.get("render_fps") or 30
        windowed = render and has_display()
        if render and not windowed and video is None:
            video = Path(f"episode-{time.strftime('%Y%m%d-%H%M%S')}.gif")
            print("There is no display, so the episode is saved as a GIF.", file=sys.stderr)
        viewers: list[Video | Window] = [] if video is None else [Video(user_path(video), fps, overwrite)]
        viewers += [Window(task.name, fps)] if windowed else []
        pool.monitors[0].viewers = [viewer.show for viewer in viewers]
        with suppress(WindowClosed):
            play(agent, pool, range(seed, seed + episodes), result, None if record is None else played)
        for viewer in viewers:
            viewer.close()
        result.video = None if video is None else user_path(video)

    if played and record is not None and format is not None:
        spaces: dict[str, Any] = {
            "observation_space": task.spaces.observation,
            "action_space": task.spaces.action,
        }
        env_id = task.name if ":" not in task.name else None
        for note in save(played, record, format, overwrite, env_id=env_id, fps=fps, warn=False, **spaces):
            print(f"note: {note}", file=sys.stderr)
    return result


def _task_for(agent: TrainedAgent, env: EnvSource | None, wrap: Any, max_episode_steps: int | None) -> Task:
    config = agent.header["config"]
    if env is None and config["env"] is None:
        raise InputError(
            "this checkpoint does not name its environment; add --env, such as --env CartPole-v0"
        )
    if max_episode_steps is not None:
        max_episode_steps = checked("max_episode_steps", max_episode_steps, COUNT)
    source = config["env"] if env is None else env
    task = Task(
        source, own_code.wrappers_for(agent.header, wrap), max_episode_steps or config["max_episode_steps"]
    )
    agent.encoder.check_fits(task)
    return task
