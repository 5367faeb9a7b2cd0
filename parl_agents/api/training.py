"""Starting and resuming runs."""

from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import paddle

from parl_agents.algorithms import config_class, recipe
from parl_agents.api.loading import check_model
from parl_agents.api.settings import new_settings, resumed_settings
from parl_agents.envs.lookup import EnvSource
from parl_agents.errors import InputError
from parl_agents.extras import require
from parl_agents.files import StrPath
from parl_agents.runtime import checkpoint, folder
from parl_agents.runtime.agent import class_name
from parl_agents.runtime.config import LANES, OnlineConfig, checked
from parl_agents.runtime.device import select_device
from parl_agents.runtime.result import TrainResult
from parl_agents.runtime.run import Launch, Run


def train(
    algo: str | None = None,
    env: EnvSource | None = None,
    *,
    preset: str | None = None,
    model: Any = None,
    output: StrPath | None = None,
    resume: StrPath | None = None,
    device: str = "auto",
    actors: int | None = None,
    ray_address: str | None = None,
    quiet: bool = False,
    **settings: Any,
) -> TrainResult:
    """Train a policy, as `python train.py` does; `settings` are its flags, such as `lr=0.01`.

    `env` is an id, "module:Id", an environment, or a function that makes one. `model` is a class to
    build in place of the algorithm's own Model. After Ctrl-C the run is saved and KeyboardInterrupt raised.
    """
    launch = Launch(select_device(device), ray_address=ray_address, quiet=quiet)
    if actors is not None or ray_address:
        launch.actors = checked("actors", 1 if actors is None else actors, LANES)
    with ExitStack() as stack:
        if resume is None:
            algo = algo or "pg"
            config, task = new_settings(algo, env, preset, settings)
            if output is not None:
                launch.output = Path(output).expanduser()
                folder.refuse_used(launch.output)
        else:
            launch.output = _run_to_resume(Path(resume).expanduser(), output)
            stack.callback(folder.lock(launch.output).release)
            last = launch.output / folder.LAST
            saved = launch.saved = checkpoint.read(last)
            if "progress" not in saved:
                raise InputError(f"{last} holds a policy but no training state, so it cannot be resumed")
            with checkpoint.reading(last):
                if algo not in (None, saved["algo"]):
                    raise InputError(f"this run trains {saved['algo']}, not {algo}; leave out --algo")
                algo = str(saved["algo"])
                stored = config_class(algo)(**saved["config"])
                check_model(saved["model"], model)
            config, task = resumed_settings(algo, stored, env, preset, settings)
            if config.target != stored.target:
                saved["progress"]["solved"] = False

        if launch.actors and not isinstance(config, OnlineConfig):
            raise InputError(f"{algo} learns from a dataset and has no actors; leave out --actors")
        if config.tensorboard:
            require("tensorboardX", "tensorboard")
        paddle.base.core.set_num_threads(config.threads)
        header = {"algo": algo, "config": asdict(config), "model": model and class_name(model)}
        build = partial(recipe(algo).build_agent, config, model=model)
        with Run(header, config, task, build, launch) as run:
            recipe(algo).train(config, run)
            return run.finish()


def _run_to_resume(path: Path, output: StrPath | None) -> Path:
    path = path.parent if path.name == folder.LAST else path
    if not (path / folder.LAST).is_file():
        raise FileNotFoundError(f"{path} is not a run folder: it has no {folder.LAST} to resume from")
    if output is not None and Path(output).resolve() != path.resolve():
        raise InputError(
            "a resumed run continues in its own folder; leave out --output, or copy the folder first"
        )
    return path
