"""Train, save and evaluate your own Model through the Python API. Each block could be a notebook cell."""

import gymnasium as gym
import paddle
from paddle import nn

from parl_agents import evaluate, load_agent, train
from parl_agents.compat import parl


class ReluPolicy(parl.Model):
    """Policy gradient builds it as ReluPolicy(obs_dim, act_dim); forward gives action probabilities."""

    def __init__(self, obs_dim: int, act_dim: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(obs_dim, 32), nn.ReLU(), nn.Linear(32, act_dim))

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return nn.functional.softmax(self.body(obs))


result = train(env="CartPole-v1", model=ReluPolicy)
print(f"Saved in {result.output}")

# A checkpoint holds weights and no code, so pass the class again.
agent = load_agent(result.output, model=ReluPolicy)
obs, _ = gym.make("CartPole-v1").reset(seed=0)
print(f"Probabilities {agent.probabilities(obs)}, action {agent.predict(obs)}")

print(f"Mean return {evaluate(agent, episodes=20).mean:.1f}")
