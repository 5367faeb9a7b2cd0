"""The loop: collect a few steps, store them, and learn from the replay buffer."""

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

INITIAL_BETA = 0.4  # the exponent of prioritised replay's importance-sampling weights; it grows to 1


def train(config: Config, run: Run) -> None:
    encoder = Encoder.for_task(run.task, images=True)
    agent = run.build_agent(encoder)
    replay = run.build_replay(encoder, config.priority_exponent if config.prioritized else None)
    zero_moments = (200, lambda: zero_faded_moments(agent.alg.optimizer))
    learn = reprioritizing(agent, replay.buffer, config, run) if config.prioritized else agent.learn
    learner = run.keep("learner", Learner(learn, replay.batches(config.batch_size), [zero_moments]))
    actor = run.build_actor(raw=replay.raw, with_valid=True)
    schedule = UpdateSchedule(config, encoder, actor.num_envs, run.progress)
    while run.keep_going():
        steps = run.progress.own_steps
        agent.epsilon = epsilon(steps, config)
        agent.record(epsilon=agent.epsilon)
        rollout = actor.collect(schedule.steps_per_env, persistence=config.persistence)
        if config.cut_returns and config.n_step > 1:
            rollout["explored"] = explored(rollout, agent, encoder)
        replay.add(rollout)
        if (steps + schedule.steps) // config.sync_every > steps // config.sync_every:
            agent.alg.sync_target()
        run.report(schedule.learn(learner, replay))
    schedule.finish(learner)


def explored(rollout: Batch, agent: DQNAgent, encoder: Encoder) -> np.ndarray:
    """Mark the actions that were not greedy. An n-step return stops before them, as they are off-policy."""
    greedy = agent.predict(encoder.normalize(rollout["obs"].reshape(-1, *encoder.shape)))
    return rollout["action"] != greedy.reshape(rollout["action"].shape)


def reprioritizing(agent: DQNAgent, buffer: Any, config: Config, run: Run) -> Callable[[Batch], float]:
    """Wrap `agent.learn` for prioritised replay (Schaul et al., 2016, "Prioritized Experience Replay").

    Each transition gets an importance-sampling weight, and its TD error becomes its new priority.
    """

    def learn(batch: Batch) -> float:
        fraction = min(run.progress.own_steps / config.correction_steps, 1)
        beta = INITIAL_BETA + (1 - INITIAL_BETA) * fraction
        weight = buffer.weights(batch["index"], beta)
        loss = agent.learn(batch | {"weight": weight})
        if math.isfinite(loss):  # otherwise the run stops and reports the divergence
            buffer.update_priorities(batch["index"], agent.errors())
        return loss

    return learn


def epsilon(steps: int, config: Config) -> float:
    if config.init:  # a policy that is already trained would learn little from random actions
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
