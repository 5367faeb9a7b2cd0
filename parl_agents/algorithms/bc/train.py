"""The loop: sample a batch of demonstrated steps, and learn to predict their actions."""

from typing import Any

from parl_agents.algorithms.bc.agent import CloningAgent
from parl_agents.algorithms.bc.algorithm import BehaviourCloning
from parl_agents.algorithms.bc.config import Config
from parl_agents.algorithms.bc.model import CloningModel, own_model
from parl_agents.envs.encoder import Encoder
from parl_agents.imitation.observing import action_width, build_observer
from parl_agents.imitation.setup import set_up
from parl_agents.runtime.run import Run
from parl_agents.tasks import frame_for


def train(config: Config, run: Run) -> None:
    agent, training = set_up(config, run)
    while run.keep_going():
        run.report(agent.learn(training.sample(config.batch_size, agent.rng)), steps=1)


def build_agent(config: Config, encoder: Encoder, model: Any = None) -> CloningAgent:
    frame = frame_for(config, encoder)
    extractor = build_observer(config, encoder, frame)
    plan_shape = (config.pred_horizon, action_width(encoder, frame))
    if model:
        network = own_model(model, extractor, plan_shape)
    else:
        network = CloningModel(extractor, plan_shape, config.hidden)
    return CloningAgent(BehaviourCloning(network, config.lr, encoder.discrete), config, encoder, frame)
