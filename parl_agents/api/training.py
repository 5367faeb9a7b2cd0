"""Starting and resuming runs."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from parl_agents.algorithms import AUTO, AlgorithmSource, owner_of, recipe
from parl_agents.api import automatic
from parl_agents.api.loading import build_agent, builder_for, give_encoder
from parl_agents.api.settings import Settings, new_settings, resumed_settings
from parl_agents.api.sources import gather
from parl_agents.api.starting import Build, started_from
from parl_agents.auto.stalling import has_stalled
from parl_agents.config import PROCESSES, OnlineConfig, RunConfig, checked
from parl_agents.core import Callback
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.lookup import EnvSource, has_parameter
from parl_agents.envs.probe import LONG_STEP_CAP
from parl_agents.envs.vector.failures import reporting_hangs
from parl_agents.errors import ENV_FAILURES, InputError
from parl_agents.files import StrPath, user_path
from parl_agents.imitation.config import IN_MEMORY
from parl_agents.imitation.sources import given_episodes
from parl_agents.naming import name_of, resolve
from parl_agents.nn.device import select_device, use_threads
from parl_agents.redaction import safe_errors
from parl_agents.reporting.boards import chosen_boards
from parl_agents.runtime.result import TrainResult
from parl_agents.runtime.run import Run
from parl_agents.runtime.spec import Resumed, RunSpec, Stalled
from parl_agents.startup import keep_freed_memory
from parl_agents.storage import checkpoint, own_code
from parl_agents.storage.folder import LAST, RunFolder, refuse_used, run_to_resume


@safe_errors()
def train(
    algo: AlgorithmSource | None = None,
    env: EnvSource | None = None,
    *,
    preset: str | None = None,
    model: Any = None,
    output: StrPath | None = None,
    resume: StrPath | None = None,
    config: StrPath | None = None,
    device: str | None = None,
    actors: int | None = None,
    ray_address: str | None = None,
    callbacks: Sequence[Callback] | Callback | None = None,
    quiet: bool = False,
    **settings: Any,
) -> TrainResult:
    """Train a policy, as `python train.py` does; `settings` are its flags, such as `lr=0.01`.

    `config` is a settings file, which the keywords win over. `init` is a run or checkpoint to start from.
    `dataset` is a path, several, an `Episodes` or a list of dicts; the last two are given again to resume.

    `algo="auto"` chooses the algorithm and its settings.

    `env` is an id, "module:Id", an environment or a vector one, or a function that makes one. `algo`,
    `model`, `encoder` and each of `wrap` may be your own, as an object or as "module:Name". Each of
    `callbacks` is called as `callback(row, agent)` for each row of the log, and stops the run by returning
    True. One with a parameter `envs` may call `envs.set_attr(name, value)`. After Ctrl-C the run is saved
    and KeyboardInterrupt raised.
    """
    named = {"algo": algo, "env": env, "preset": preset, "model": model, "output": output}
    if isinstance(settings.get("dataset"), Iterator):  # such as Path.glob gives
        settings["dataset"] = list(settings["dataset"])
    if (episodes := given_episodes(settings.get("dataset"))) is not None:
        settings["dataset"] = IN_MEMORY
    given = settings | named | {"device": device, "actors": actors}
    settings, origins, start = gather(given, config, is_resumed=resume is not None)
    algo, env, preset, model, output, actors = (settings.pop(name, None) for name in [*named, "actors"])
    device = select_device(settings.pop("device", "auto"))
    output = None if output is None else user_path(output)
    is_remote = actors is not None or ray_address
    actors = checked("actors", 1 if actors is None else actors, PROCESSES) if is_remote else 0
    with reporting_hangs(), ExitStack() as cleanup:
        resumed = None if resume is None else _open_run(run_to_resume(resume), output, cleanup)
        if resumed:
            saved = resumed.state
            own_code.require_named(
                saved,
                env=env,
                algo=algo,
                model=model,
                wrap=settings.get("wrap"),
                eval_env=settings.get("eval_env"),
                encoder=settings.get("encoder"),
            )
            own_code.check_model(saved, model)
            algo = own_code.algorithm_for(saved, algo)
            chosen = resumed_settings(algo, saved, env, preset, settings, cleanup)
            saved["progress"]["solved"] &= chosen.config.target == saved["config"].get("target")
        else:
            if algo == AUTO:
                chosen = automatic.first_settings(env, preset, model, settings, cleanup)
            else:
                chosen = new_settings(algo or owner_of(preset), env, preset, settings, cleanup, episodes)
            chosen.origins |= origins
            if output is not None:
                refuse_used(output)
        give_encoder(chosen.config, settings.get("encoder"))
        how: dict[str, Any] = {
            "device": device,
            "output": output,
            "actors": actors,
            "ray_address": ray_address,
        }
        how |= {"callbacks": _callbacks(callbacks, chosen.config, chosen.task), "quiet": quiet}
        how |= {"episodes": episodes, "start": start, "hold": cleanup}
        outcome = _run(chosen, model, resumed=resumed, **how)
        while isinstance(outcome, Stalled):  # only under --algo auto
            chosen = automatic.next_settings(chosen, outcome.progress)
            outcome = _run(chosen, model, stalled=outcome, **how)
        return outcome


def _run(chosen: Settings, model: Any, **how: Any) -> TrainResult | Stalled:
    """`how` holds the fields of the RunSpec that the settings do not decide."""
    algo, config, start = name_of(chosen.algo), chosen.config, how["start"]
    _check_resources(algo, config, chosen.task, how["actors"])
    use_threads(config.threads)
    keep_freed_memory()
    header = {"algo": algo, "config": asdict(config), "model": model and name_of(model)}
    algorithm = recipe(chosen.algo)
    build: Build = partial(build_agent, algorithm.build_agent, config, resolve(model, "--model"))
    traits: Any = chosen.task and {
        "long_episodes": chosen.task.step_cap == LONG_STEP_CAP,
        "normalizers": list(chosen.sample.traits.normalizers),
    }
    if traits and chosen.task and chosen.task.roster:
        traits["is_game"] = chosen.task.roster.is_game
    has_alternative = chosen.auto and chosen.auto["candidates"]
    spec = RunSpec(
        header=header | {"preset": chosen.preset, "traits": traits, "auto": chosen.auto},
        config=config,
        task=chosen.task,
        eval_task=chosen.eval_task,
        sample=chosen.sample,
        build_agent=build,
        settings_in_force=chosen.in_words(),
        start_agent=started_from(start, header, algorithm, config, build) if start else None,
        has_stalled=partial(has_stalled, settings=asdict(config)) if has_alternative else None,
        builder_for=builder_for,
        **how,
    )
    with ExitStack() as cleanup:
        run = Run(spec, cleanup)
        try:
            algorithm.train(config, run)  # its own loop, such as algorithms/policy_gradient/train.py
            return run.finish()
        except ENV_FAILURES:
            run.save_after_failure()
            raise


def _check_resources(algo: str, config: RunConfig, task: EnvFactory | None, actors: int) -> None:
    if actors and not isinstance(config, OnlineConfig):
        raise InputError(f"{algo} learns from a dataset and has no actors; leave out --actors")
    if actors and task and task.roster:
        raise InputError(
            "remote actors play one agent each, and this has several; use --workers in place of --actors"
        )
    if actors and config.single_env:
        raise InputError("--single-env keeps its one environment in this process; leave out --actors")
    if actors and task and task.is_vector and (task.fixed_size or not task.repeats):
        raise InputError(
            "remote actors each need a vector environment of their own size and seed; name one that takes "
            "num_envs and follows reset(seed=...), or leave out --actors"
        )
    if isinstance(config, OnlineConfig) and config.workers > config.num_envs:
        warnings.warn(
            f"--workers {config.workers} has only --num-envs {config.num_envs} to share; raise that",
            stacklevel=1,
        )
    chosen_boards(config)  # before a folder is made


def _open_run(path: Path, output: Path | None, cleanup: ExitStack) -> Resumed:
    if output is not None and output.resolve() != path.resolve():
        raise InputError(
            "a resumed run continues in its own folder; leave out --output, or copy the folder first"
        )
    folder = RunFolder(path)
    cleanup.callback(folder.close)
    state = checkpoint.read(path / LAST, leave_replay=True)
    if "progress" not in state:
        raise InputError(f"{path / LAST} holds a policy but no training state, so it cannot be resumed")
    return Resumed(folder, state)


def _callbacks(given: Any, config: RunConfig, task: EnvFactory | None) -> list[Callback]:
    callbacks = [given] if callable(given) else list(given or ())
    for callback in callbacks:
        more = {"envs": None} if callable(callback) and has_parameter(callback, "envs") else {}
        if more and not (task and isinstance(config, OnlineConfig)):
            raise InputError(
                "a callback takes envs, and this algorithm trains in none; leave out that parameter"
            )
        if more and task:
            task.vector_twin = None  # it may not have the attributes that the ordinary form has
        try:
            inspect.signature(callback).bind("row", "agent", **more)
        except TypeError as error:
            raise InputError(
                f"a callback is called as callback(row, agent), which {callback!r} does not take"
            ) from error
        except ValueError:  # a built-in, such as print, that does not tell
            continue
    return callbacks
