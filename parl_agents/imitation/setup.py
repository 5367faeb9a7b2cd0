"""What comes before the loop of an algorithm that learns from a dataset."""

import warnings
from typing import Any

import numpy as np

from parl_agents.data.episodes import Episodes
from parl_agents.errors import InputError
from parl_agents.imitation.agent import ImitationAgent
from parl_agents.imitation.cameras import load_pretrained
from parl_agents.imitation.config import ImitationConfig
from parl_agents.imitation.demonstrations import Demonstrations, checksum, telling_fields
from parl_agents.imitation.frozen import Features
from parl_agents.imitation.loading import load_demonstrations
from parl_agents.imitation.sources import open_dataset
from parl_agents.runtime.inputs import as_marks
from parl_agents.runtime.run import Run
from parl_agents.startup import keep_freed_memory

SURVEYED_WINDOWS = 64


def set_up(config: ImitationConfig, run: Run) -> tuple[Any, Demonstrations]:
    """The agent, with the statistics of the training windows, and those windows. The rest validate."""
    with open_dataset(config, run.given_episodes, config.fields_besides_observations) as episodes:
        return set_up_from(config, run, episodes)


def set_up_from(config: ImitationConfig, run: Run, episodes: Episodes) -> tuple[Any, Demonstrations]:
    task = run.task if run.has_task else None
    training, validation = load_demonstrations(config, episodes, task, run.stored_encoder)
    encoder = training.encoder
    _choose_task(config, run, training)
    if run.is_unscored and config.imitates and not validation:
        raise InputError("there is nothing to score the policy by; give --env, or a --validation above 0")
    run.keep("demonstrations", training)
    agent = run.build_agent(encoder)
    if not config.init:  # those weights need their own
        agent.fit(training.without_images())
    fields = telling_fields(encoder, training.sources, training.action_fields)
    sums = [checksum(episodes, index, fields) for index in training.windows.episode_indices]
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


def _choose_task(config: ImitationConfig, run: Run, training: Demonstrations) -> None:
    encoder = training.encoder
    if config.task is not None:
        as_marks(config.task, encoder.tasks, 1)
    elif len(encoder.tasks) > 1 and run.has_task:
        warnings.warn("no --task says what to do in --env, so the policy is not scored there", stacklevel=1)
        run.do_not_play()


def _set_up_cameras(
    config: ImitationConfig, run: Run, agent: ImitationAgent, training: Demonstrations
) -> None:
    keep_freed_memory()
    observers = agent.observers()
    if config.encoder == "keypoints" and not (config.init or run.progress.steps):
        frames = next(training.spread(SURVEYED_WINDOWS, SURVEYED_WINDOWS))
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
            training.features = Features(training.windows, cameras, config.shift)

    training.before_batch = freeze_when_due
