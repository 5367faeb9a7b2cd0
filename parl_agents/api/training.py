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
    """Train a policy, save it in a run folder, and return a `TrainResult`.

    ```python
    from parl_agents import train

    result = train("ppo", "CartPole-v1", steps=50_000, output="runs/cartpole")
    print(result.solved, result.score)
    ```

    This is `python train.py` as a function. Each flag is a keyword, so `--num-envs 8` is `num_envs=8`.
    After Ctrl-C, the run is saved and `KeyboardInterrupt` is raised.

    Args:
        algo: The algorithm: "pg" (the default), "ppo", "dqn", "sac", "td3", "bc", "diffusion" or "iql".
            "auto" chooses an algorithm and its settings. Your own is a `Recipe`, or "module:Name".
        env: The environment: a Gymnasium id, "module:Id", an environment object, or a class or function that
            makes one. It may be a vector or PettingZoo environment. The default is Pendulum-v1 for SAC and
            TD3, none for the algorithms that learn from a dataset, and CartPole-v1 for the others.
        preset: The name of a set of tuned settings, such as "tutorial", or "none" for the plain defaults.
            By default, the tuned settings for the environment are used if there are any.
        model: Your own Model class, or its "module:Name", in place of the algorithm's network.
        output: A new or empty folder for the run. The default is a new folder under `models/`.
        resume: The folder of a run to continue. Pass again any code of your own that the run used.
        config: A YAML file of settings, or a run folder that holds one. Keywords override the file.
        device: Where to compute: "auto" (the default), "cpu", "gpu", "gpu:N", or another device of Paddle's.
        actors: The number of Ray workers that collect experience. By default, this process collects it.
        ray_address: The "HOST:PORT" of the Ray cluster on which those workers run.
        callbacks: A function, or a list of them. Each is called as `callback(row, agent)` for every row of
            the log, and stops the run by returning True. One that has a parameter `envs` can change the
            training environments with `envs.set_attr(name, value)`.
        quiet: Whether to hide the progress output.
        **settings: Any of the settings below that the algorithm has. `python train.py --help` shows
            each algorithm's defaults.

    **Budget and stopping**

    - `steps`: the total budget in environment steps, or in updates for BC, diffusion and IQL.
    - `episodes`: the total budget in episodes, in place of `steps`.
    - `minutes`: the total budget in time. With `steps` or `episodes`, the run ends at whichever comes first.
    - `target`: the score at which the task counts as solved.
    - `early_stop`: whether to stop once the task is solved.

    **Environment**

    - `env_args`: a dict of arguments for the environment's constructor.
    - `wrap`: a list of wrappers, each as `"NAME[:ARG]"`, `"module:Name[:ARG]"` or a callable.
    - `max_episode_steps`: the length at which episodes are truncated.
    - `mask`: whether to keep to the environment's action mask. By default, a mask is used if there is one.
    - `workers`: the number of subprocesses that step the environments.
    - `single_env`: whether training and evaluation share one instance of the simulator.
    - `max_env_errors`: spec_fields many failures of the environment the run survives. Each loses one episode.
    - `step_timeout`: the seconds after which a step or reset counts as a failure.

    **Evaluation and logging**

    - `score`: what an episode is scored by: "return", "max_reward" or "info/KEY".
    - `eval_every`: the interval between evaluations, in steps (in episodes for policy gradient).
    - `eval_episodes`: the number of episodes in each evaluation.
    - `eval_env`: another environment to evaluate in.
    - `eval_env_args`: constructor arguments for the evaluation environment only.
    - `log_every`: the interval between rows of `metrics.csv`, in the unit of `eval_every`.
    - `save_every`: the interval between numbered checkpoints, in the same unit.
    - `verbose`: whether to print every row of the log, and not only evaluations.
    - `tensorboard`: whether to write the log for TensorBoard too.
    - `visualdl`: whether to write the log for VisualDL too.

    **Network and optimiser**

    - `hidden`: the widths of the hidden layers, such as `(64, 64)`.
    - `lr`: the learning rate.
    - `batch_size`: the size of a minibatch (not for policy gradient).
    - `max_grad_norm`: the norm to which gradients are clipped (PPO, DQN, SAC and TD3).
    - `init`: a run or checkpoint whose weights and normalisation statistics the new run starts from.
    - `seed`: the seed of the weights, the exploration and the environments.
    - `threads`: the number of CPU threads for each matrix product.

    **Online algorithms: policy gradient, PPO, DQN, SAC and TD3**

    - `num_envs`: the number of environments that are stepped together.
    - `gamma`: the discount factor.
    - `auto_scale`: whether to normalise observations, actions and rewards.

    **Policy gradient**

    - `baseline`: whether to subtract the mean return at each time step, and rescale.
    - `momentum`: Adam's beta1.

    **PPO**

    - `rollout_steps`: the steps of each environment in one rollout.
    - `epochs`: the number of passes over each rollout.
    - `gae_lambda`: the lambda of generalised advantage estimation.
    - `clip_range`: spec_fields far the probability ratio may move from 1.
    - `entropy_coef`: the weight of the entropy bonus.
    - `value_coef`: the weight of the value loss.
    - `target_kl`: the KL divergence per rollout to which the learning rate is adapted. 0 fixes the rate.
    - `anneal_steps`: the steps over which the learning rate and the clip range decay.
    - `activation`: "tanh" or "relu".
    - `recurrent`: whether the policy is recurrent.
    - `memory_size`: the size of a recurrent policy's hidden state.
    - `sequence_steps`: the length of backpropagation through time.
    - `policies`: with several agents, "shared" among those with the same spaces, or "separate" for each.

    **Off-policy algorithms: DQN, SAC and TD3**

    - `buffer_size`: the capacity of the replay buffer, in transitions.
    - `learning_starts`: the steps of random actions before the first update.
    - `train_every`: the steps between rounds of updates.
    - `gradient_steps`: the number of updates in each round.
    - `n_step`: the length of n-step returns.
    - `hindsight`: the relabelled goals for each transition, in hindsight experience replay. 0 turns it off.
    - `persistence`: spec_fields strongly exploration is correlated from one step to the next.

    **DQN**

    - `sync_every`: the steps between copies to the target network.
    - `exploration_steps`: the steps over which epsilon falls from 1 to `final_epsilon`.
    - `final_epsilon`: the share of random actions after that.
    - `cut_returns`: whether an n-step return ends before an action that was not greedy.
    - `dueling`: whether to use a dueling network.
    - `prioritized`: whether to use prioritised replay.
    - `priority_exponent`: the alpha of prioritised replay. 0 samples uniformly.
    - `correction_steps`: the steps over which its importance-sampling exponent grows from 0.4 to 1.

    **SAC and TD3**

    - `tau`: the rate of the Polyak update of the target networks.
    - `temperature`: the initial entropy weight, which is then learned (SAC).
    - `target_entropy`: the target entropy for each action dimension (SAC).
    - `action_noise`: the standard deviation of the exploration noise (TD3).
    - `target_noise`: the standard deviation of the noise that smooths the target action (TD3).
    - `noise_clip`: the limit on that noise (TD3).
    - `policy_delay`: the critic updates for each update of the actor and the targets (TD3).

    **Learning from a dataset: BC, diffusion and IQL**

    - `dataset`: a path or a list of paths, an `Episodes`, or a list of dicts. To resume, pass either of the
      last two again.
    - `split`: the split of the dataset to learn from, such as "train".
    - `exclude_episodes`: the episodes to leave out, such as "3,7-9".
    - `trim_idle`: whether to leave out the steps before each episode's motion starts.
    - `validation`: the share of episodes held out for the validation loss.
    - `observe`: the fields that the policy sees, each as `"[ENV_FIELD=]FIELD[:FIRST-LAST]"`.
    - `obs_horizon`: the number of recent observations that the policy sees.
    - `pred_horizon`: the number of actions that it predicts.
    - `action_horizon`: the number of those actions that it takes before it predicts again.
    - `frame`: the coordinates that the network works in: "world", "raw" or "pusht".
    - `relative_to`: an observed `"FIELD[:FIRST-LAST]"` from which actions are learned as offsets.
    - `angles`: the columns that hold angles in radians, each as `"FIELD[:FIRST-LAST]"`.
    - `by_task`: whether the policy is told each step's task. By default, it is if there are several.
    - `task`: which of several tasks to evaluate in `env`.
    - `decay_steps`: the updates over which the learning rate decays. By default, it does not decay.

    **Cameras in a dataset**

    - `encoder`: the image encoder: "keypoints", "resnet18", "stacked", or your own class or "module:Name".
    - `encoder_weights`: its pretrained weights, as a file or "hf://OWNER/MODEL".
    - `freeze_after`: the number of updates after which the encoder is frozen.
    - `resolution`: frames are shrunk until their longer side is at most this.
    - `camera_steps`: spec_fields many of the most recent observations include frames. The default is all.
    - `shift`: the largest random shift of a training frame, as a share of its side.
    - `color_jitter`: the largest random change in a training frame's brightness, contrast and colour.

    **Diffusion**

    - `noise_levels`: the steps of the DDPM noise schedule.
    - `sampling_steps`: the DDIM steps from noise to actions.
    - `noise_draws`: the number of noisy versions of each training sample in a batch.
    - `ema_decay`: the decay of the moving average of the weights. The policy acts with that average.
    - `temperature`: the scale of the noise that `predict` starts from.

    **IQL**

    - `expectile`: the expectile of the value loss.
    - `beta`: the inverse temperature of the advantage weights. 0 is behaviour cloning.
    - `endings`: "terminated" or "truncated", for a dataset that does not say spec_fields its episodes end.
    - `gamma`, `n_step` and `tau`: as above.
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
    if actors is None and not ray_address:
        actors = 0
    else:
        actors = checked("actors", 1 if actors is None else actors, PROCESSES)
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
            # Having solved the old target says nothing about a new one.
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
        spec_fields: dict[str, Any] = {
            "device": device,
            "output": output,
            "actors": actors,
            "ray_address": ray_address,
            "callbacks": _callbacks(callbacks, chosen.config, chosen.task),
            "quiet": quiet,
            "episodes": episodes,
            "start": start,
            "hold": cleanup,
        }
        outcome = _run(chosen, model, resumed=resumed, **spec_fields)
        while isinstance(outcome, Stalled):  # only under --algo auto
            chosen = automatic.next_settings(chosen, outcome.progress)
            outcome = _run(chosen, model, stalled=outcome, **spec_fields)
        return outcome


def _run(chosen: Settings, model: Any, **spec_fields: Any) -> TrainResult | Stalled:
    """Train one algorithm. `spec_fields` holds the fields of the RunSpec that the settings do not decide."""
    algo = name_of(chosen.algo)
    config = chosen.config
    start = spec_fields["start"]
    _check_resources(algo, config, chosen.task, spec_fields["actors"])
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
        **spec_fields,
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
    chosen_boards(config)  # reports a missing extra before a folder is made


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
            task.vector_twin = None  # the vectorised form may lack the attributes that the callback sets
        try:
            inspect.signature(callback).bind("row", "agent", **more)
        except TypeError as error:
            raise InputError(
                f"a callback is called as callback(row, agent), which {callback!r} does not take"
            ) from error
        except ValueError:  # a built-in, such as print, has no signature to check
            continue
    return callbacks
