"""A whole algorithm outside the package: advantage actor-critic. docs/extending.md shows how to run it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import paddle
from paddle import nn

from parl_agents.compat import parl
from parl_agents.config import COUNT, NON_NEGATIVE, OnlineConfig, setting
from parl_agents.core import Batch
from parl_agents.envs.encoder import Encoder
from parl_agents.nn.distributions import draw, log_softmax
from parl_agents.nn.masking import masked
from parl_agents.nn.tensors import tensor
from parl_agents.runtime.agent import BaseAgent, acting
from parl_agents.runtime.run import Run


@dataclass
class Config(OnlineConfig):
    """Each field is a flag, such as --rollout-steps. Assigning an inherited one changes its default."""

    steps: int | None = 500_000
    num_envs: int = 16
    wrap: tuple[str, ...] = ("RewardNorm",)  # keeps the values near unit scale
    hidden: tuple[int, ...] = (64,)
    lr: float = 0.005
    gamma: float = 0.98
    eval_every: int = 5120
    rollout_steps: int = setting(16, COUNT, "steps of each environment in an update", most=100_000)
    entropy_coef: float = setting(0.001, NON_NEGATIVE, "the weight of the entropy bonus")


def network(*sizes: int) -> nn.Sequential:
    layers = [layer for size in pairwise(sizes) for layer in (nn.Linear(*size), nn.Tanh())]
    return nn.Sequential(*layers[:-1])


class Model(parl.Model):
    def __init__(self, obs_dim: int, act_dim: int, hidden: tuple[int, ...] = (64,)) -> None:
        super().__init__()
        self.policy, self.value = network(obs_dim, *hidden, act_dim), network(obs_dim, *hidden, 1)

    def forward(self, obs: paddle.Tensor) -> paddle.Tensor:
        """Action probabilities. This is also what an export computes."""
        return nn.functional.softmax(self.policy(obs))

    def policy_and_value(self, obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        return self.policy(obs), self.value(obs)


class ActorCritic(parl.Algorithm):
    """Its networks and optimisers are found and saved, whatever they are called."""

    def __init__(self, model: parl.Model, config: Config) -> None:
        super().__init__(model)
        self.entropy_coef = config.entropy_coef
        self.optimizer = paddle.optimizer.Adam(config.lr, parameters=model.parameters())

    def learn(self, obs: paddle.Tensor, action: paddle.Tensor, returns: paddle.Tensor) -> dict[str, Any]:
        logits, value = self.model.policy_and_value(obs)
        log_probs, advantage = log_softmax(logits), returns - value
        policy_loss = -(paddle.take_along_axis(log_probs, action, axis=1) * advantage.detach()).mean()
        value_loss, entropy = advantage.square().mean(), -(log_probs.exp() * log_probs).sum(1).mean()
        loss = policy_loss + 0.5 * value_loss - self.entropy_coef * entropy
        self.optimizer.clear_grad()
        loss.backward()
        self.optimizer.step()
        return {"loss": loss, "policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}


class Agent(BaseAgent):
    @paddle.no_grad()
    def probabilities(self, obs: np.ndarray) -> np.ndarray:
        return self.alg.model(tensor(obs)).numpy()

    def sample(self, obs: np.ndarray) -> np.ndarray:
        return draw(self.probabilities(obs), self.rng)  # self.rng is seeded and saved

    def predict(self, obs: np.ndarray) -> np.ndarray:
        return self.probabilities(obs).argmax(-1)

    @acting  # in evaluation mode, as the three above are without being told
    @paddle.no_grad()
    def value(self, obs: np.ndarray) -> np.ndarray:
        return self.alg.model.policy_and_value(tensor(obs))[1].numpy()[..., 0]

    def learn(self, obs: np.ndarray, action: np.ndarray, returns: np.ndarray) -> float:
        numbers = self.alg.learn(tensor(obs), tensor(action[:, None], "int64"), tensor(returns[:, None]))
        loss = numbers.pop("loss")
        self.record(**numbers)  # they become columns of metrics.csv
        return loss.item()


def bootstrapped_returns(steps: Batch, next_value: np.ndarray, gamma: float) -> np.ndarray:
    """Over [time, envs]. A time limit or the rollout's end takes the next value; termination takes none."""
    returns, later = np.zeros_like(next_value), next_value[-1]
    for t in reversed(range(len(returns))):
        later = np.where(steps["truncated"][t], next_value[t], later) * ~steps["terminated"][t]
        returns[t] = later = steps["reward"][t] + gamma * later
    return returns


class A2C:
    """What --algo names: the settings, how to build the agent, and the loop."""

    Config = Config

    @staticmethod
    def build_agent(config: Config, encoder: Encoder, model: Any = None) -> Agent:
        encoder.require_discrete("A2C")
        sizes = encoder.model_shape[0], encoder.act_dim
        net = model(*sizes) if model else Model(*sizes, config.hidden)
        return Agent(ActorCritic(masked(net, encoder, probabilities=True), config), config.seed)

    @staticmethod
    def train(config: Config, run: Run) -> None:
        agent = run.build_agent(Encoder.for_task(run.task, images=False))
        actor = run.build_actor()
        while run.keep_going():
            steps = actor.collect(config.rollout_steps)  # arrays of [time, environments, ...]
            obs, next_obs = (np.concatenate(steps[name]) for name in ("obs", "next_obs"))
            next_value = agent.value(next_obs).reshape(-1, actor.num_envs)
            returns = bootstrapped_returns(steps, next_value, config.gamma)
            run.report(agent.learn(obs, steps["action"].ravel(), returns.ravel()))
