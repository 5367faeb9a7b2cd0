"""The loop: draw demonstrated windows and learn to take the noise off their actions."""

from typing import Any

from parl_agents.algorithms.diffusion.agent import DiffusionAgent
from parl_agents.algorithms.diffusion.algorithm import DiffusionPolicy
from parl_agents.algorithms.diffusion.config import Config
from parl_agents.algorithms.diffusion.model import Denoiser
from parl_agents.errors import InputError
from parl_agents.runtime.imitation.agent import input_shapes
from parl_agents.runtime.imitation.encoder import ImitationEncoder as Encoder
from parl_agents.runtime.imitation.observer import Observer
from parl_agents.runtime.imitation.setup import set_up
from parl_agents.runtime.run import Run


def train(config: Config, run: Run) -> None:
    agent, training = set_up(config, run)
    while run.keep_going():
        run.report(agent.learn(training.sample(config.batch_size, agent.rng)), steps=1)


def build_agent(config: Config, encoder: Encoder, model: Any = None) -> DiffusionAgent:
    """`model`, if given, is called as model(observer, plan_size) in place of Denoiser."""
    if encoder.discrete:
        raise InputError(
            f"diffusion needs continuous actions, but 'action' is {encoder.spaces.action}; use --algo bc"
        )
    parts = Observer(*input_shapes(config, encoder)), config.pred_horizon * encoder.act_dim
    network = model(*parts) if model else Denoiser(*parts, config.hidden)
    algorithm = DiffusionPolicy(network, config.lr, config.noise_levels, config.sampling_steps)
    return DiffusionAgent(algorithm, config, encoder)
