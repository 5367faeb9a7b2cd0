"""The loop: draw demonstrated steps and learn to repeat them."""

from typing import Any

from parl_agents.algorithms.bc.agent import CloningAgent
from parl_agents.algorithms.bc.algorithm import BehaviourCloning
from parl_agents.algorithms.bc.config import Config
from parl_agents.algorithms.bc.model import CloningModel
from parl_agents.runtime.imitation.agent import input_shapes
from parl_agents.runtime.imitation.encoder import ImitationEncoder as Encoder
from parl_agents.runtime.imitation.observer import Observer
from parl_agents.runtime.imitation.setup import set_up
from parl_agents.runtime.run import Run


def train(config: Config, run: Run) -> None:
    agent, training = set_up(config, run)
    while run.keep_going():
        run.report(agent.learn(training.sample(config.batch_size, agent.rng)), steps=1)


def build_agent(config: Config, encoder: Encoder, model: Any = None) -> CloningAgent:
    """`model`, if given, is called as model(observer, plan_shape) in place of CloningModel."""
    parts = Observer(*input_shapes(config, encoder)), (config.pred_horizon, encoder.act_dim)
    network = model(*parts) if model else CloningModel(*parts, config.hidden)
    return CloningAgent(BehaviourCloning(network, config.lr, encoder.discrete), config, encoder)
