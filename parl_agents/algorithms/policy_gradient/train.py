"""The loop: play whole episodes, weigh each action by what followed it, and take one gradient step."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parl_agents.algorithms.policy_gradient.agent import PolicyAgent
from parl_agents.algorithms.policy_gradient.algorithm import PolicyGradient
from parl_agents.algorithms.policy_gradient.config import Config
from parl_agents.algorithms.policy_gradient.model import PolicyModel, own_model
from parl_agents.envs.encoder import Encoder
from parl_agents.nn.distributions import entropy
from parl_agents.nn.fused import fuse_layers
from parl_agents.nn.masking import masked
from parl_agents.runtime.run import Run


def train(config: Config, run: Run) -> None:
    agent = run.build_agent(Encoder.for_task(run.task, images=False))
    actor = run.build_actor()  # plays agent.sample in config.num_envs environments
    while run.keep_going():
        episodes = actor.play_episodes(padded=False)  # obs and action have a row for each step
        obs, live = episodes["obs"], episodes["live"]  # live and reward are [time, episode]
        returns = reward_to_go(episodes["reward"], config.gamma)
        if config.baseline:
            returns = subtract_baseline(returns, live)
        agent.record(entropy=entropy(agent.probabilities(obs[:: len(obs) // 256 + 1])))  # for the log
        loss = agent.learn(obs, episodes["action"], returns[live])
        run.report(loss)  # evaluates, logs and saves


def reward_to_go(rewards: ArrayLike, gamma: float = 1.0) -> np.ndarray:
    """G[t] = r[t] + gamma * G[t + 1] along the first axis, in a new array."""
    returns = np.array(rewards, np.float64)
    for t in reversed(range(len(returns) - 1)):
        returns[t] += gamma * returns[t + 1]
    return returns


def subtract_baseline(returns: np.ndarray, live: np.ndarray) -> np.ndarray:
    """How much better each return is than the mean over episodes at that time step, at unit scale."""
    if live.shape[1] == 1:  # a lone episode is its own mean, so compare its steps with each other
        advantage = returns - returns.mean()
    else:
        advantage = returns - returns.mean(axis=1, keepdims=True, where=live)
    return advantage / (advantage[live].std() + 1e-8)


def build_agent(config: Config, encoder: Encoder, model: Any = None) -> PolicyAgent:
    encoder.require_discrete("policy gradient")
    (obs_dim,), act_dim = encoder.model_shape, encoder.act_dim
    network = own_model(model, obs_dim, act_dim) if model else PolicyModel(obs_dim, act_dim, config.hidden)
    fuse_layers(network)  # Linear layers then compute the same in half the time
    network = masked(network, encoder, probabilities=True)  # if there is a mask, forbidden actions get 0
    return PolicyAgent(PolicyGradient(network, config.lr, config.momentum), config.seed)
