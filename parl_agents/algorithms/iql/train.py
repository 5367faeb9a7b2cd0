"""The loop: sample logged transitions, learn their values, and imitate the actions with high advantage."""

from typing import Any

from parl_agents.algorithms.iql.agent import OfflineAgent
from parl_agents.algorithms.iql.algorithm import IQL
from parl_agents.algorithms.iql.config import Config
from parl_agents.algorithms.iql.model import OfflineModel, own_model
from parl_agents.algorithms.iql.transitions import TransitionDataset, read_outcomes
from parl_agents.envs.encoder import Encoder
from parl_agents.imitation.observing import action_width, build_observer
from parl_agents.imitation.setup import prepare, set_up_from
from parl_agents.imitation.sources import open_dataset
from parl_agents.runtime.run import Run
from parl_agents.tasks import frame_for


def train(config: Config, run: Run) -> None:
    with open_dataset(config, run.given_episodes) as dataset:
        recorded, episodes = prepare(config, run, dataset)
        outcomes = read_outcomes(episodes, config)
        agent, demonstrations = set_up_from(config, run, recorded, episodes)
    transitions = run.keep("outcomes", TransitionDataset(outcomes, demonstrations, config))
    while run.keep_going():
        run.report(agent.learn(transitions.sample(config.batch_size, agent.rng)), steps=1)


def build_agent(config: Config, encoder: Encoder, model: Any = None) -> OfflineAgent:
    frame = frame_for(config, encoder)
    extractor = build_observer(config, encoder, frame)
    act_dim = action_width(encoder, frame)
    if model:
        network = own_model(model, extractor, act_dim)
    else:
        network = OfflineModel(extractor, act_dim, config.hidden)
    return OfflineAgent(IQL(network, config, encoder.discrete), config, encoder, frame)
