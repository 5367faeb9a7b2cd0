"""Policy gradient on CartPole in one file: PARL's Model, its stock Algorithm, an Agent and the loop.

Run it with `python examples/quickstart.py`.
"""

import argparse

import gymnasium as gym
import numpy as np

from parl_agents.compat import parl

# isort: split
import paddle  # after compat, which hides Paddle's warning about ccache
import paddle.nn.functional as F

SOLVED = 475  # the mean return at which CartPole-v1 counts as solved


class CartPoleModel(parl.Model):
    """The network: observations in, action probabilities out."""

    def __init__(self, obs_dim: int, act_dim: int) -> None:
        super().__init__()
        self.fc1 = paddle.nn.Linear(obs_dim, 100)
        self.fc2 = paddle.nn.Linear(100, act_dim)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        return F.softmax(self.fc2(paddle.tanh(self.fc1(obs))))


class CartPoleAgent(parl.Agent):
    """The boundary between the environment's arrays and the algorithm's tensors."""

    def __init__(self, algorithm: parl.Algorithm, seed: int) -> None:
        super().__init__(algorithm)
        self.rng = np.random.default_rng(seed)

    def probabilities(self, obs: np.ndarray) -> np.ndarray:
        with paddle.no_grad():
            return self.alg.predict(paddle.to_tensor(obs, "float32")).numpy()

    def sample(self, obs: np.ndarray) -> int:
        # Not Paddle's Categorical.sample, which would read these probabilities as logits.
        probabilities = self.probabilities(obs)
        return int(self.rng.choice(len(probabilities), p=probabilities))

    def predict(self, obs: np.ndarray) -> int:
        return int(self.probabilities(obs).argmax())

    def learn(self, obs: np.ndarray, action: np.ndarray, returns: np.ndarray) -> float:
        # Both must be [N, 1] columns: with [N], the stock loss silently broadcasts to [N, N].
        loss = self.alg.learn(
            paddle.to_tensor(obs, "float32"),
            paddle.to_tensor(action[:, None], "int64"),
            paddle.to_tensor(returns[:, None], "float32"),
        )
        return float(loss)


def play(env: gym.Env, agent: CartPoleAgent, greedy: bool = False) -> list[np.ndarray]:
    """One episode, as arrays of observations, actions and rewards."""
    steps, done = [], False
    obs, _ = env.reset()
    while not done:
        action = agent.predict(obs) if greedy else agent.sample(obs)
        next_obs, reward, terminated, truncated, _ = env.step(action)
        steps.append((obs, action, reward))
        obs, done = next_obs, terminated or truncated
    return [np.array(column) for column in zip(*steps, strict=True)]


def train(episodes: int, seed: int) -> float:
    """Learn until the greedy policy solves the task or the episodes run out; return its last score."""
    paddle.seed(seed)
    env = gym.make("CartPole-v1")
    env.reset(seed=seed)
    algorithm = parl.algorithms.PolicyGradient(CartPoleModel(obs_dim=4, act_dim=2), lr=3e-3)
    agent = CartPoleAgent(algorithm, seed)

    score = 0.0
    for episode in range(1, episodes + 1):
        obs, actions, rewards = play(env, agent)
        returns = np.cumsum(rewards[::-1])[::-1]  # the reward from each step on
        agent.learn(obs, actions, (returns - returns.mean()) / (returns.std() + 1e-8))
        if episode % 25 == 0 or episode == episodes:
            score = float(np.mean([play(env, agent, greedy=True)[2].sum() for _ in range(10)]))
            print(f"episode {episode}: greedy return {score:.1f}")
            if score >= SOLVED:
                break
    return score


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    train(**vars(parser.parse_args()))
