"""The loop: collect a rollout, estimate advantages, and make several passes over it."""

import math
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np

from parl_agents.algorithms.ppo.agent import PPOAgent
from parl_agents.algorithms.ppo.algorithm import PPO
from parl_agents.algorithms.ppo.cloned import start_from as start_from  # for --init
from parl_agents.algorithms.ppo.config import Config
from parl_agents.algorithms.ppo.mappo import MAPPO
from parl_agents.algorithms.ppo.model import GAIN, ActorCritic, own_model
from parl_agents.algorithms.ppo.recurrent import Recurrent, sequences
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.multi_agent.encoders import policy_encoders
from parl_agents.nn.contract import has_method
from parl_agents.nn.distributions import ProductDistribution
from parl_agents.nn.extractors import feature_extractor
from parl_agents.nn.masking import masked
from parl_agents.runtime.actor import check_rollout_fits
from parl_agents.runtime.learner import Learner
from parl_agents.runtime.run import Run
from parl_agents.types import Batch

ANNEAL_FLOOR = 0.05  # a run that is extended past anneal_steps still learns
FEWER_STEPS = "lower --rollout-steps or --num-envs"


def train(config: Config, run: Run) -> None:
    if run.task.roster:
        return train_agents(config, run)
    memory = config.memory_size if config.recurrent else 0
    encoder = Encoder.for_task(run.task, images=True, memory=memory)
    check_rollout_fits(encoder, config.rollout_steps, config.num_envs, FEWER_STEPS)
    agent = run.build_agent(encoder)
    actor = run.build_actor(with_valid=True)
    while run.keep_going():
        rollout = actor.collect(config.rollout_steps)
        run.report(learn_from(rollout, agent, config, run.progress.own_steps))


def train_agents(config: Config, run: Run) -> None:
    """For a PettingZoo environment: the same loop, with a rollout for each policy."""
    memory = config.memory_size if config.recurrent else 0
    encoders = policy_encoders(run.task, config.policies == "separate", memory)
    for encoder in encoders:
        check_rollout_fits(encoder, config.rollout_steps, config.num_envs * len(encoder.agents), FEWER_STEPS)
    agents = [run.build_agent(encoder) for encoder in encoders]
    actor = run.build_actor(with_valid=True)
    while run.keep_going():
        losses = [
            learn_from(rollout, agent, config, run.progress.own_steps)
            for agent, rollout in zip(agents, actor.collect(config.rollout_steps), strict=True)
            if rollout["valid"].any()  # this policy's agents may not have acted in this rollout
        ]
        run.report(fmean(losses) if losses else None)


def learn_from(rollout: Batch, agent: PPOAgent, config: Config, steps_so_far: int) -> float:
    """Several passes over a rollout of [time, environments]. Returns the mean loss."""
    agent.alg.anneal(max(1 - steps_so_far / (config.anneal_steps or math.inf), ANNEAL_FLOOR))
    agent.value_scale.start(rollout, config.gamma)
    steps = with_advantages(rollout, agent, config)
    valid = steps.pop("valid")  # false where a step only reset, or the simulator failed
    experience = steps if valid.all() else {name: values[valid] for name, values in steps.items()}
    agent.value_scale.update(experience["target"])
    agent.record(explained_variance=explained_variance(experience))
    if config.recurrent:
        rows = rollout["valid"].shape[1]
        batches = sequences(steps, valid, rows, config.sequence_steps, config.batch_size, agent.rng)
    else:
        batches = minibatches(experience, config.batch_size, agent.rng)
    learner = Learner(agent.learn, batches)
    loss = learner.run(config.epochs * math.ceil(len(experience["obs"]) / config.batch_size))
    agent.alg.adapt_lr(agent.alg.numbers["approx_kl"])
    return loss


def with_advantages(rollout: Batch, agent: PPOAgent, config: Config) -> Batch:
    """From a rollout of [time, environments] to the flat steps that `agent.learn` takes."""
    shape = rollout["reward"].shape
    obs, action = (rollout[name].reshape(-1, *rollout[name].shape[2:]) for name in ("obs", "action"))
    log_prob, value = agent.evaluate_actions(obs, action)
    # The next observation is the next row's, except after a time limit and at the rollout's end.
    next_value = np.roll(value.reshape(shape), -1, axis=0)
    cut = rollout["truncated"].copy()
    cut[-1] = True
    next_value[cut] = agent.evaluate_actions(rollout["next_obs"][cut], rollout["action"][cut])[1]
    advantage = gae(rollout, value.reshape(shape), next_value, config.gamma, config.gae_lambda).ravel()
    return {
        "obs": obs,
        "action": action,
        "log_prob": log_prob,
        "advantage": advantage,
        "target": advantage + value,
        "valid": rollout["valid"].ravel(),
    }


def gae(rollout: Batch, value: np.ndarray, next_value: np.ndarray, gamma: float, lam: float) -> np.ndarray:
    """Generalised advantage estimation. It bootstraps at a time limit, and not after termination.

        delta[t]     = reward[t] + gamma * next_value[t] - value[t]
        advantage[t] = delta[t] + gamma * lam * advantage[t + 1]

    See Schulman et al., 2016, "High-Dimensional Continuous Control Using Generalized Advantage Estimation".
    """
    advantage = rollout["reward"] + gamma * next_value * ~rollout["terminated"] - value  # delta, so far
    carry = gamma * lam * ~(rollout["terminated"] | rollout["truncated"])
    for t in reversed(range(len(advantage) - 1)):
        advantage[t] += carry[t] * advantage[t + 1]
    return advantage


def explained_variance(steps: Batch) -> float:
    """The share of the targets' variance that the values predicted: 1 is all, and 0 is none."""
    variance = steps["target"].var()
    return float(1 - steps["advantage"].var() / variance) if variance else math.nan


def minibatches(steps: Batch, size: int, rng: np.random.Generator) -> Iterator[Batch]:
    """Endless passes over the steps, each in a new order."""
    count = len(steps["obs"])
    while True:
        for rows in np.array_split(rng.permutation(count), math.ceil(count / size)):
            yield {name: values.take(rows, axis=0) for name, values in steps.items()}


def build_agent(config: Config, encoder: Encoder, model: Any = None) -> PPOAgent:
    memory = Recurrent(encoder, config.hidden[0]) if encoder.memory else None
    shape = memory.head_shape if memory else encoder.model_shape
    if model:
        network = own_model(model, encoder, shape)
    else:
        extractor = None if memory else feature_extractor(encoder, config.hidden[0], GAIN)
        network = ActorCritic(
            [math.prod(shape)], encoder.act_dim, encoder.discrete, config.hidden, extractor, config.activation
        )
    critic_params = network.get_critic_params() if has_method(network, "get_critic_params") else []
    network = masked(network, encoder, encoder.discrete, shape)
    if memory:
        memory.head, network = network, memory
    actions = encoder.actions
    policy = (
        ProductDistribution(actions.counts, len(actions.low))
        if actions.counts and not actions.discrete
        else None
    )
    scales_values = config.auto_scale and not encoder.reward_scale
    algorithm: PPO
    if encoder.critic_width:
        algorithm = MAPPO(network, config, policy, critic_params, encoder)
    else:
        algorithm = PPO(network, config, policy, critic_params)
    return PPOAgent(algorithm, config.seed, scales_values)
