"""The loop: sample windows of the demonstrations, add noise to their actions, and learn to remove it."""

import warnings
from typing import Any

from parl_agents.algorithms.diffusion.agent import DiffusionAgent
from parl_agents.algorithms.diffusion.algorithm import DiffusionPolicy
from parl_agents.algorithms.diffusion.config import Config
from parl_agents.algorithms.diffusion.model import Denoiser, own_model
from parl_agents.envs.encoder import Encoder
from parl_agents.errors import InputError
from parl_agents.imitation.observing import action_width, build_observer
from parl_agents.imitation.setup import set_up
from parl_agents.runtime.run import Run
from parl_agents.tasks import frame_for


def train(config: Config, run: Run) -> None:
    agent, training = set_up(config, run)
    size = config.pred_horizon * agent.act_dim
    if config.hidden and size > config.hidden[0] and not run.has_own_model:
        warnings.warn(
            f"a plan has {size} values, and a network of width {config.hidden[0]} cannot take the noise off "
            f"them all; leave out --hidden, or give a shorter --pred-horizon",
            stacklevel=1,
        )
    while run.keep_going():
        run.report(agent.learn(training.sample(config.batch_size, agent.rng)), steps=1)


def build_agent(config: Config, encoder: Encoder, model: Any = None) -> DiffusionAgent:
    if encoder.discrete:
        raise InputError(
            f"diffusion needs continuous actions, but 'action' is {encoder.spaces.action}; use --algo bc"
        )
    frame = frame_for(config, encoder)
    extractor = build_observer(config, encoder, frame)
    plan_size = config.pred_horizon * action_width(encoder, frame)
    if model:
        network = own_model(model, extractor, plan_size)
    else:
        network = Denoiser(extractor, plan_size, config.hidden)
    algorithm = DiffusionPolicy(network, config.lr, config.noise_levels, config.sampling_steps)
    return DiffusionAgent(algorithm, config, encoder, frame)
