"""The loop: play a few steps, store them, and learn from replay."""

import math
from typing import Any

from parl_agents.algorithms.dqn.agent import DQNAgent
from parl_agents.algorithms.dqn.algorithm import DQN
from parl_agents.algorithms.dqn.config import Config
from parl_agents.algorithms.dqn.experience import Experience
from parl_agents.algorithms.dqn.model import QNetwork
from parl_agents.envs.encoder import Encoder
from parl_agents.runtime.learner import Learner
from parl_agents.runtime.optim import zero_faded_moments
from parl_agents.runtime.run import Run


def train(config: Config, run: Run) -> None:
    encoder = Encoder.for_task(run.task, images=True)
    agent = run.build_agent(encoder)
    experience = run.keep("experience", Experience(config, encoder.shape, _new_bytes_per_step(run, encoder)))
    actor = run.build_actor()
    tidy = (200, lambda: zero_faded_moments(agent.alg.optimizer))
    learner = run.keep("learner", Learner(agent.learn, experience.batches(config.batch_size), [tidy]))

    # Many lanes overshoot train_every, so keep the ratio of updates to steps.
    steps_per_lane = math.ceil(config.train_every / actor.num_envs)
    round_steps = steps_per_lane * actor.num_envs
    updates = round(config.gradient_steps * round_steps / config.train_every)
    while run.keep_going():
        before, after = run.progress.steps, run.progress.steps + round_steps
        experience.add(actor.collect(steps_per_lane, epsilon=epsilon(before, config)))
        if after // config.sync_every > before // config.sync_every:
            agent.alg.sync_target()
        run.report(learner.run(updates) if after > config.learning_starts and len(experience) else None)


def epsilon(steps: int, config: Config) -> float:
    if steps < config.learning_starts:
        return 1.0
    return 1 + (config.final_epsilon - 1) * min(steps / config.exploration_steps, 1)


def build_agent(config: Config, encoder: Encoder, model: Any = None) -> DQNAgent:
    """`model`, if given, is called as model(obs_shape, act_dim) in place of QNetwork."""
    encoder.require_discrete("DQN")
    sizes = encoder.shape, encoder.act_dim
    network = model(*sizes) if model else QNetwork(*sizes, config.hidden)
    return DQNAgent(DQN(network, config.lr, config.max_grad_norm), encoder.act_dim, config.seed)


def _new_bytes_per_step(run: Run, encoder: Encoder) -> int:
    """What one step adds to the frame store, at least: a stack repeats all its frames but one."""
    values = math.prod(encoder.shape)
    if run.task.normalize_obs:
        return 4 * values
    return values // encoder.input_shape[0] if run.task.stacks_frames else values
