"""The loop: collect a few steps, store them, and learn from the replay buffer."""

from typing import Any

from parl_agents.algorithms.sac.agent import SACAgent
from parl_agents.algorithms.sac.algorithm import SAC
from parl_agents.algorithms.sac.config import Config
from parl_agents.algorithms.sac.model import ActorCritic, own_model
from parl_agents.envs.encoder import Encoder
from parl_agents.nn.critics import IMAGE_FEATURES
from parl_agents.nn.extractors import feature_extractor
from parl_agents.nn.optim import zero_faded_moments
from parl_agents.runtime.learner import Learner
from parl_agents.runtime.noise import sampling_options
from parl_agents.runtime.replay import UpdateSchedule
from parl_agents.runtime.run import Run


def train(config: Config, run: Run) -> None:
    encoder = Encoder.for_task(run.task, images=True)
    encoder.require_bounded("SAC")
    agent = run.build_agent(encoder)
    replay = run.build_replay(encoder)
    zero_moments = (100, lambda: zero_faded_moments(agent.alg.actor_optimizer, agent.alg.critic_optimizer))
    learner = run.keep("learner", Learner(agent.learn, replay.batches(config.batch_size), [zero_moments]))
    actor = run.build_actor(raw=True, with_valid=True)
    schedule = UpdateSchedule(config, encoder, actor.num_envs, run.progress)
    while run.keep_going():
        options = sampling_options(schedule.is_warming_up, config.persistence)
        replay.add(actor.collect(schedule.steps_per_env, **options))
        run.report(schedule.learn(learner, replay))
    schedule.finish(learner)


def build_agent(config: Config, encoder: Encoder, model: Any = None) -> SACAgent:
    if model:
        network = own_model(model, encoder)
    else:
        network = ActorCritic(
            encoder.width, encoder.act_dim, config.hidden, feature_extractor(encoder, IMAGE_FEATURES)
        )
    return SACAgent(SAC(network, config, encoder.act_dim), encoder.act_dim, config.seed)
