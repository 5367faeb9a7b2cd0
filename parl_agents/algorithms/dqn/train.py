"""The loop: play a few steps, store them, and learn from replay."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from parl_agents.algorithms.dqn.agent import DQNAgent
from parl_agents.algorithms.dqn.algorithm import DQN
from parl_agents.algorithms.dqn.config import Config
from parl_agents.algorithms.dqn.model import QNetwork, own_model
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.nn.extractors import feature_extractor
from parl_agents.nn.masking import masked
from parl_agents.nn.optim import zero_faded_moments
from parl_agents.runtime.learner import Learner
from parl_agents.runtime.replay import UpdateSchedule
from parl_agents.runtime.run import Run
from parl_agents.types import Batch

FIRST_CORRECTION = 0.4


def train(config: Config, run: Run) -> None:
    encoder = Encoder.for_task(run.task, images=True)
    agent = run.build_agent(encoder)
    replay = run.build_replay(encoder, config.priority_exponent if config.prioritized else None)
    tidy = (200, lambda: zero_faded_moments(agent.alg.optimizer))
    learn = reprioritizing(agent, replay.buffer, config, run) if config.prioritized else agent.learn
    learner = run.keep("learner", Learner(learn, replay.batches(config.batch_size), [tidy]))
    actor = run.build_actor(raw=replay.raw, with_valid=True)
    schedule = UpdateSchedule(config, encoder, actor.num_envs, run.progress)
    while run.keep_going():
        steps = run.progress.own_steps
        agent.epsilon = epsilon(steps, config)
        agent.record(epsilon=agent.epsilon)
        played = actor.collect(schedule.steps_per_env, persistence=config.persistence)
        if config.cut_returns and config.n_step > 1:
            played["explored"] = explored(played, agent, encoder)
        replay.add(played)
        if (steps + schedule.steps) // config.sync_every > steps // config.sync_every:
            agent.alg.sync_target()
        run.report(schedule.learn(learner, replay))
    schedule.finish(learner)


def explored(played: Batch, agent: DQNAgent, encoder: Encoder) -> np.ndarray:
    """Which actions were not greedy. What they cost says nothing about the actions before them."""
    greedy = agent.predict(encoder.normalize(played["obs"].reshape(-1, *encoder.shape)))
    return played["action"] != greedy.reshape(played["action"].shape)


def reprioritizing(agent: DQNAgent, buffer: Any, config: Config, run: Run) -> Callable[[Batch], float]:
    """`agent.learn` with each step weighted against its priority, which then becomes its latest error."""

    def learn(batch: Batch) -> float:
        done = min(run.progress.own_steps / config.correction_steps, 1)
        weight = buffer.weights(batch["index"], FIRST_CORRECTION + (1 - FIRST_CORRECTION) * done)
        loss = agent.learn(batch | {"weight": weight})
        if math.isfinite(loss):  # or else the run says that it has diverged
            buffer.update_priorities(batch["index"], agent.errors())
        return loss

    return learn


def epsilon(steps: int, config: Config) -> float:
    if config.init:  # random play would teach a trained policy little
        return config.final_epsilon
    if steps < config.learning_starts:
        return 1.0
    return 1 + (config.final_epsilon - 1) * min(steps / config.exploration_steps, 1)


def build_agent(config: Config, encoder: Encoder, model: Any = None) -> DQNAgent:
    encoder.require_discrete("DQN")
    if model and config.dueling:
        raise InputError(
            "--dueling changes the built-in network; with --model, build the two heads into that"
        )
    if model:
        network = own_model(model, encoder.model_shape, encoder.act_dim)
    else:
        extractor = feature_extractor(encoder, config.hidden[0])
        network = QNetwork([encoder.width], encoder.act_dim, config.hidden, extractor, config.dueling)
    algorithm = DQN(masked(network, encoder, probabilities=False), config.lr, config.max_grad_norm)
    return DQNAgent(algorithm, encoder.act_dim, config.seed, encoder.allowed if encoder.masked else None)
