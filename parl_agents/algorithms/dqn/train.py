"""The loop: play a few steps, store them, and learn from replay."""

import math
import warnings
from typing import Any

from parl_agents.algorithms.dqn.agent import DQNAgent
from parl_agents.algorithms.dqn.algorithm import DQN
from parl_agents.algorithms.dqn.config import Config
from parl_agents.algorithms.dqn.model import QNetwork, own_model
from parl_agents.envs.encoder import Encoder
from parl_agents.nn.masking import masked
from parl_agents.nn.optim import zero_faded_moments
from parl_agents.nn.sight import sight
from parl_agents.runtime.actor import check_rollout_fits
from parl_agents.runtime.learner import Learner
from parl_agents.runtime.replay import Replay
from parl_agents.runtime.run import Run


def train(config: Config, run: Run) -> None:
    encoder = Encoder.for_task(run.task, images=True)
    check_rollout_fits(encoder, config.train_every // config.num_envs, config.num_envs, "lower --train-every")
    agent = run.build_agent(encoder)
    replay = Replay(run.task, encoder, config.buffer_size, config.n_step, config.gamma, config.seed)
    run.keep("experience", replay, is_experience=True)
    tidy = (200, lambda: zero_faded_moments(agent.alg.optimizer))
    learner = run.keep("learner", Learner(agent.learn, replay.batches(config.batch_size), [tidy]))
    actor = run.build_actor(raw=replay.raw)
    if config.steps and config.steps <= config.learning_starts:
        warn_of_no_learning(config)

    # Many lanes overshoot train_every, so keep the ratio of updates to steps.
    steps_per_lane = math.ceil(config.train_every / actor.num_envs)
    round_steps = steps_per_lane * actor.num_envs
    updates = round(config.gradient_steps * round_steps / config.train_every)
    while run.keep_going():
        before, after = run.progress.steps, run.progress.steps + round_steps
        agent.epsilon = epsilon(before, config)
        agent.record(epsilon=agent.epsilon)
        replay.add(actor.collect(steps_per_lane))
        if after // config.sync_every > before // config.sync_every:
            agent.alg.sync_target()
        run.report(learner.run(updates) if after > config.learning_starts and len(replay) else None)
    if config.episodes and run.progress.episodes >= config.episodes and not learner.updates:
        warn_of_no_learning(config)


def warn_of_no_learning(config: Config) -> None:
    warnings.warn(
        f"the budget ends within --learning-starts {config.learning_starts:,} steps, so the policy stays "
        "untrained; raise the budget or lower that",
        stacklevel=1,
    )


def epsilon(steps: int, config: Config) -> float:
    if steps < config.learning_starts:
        return 1.0
    return 1 + (config.final_epsilon - 1) * min(steps / config.exploration_steps, 1)


def build_agent(config: Config, encoder: Encoder, model: Any = None) -> DQNAgent:
    encoder.require_discrete("DQN")
    if model:
        network = own_model(model, encoder.model_shape, encoder.act_dim)
    else:
        network = QNetwork([encoder.width], encoder.act_dim, config.hidden, sight(encoder, config.hidden[0]))
    algorithm = DQN(masked(network, encoder, probabilities=False), config.lr, config.max_grad_norm)
    return DQNAgent(algorithm, encoder.act_dim, config.seed, encoder.allowed if encoder.masked else None)
