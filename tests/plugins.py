"""Code as users write it, to plug in."""

import random
from collections import defaultdict, deque
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import paddle

from parl_agents.algorithms.policy_gradient.agent import PolicyAgent
from parl_agents.algorithms.policy_gradient.model import PolicyModel
from parl_agents.compat import parl
from parl_agents.config import OnlineConfig
from parl_agents.envs.encoder import Encoder


class Relu(parl.Model):
    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.fc1, self.fc2 = paddle.nn.Linear(obs_dim, 8), paddle.nn.Linear(8, act_dim)

    def forward(self, obs):
        return paddle.nn.functional.softmax(self.fc2(paddle.nn.functional.relu(self.fc1(obs))))


class Contrary(parl.Model):
    """For toys.Match. It begins with the wrong answers, so its first evaluation is its worst."""

    def __init__(self, obs_dim, act_dim):
        super().__init__()
        self.fc = paddle.nn.Linear(obs_dim, act_dim)
        self.fc.weight.set_value(-0.5 * np.eye(2, dtype="float32"))

    def forward(self, obs):
        return paddle.nn.functional.softmax(self.fc(obs))


class Bonus(gym.RewardWrapper):
    def __init__(self, env, amount=1):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class Pay(gym.Wrapper):
    """Reports its `amount` in `info`, where a score can show it."""

    def __init__(self, env, amount=1):
        super().__init__(env)
        self.amount = amount

    def step(self, action):
        *outcome, info = super().step(action)
        return *outcome, info | {"pay": self.amount}


class Drift:
    """An ordinary object with no state_dict."""

    def __init__(self):
        self.level, self.rng = np.zeros(2), np.random.default_rng(5)

    def __call__(self):
        self.level += self.rng.normal(size=2)
        return float(self.level.sum())


class Hoarder(parl.Algorithm):
    """Holds every kind of state, and its loss depends on each."""

    def __init__(self, model, lr):
        super().__init__(model)
        self.critics = [PolicyModel(4, 2, [3]), PolicyModel(4, 2, [3])]
        self.log_alpha = paddle.to_tensor(0.0, stop_gradient=False)
        self.by_name = {"bias": paddle.create_parameter([1], "float32")}
        hidden = paddle.create_parameter([1], "float32")
        self.schedule = paddle.optimizer.lr.CosineAnnealingWarmRestarts(lr, T_0=3, T_mult=2)
        self.optimizer = paddle.optimizer.Adam(self.schedule, parameters=model.parameters())
        groups = [{"params": critic.parameters()} for critic in self.critics]
        warm_up = paddle.optimizer.lr.LinearWarmup(paddle.optimizer.lr.StepDecay(lr, 2), 2, 0.0, lr)
        self.more = (
            paddle.optimizer.AdamW(warm_up, parameters=groups),
            paddle.optimizer.RMSProp(lr, parameters=[self.log_alpha, self.by_name["bias"], hidden]),
        )
        self.late = lambda: (hidden, warm_up)
        model.fc1.weight.stop_gradient = True
        model.passes, model.mean = 0, paddle.zeros([1])
        self.updates, self.recent, self.visits = 0, deque(maxlen=3), defaultdict(int)
        self.drift, self.coin, self.dice = Drift(), random.Random(1), np.random.RandomState(2)

    def predict(self, obs):
        return self.model(obs)

    def learn(self, obs, action, reward):
        (hidden, warm_up), model = self.late(), self.model
        self.updates, model.passes, model.mean = self.updates + 1, model.passes + 1, model.mean + obs.mean()
        self.visits[self.updates % 2, "parity"] += 1
        self.recent.append(self.drift() + self.coin.random() + self.dice.rand())
        if self.updates == 2:
            model.fc1.weight.stop_gradient, model.fc2.bias.stop_gradient = False, True
        self.previous = getattr(self, "previous", np.float32(1)) * np.float32(0.9)
        scale = sum(self.recent) + self.visits[0, "parity"] + model.passes + float(self.previous)
        first = [network(obs)[:, 0] for network in [model, *self.critics]]
        loss = (first[0] * first[1] * first[2] * self.log_alpha.exp() + self.by_name["bias"] * hidden).mean()
        loss = (loss * scale * (1 + model.mean)).sum()
        loss.backward()
        for optimizer in (self.optimizer, *self.more):
            optimizer.step()
            optimizer.clear_grad()
        self.schedule.step(), warm_up.step(), self.more[1].set_lr(self.more[1].get_lr() * 0.9)
        return loss


class Hoarding:
    @dataclass
    class Config(OnlineConfig):
        steps: int | None = 200
        momentum: str = "high"  # a float in policy gradient
        epochs: bool = False  # a count in PPO

    @staticmethod
    def build_agent(config, encoder, model=None):
        return PolicyAgent(Hoarder(PolicyModel(4, 2, [3]), config.lr), config.seed)

    @staticmethod
    def train(config, run):
        agent, actor = run.build_agent(Encoder.for_task(run.task, images=False)), run.build_actor()
        while run.keep_going():
            steps = {name: np.concatenate(values) for name, values in actor.collect(10).items()}
            run.report(agent.learn(steps["obs"], steps["action"], steps["reward"]))


class CountingAgent(PolicyAgent):
    def __init__(self):
        super().__init__(parl.algorithms.PolicyGradient(PolicyModel(1, 2), lr=0.1))
        self.calls, self.rounds, self.own = 0, 0, np.random.default_rng(0)

    def sample(self, obs):
        self.calls += 1
        self.record(seen_rounds=self.rounds)
        obs[:] = self.own.random()  # so that the learner sees what was drawn
        return np.zeros(len(obs))


class Counting:
    Config = OnlineConfig

    @staticmethod
    def build_agent(config, encoder, model=None):
        return CountingAgent()

    @staticmethod
    def train(config, run):
        agent, actor = run.build_agent(Encoder.for_task(run.task, images=False)), run.build_actor()
        while run.keep_going():
            drawn = actor.collect(3)["obs"].ravel()
            agent.rounds += 1
            agent.record(distinct=len(set(drawn)), first=drawn[0])
            run.report(None)
