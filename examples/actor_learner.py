"""An Actor, a replay buffer and a Learner wired by hand: one-step DQN on CartPole.

python examples/actor_learner.py [ROUNDS]
"""

import sys

import numpy as np

from parl_agents.algorithms.dqn.agent import DQNAgent
from parl_agents.algorithms.dqn.algorithm import DQN
from parl_agents.algorithms.dqn.model import QNetwork
from parl_agents.data import UniformReplayBuffer
from parl_agents.runtime import Actor, Learner

NUM_ENVS, GAMMA = 4, 0.99
rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 20

agent = DQNAgent(DQN(QNetwork(obs_shape=(4,), act_dim=2), lr=1e-3), act_dim=2, seed=0)
actor = Actor("CartPole-v1", agent.sample, num_envs=NUM_ENVS, seed=0)
buffer = UniformReplayBuffer(actor.spec, batch_size=NUM_ENVS, max_length=10_000, seed=0)
actor.observers.append(buffer.add_batch)


def learn(batch: dict[str, np.ndarray]) -> float:
    # A time limit is not the end of the task, so only termination stops the bootstrap.
    return agent.learn(batch | {"discount": GAMMA * ~batch["terminated"]})


learner = Learner(learn, buffer.as_dataset(64), triggers=[(100, agent.alg.sync_target)])

for number in range(rounds):
    actor.run(steps=250, epsilon=max(0.05, 1 - number / 5))
    loss = learner.run(updates=400)
    _, returns = actor.take_progress()
    print(f"updates {learner.updates}  loss {loss:.3f}  mean return {np.mean(returns or [np.nan]):.0f}")
actor.close()
