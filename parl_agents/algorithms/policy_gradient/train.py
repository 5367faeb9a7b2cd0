"""The loop: play whole episodes, weigh each action by what followed it, and take one gradient step."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from parl_agents.algorithms.policy_gradient.agent import PolicyAgent
from parl_agents.algorithms.policy_gradient.algorithm import PolicyGradient
from parl_agents.algorithms.policy_gradient.config import Config
from parl_agents.algorithms.policy_gradient.model import PolicyModel
from parl_agents.envs.encoder import Encoder
from parl_agents.nn.discrete_policy import discrete_policy
from parl_agents.nn.distributions import entropy
from parl_agents.runtime.run import Run


def train(config: Config, run: Run) -> None:
    agent = run.build_agent(Encoder.for_task(run.task, images=False))
    actor = run.build_actor()  # plays agent.sample in config.num_envs environments
    while run.keep_going():
        episodes = actor.play_episodes(padded=False)  # obs and action have a row for each step
        obs = episodes["obs"]
        live = episodes["live"]  # [time, episode]; false once an episode has ended
        returns = reward_to_go(episodes["reward"], config.gamma)  # [time, episode] too
        if config.baseline:
            returns = subtract_baseline(returns, live)
        some_obs = obs[:: len(obs) // 256 + 1]  # enough for a figure in the log
        agent.record(entropy=entropy(agent.probabilities(some_obs)))
        loss = agent.learn(obs, episodes["action"], returns[live])
        run.report(loss)  # evaluates, logs and saves


def reward_to_go(rewards: ArrayLike, gamma: float = 1.0) -> np.ndarray:
    """G[t] = rewards[t] + gamma * G[t + 1], where t is the first axis and gamma the discount."""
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
    network = discrete_policy(encoder, partial(PolicyModel, hidden=config.hidden), model)  # or a user's own
    return PolicyAgent(PolicyGradient(network, config.lr, config.momentum), config.seed)
