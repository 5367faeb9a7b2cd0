"""What comes before the loop of an algorithm that learns from a dataset."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from parl_agents.data.episodes import Episodes
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Spaces
from parl_agents.errors import InputError
from parl_agents.imitation.agent import ImitationAgent
from parl_agents.imitation.cameras import load_pretrained
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.demonstrations import Demonstrations, checksum, identifying_fields
from parl_agents.imitation.frozen import Features
from parl_agents.imitation.loading import load_demonstrations
from parl_agents.imitation.preparing import as_recorded, cleaned
from parl_agents.imitation.profile import Profile
from parl_agents.imitation.profiling import action_space, measure_profile
from parl_agents.imitation.sources import open_dataset
from parl_agents.imitation.task_texts import held_out_episodes
from parl_agents.runtime.inputs import one_hot_tasks
from parl_agents.runtime.run import Run

PIXEL_STATISTICS_WINDOWS = 64


def set_up(config: ImitationConfig, run: Run) -> tuple[Any, Demonstrations]:
    """Return the agent, with its normaliser fitted, and the training windows. The other windows validate."""
    with open_dataset(config, run.given_episodes, config.fields_besides_observations) as episodes:
        return set_up_from(config, run, *prepare(config, run, episodes))


def prepare(config: ImitationConfig, run: Run, episodes: Episodes) -> tuple[Episodes, Episodes]:
    """Return the chosen episodes twice: as they were recorded, and cleaned for training."""
    recorded = as_recorded(config, episodes, run.stored_encoder)
    return recorded, recorded if _predates_profiles(run) else cleaned(config, recorded)


def set_up_from(
    config: ImitationConfig, run: Run, recorded: Episodes, episodes: Episodes
) -> tuple[Any, Demonstrations]:
    whole_set = load_demonstrations(config, episodes, run.task if run.has_task else None, run.stored_encoder)
    if not _predates_profiles(run):
        _add_profile(config, run, whole_set, episodes)
    training, validation = _split(config, run, whole_set)
    encoder = training.encoder
    _choose_task(config, run, training)
    if run.is_unscored and config.imitates and not config.validation:
        raise InputError("there is nothing to score the policy by; give --env, or a --validation above 0")
    run.keep("demonstrations", training)
    agent = run.build_agent(encoder)
    if not run.is_resumed:
        agent.fit(training.without_images(), is_trained=bool(config.init))
    fields = identifying_fields(encoder, training.sources, training.action_fields)
    sums = [checksum(recorded, index, fields) for index in training.windows.episode_indices]
    agent.trained_on = np.array(sums, np.uint32)
    if encoder.cameras:
        _set_up_cameras(config, run, agent, training)
    elif config.encoder_weights or config.encoder not in ("keypoints", "stacked"):
        raise InputError(
            f"--encoder is for cameras, and the policy sees none; it sees {', '.join(encoder.observed)}"
        )
    if validation and config.imitates:
        run.validate = lambda: agent.validate(validation.spread(config.batch_size))
    return agent, training


def _predates_profiles(run: Run) -> bool:
    """Whether this resumes a run from before profiles. Such a run keeps its episodes uncleaned."""
    return run.is_resumed and not (run.stored_encoder and run.stored_encoder.profile)


def _add_profile(config: ImitationConfig, run: Run, whole_set: Demonstrations, episodes: Episodes) -> None:
    encoder = whole_set.encoder
    stored = run.stored_encoder
    profile = Profile.from_state_dict(stored.profile) if stored and stored.profile else None
    if not (profile and run.is_resumed):
        is_alike = stored and stored.spaces.describe() == encoder.spaces.describe()  # or else it is refused
        profile, notes = measure_profile(config, whole_set, episodes, profile if is_alike else None)
        for note in notes:
            run.note(note)
    encoder.profile = profile.state_dict()
    space = encoder.spaces.action
    if not run.has_task and isinstance(space, Box) and space.low.size == len(profile.targets):
        spaces = Spaces(encoder.spaces.observation, action_space(space, profile))
        whole_set.encoder = Encoder.from_state_dict(encoder.state_dict() | {"spaces": spaces.to_json()})


def _split(
    config: ImitationConfig, run: Run, whole_set: Demonstrations
) -> tuple[Demonstrations, Demonstrations | None]:
    if not config.validation:
        return whole_set, None
    held_out = held_out_episodes(whole_set, config.validation, config.seed, not _predates_profiles(run))
    if not held_out:
        run.note("No episode is held out for validation, as no task has one to spare.")
        return whole_set, None
    training, validation = whole_set.windows.holding_out(held_out)
    return replace(whole_set, windows=training), replace(whole_set, windows=validation)


def _choose_task(config: ImitationConfig, run: Run, training: Demonstrations) -> None:
    encoder = training.encoder
    if len(encoder.tasks) > 1:
        run.note(f"The policy is told which of {len(encoder.tasks):,} tasks to do; --no-by-task mixes them.")
    stored = run.stored_encoder
    if lost := [task for task in (stored.tasks if stored else ()) if task not in encoder.tasks]:
        warnings.warn(
            f"training without them makes the policy forget {', '.join(map(repr, lost))}, so it will refuse "
            "those tasks; to keep them, name their --dataset too",
            stacklevel=1,
        )
    if config.task is not None:
        one_hot_tasks(config.task, encoder.tasks, 1)
    elif len(encoder.tasks) > 1 and run.has_task:
        warnings.warn("no --task says what to do in --env, so the policy is not scored there", stacklevel=1)
        run.skip_env_evaluation()


def _set_up_cameras(
    config: ImitationConfig, run: Run, agent: ImitationAgent, training: Demonstrations
) -> None:
    observers = agent.observers()
    if config.encoder == "keypoints" and not (config.init or run.progress.steps):
        frames = next(training.spread(PIXEL_STATISTICS_WINDOWS, PIXEL_STATISTICS_WINDOWS))
        for observer in observers:
            for name, camera in zip(training.encoder.cameras, observer.cameras, strict=True):
                camera.fit(frames[name][:, -1])
    if config.encoder_weights and not (config.init or run.progress.steps):
        load_pretrained(
            [camera for observer in observers for camera in observer.cameras], config.encoder_weights
        )
    elif config.freeze_after == 0 and not (config.init or config.encoder_weights or ":" in config.encoder):
        raise InputError("--freeze-after 0 would keep the encoder's random weights; give --encoder-weights")

    def freeze_when_due() -> None:
        if config.freeze_after is None or agent.updates < config.freeze_after:
            return
        agent.freeze_cameras()
        training.before_batch = None
        # A user's Model may look at the frames itself, and a stack of steps has no features for each.
        if observers and not run.has_own_model and config.encoder != "stacked":
            cameras = dict(zip(training.encoder.cameras, observers[0].cameras, strict=True))
            training.features = Features(training.windows, cameras, config)

    training.before_batch = freeze_when_due
