"""Each of PARL's stock Paddle algorithms takes a learning step under parl_agents.compat."""

import re

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from parl_agents.compat import parl
from tests.porting.support import section

# isort: split
import paddle
from paddle import nn

N, OBS, ACT = 8, 4, 2
stock = parl.algorithms
RATES = {"gamma": 0.99, "tau": 0.01, "actor_lr": 1e-3, "critic_lr": 1e-3}


class Plain(parl.Model):
    def __init__(self, *after):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(OBS, ACT), *after)

    def forward(self, obs):
        return self.net(obs)


class ActorCritic(parl.Model):
    """`spread` turns a second head into the std or log std that continuous algorithms ask for."""

    def __init__(self, spread=None, critics=1):
        super().__init__()
        self.spread = spread
        self.actor, self.critic = nn.Linear(OBS, 2 * ACT), nn.Linear(OBS + ACT, critics)

    def policy(self, obs):
        first, second = self.actor(obs).chunk(2, axis=-1)
        return (first, self.spread(second)) if self.spread else first

    def value(self, obs, action=None):
        if action is None:
            return self.critic(paddle.concat([obs, paddle.zeros([len(obs), ACT])], -1)).squeeze(-1)
        if isinstance(obs, list):
            return self.value(obs[0], action[0]).squeeze(-1)
        q = self.critic(paddle.concat([obs, action], -1))
        return q.chunk(2, axis=-1) if q.shape[-1] == 2 else q

    def policy_and_value(self, obs):
        return self.policy(obs), self.value(obs)

    def Q1(self, obs, action):
        return self.value(obs, action)[0]

    def get_actor_params(self):
        return self.actor.parameters()

    def get_critic_params(self):
        return self.critic.parameters()


class Recurrent(parl.Model):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(OBS, ACT)

    def init_hidden(self):
        return paddle.zeros([1, ACT])

    def forward(self, obs, hidden):
        return self.cell(obs, hidden.reshape([-1, ACT]))


class Mixer(parl.Model):
    n_agents = 3

    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(self.n_agents, 1)

    def forward(self, q, state):
        return self.mix(q)


def floats(*shape):
    return paddle.uniform([N, *shape], min=-0.9, max=0.9)


def choices(*shape):
    return paddle.randint(0, ACT, [N, *shape])


def transitions(action):
    return floats(OBS), action, floats(1), floats(OBS), paddle.zeros([N, 1])


def twin():
    return ActorCritic(paddle.tanh, critics=2)


def ppo_batch(action):
    return floats(OBS), action, floats() * 0, floats(), floats() - 1, floats()


def qmix_batch(steps=5):
    available, zeros = paddle.ones([N, steps, 3, ACT]), paddle.zeros([N, steps, 1])
    return (
        floats(steps, OBS),
        choices(steps, 3),
        floats(steps, 1),
        zeros,
        floats(steps, 3, OBS),
        available,
        zeros,
    )


def maddpg(model, space):
    return stock.MADDPG(model, 0, [space], **RATES), ([floats(OBS)], [floats(ACT)], floats())


# Each gives an algorithm and the arguments of its learn().
CASES = {
    "PolicyGradient": lambda: (
        stock.PolicyGradient(Plain(nn.Softmax()), lr=1e-3),
        (floats(OBS), choices(1), floats(1)),
    ),
    "DQN": lambda: (stock.DQN(Plain(), 0.99, 1e-3), transitions(choices(1))),
    "DDQN": lambda: (stock.DDQN(Plain(), 0.99, 1e-3), transitions(choices(1))),
    "A2C": lambda: (stock.A2C(ActorCritic(), 0.5), (floats(OBS), choices(), floats(), floats(), 1e-3, -0.01)),
    "PPO-discrete": lambda: (stock.PPO(ActorCritic()), ppo_batch(choices())),
    "PPO-continuous": lambda: (
        stock.PPO(ActorCritic(paddle.exp), continuous_action=True),
        ppo_batch(floats(ACT)),
    ),
    "IMPALA": lambda: (
        stock.IMPALA(ActorCritic(), 4, 0.99, 0.5, 1.0, 1.0),
        (floats(OBS), choices(), floats(ACT), floats(), floats() > 0.5, 1e-3, -0.01),
    ),
    "DDPG": lambda: (stock.DDPG(ActorCritic(), **RATES), transitions(floats(ACT))),
    "TD3": lambda: (stock.TD3(ActorCritic(critics=2), **RATES, policy_freq=1), transitions(floats(ACT))),
    "SAC": lambda: (stock.SAC(twin(), alpha=0.2, **RATES), transitions(floats(ACT))),
    "OAC": lambda: (stock.OAC(twin(), alpha=0.2, beta=4.0, delta=20.0, **RATES), transitions(floats(ACT))),
    "CQL": lambda: (stock.CQL(twin(), **RATES), transitions(floats(ACT))),
    "MADDPG-discrete": lambda: maddpg(ActorCritic(), Discrete(ACT)),
    "MADDPG-continuous": lambda: maddpg(ActorCritic(paddle.tanh), Box(-1, 1, (ACT,))),
    "QMIX": lambda: (stock.QMIX(Recurrent(), Mixer()), qmix_batch()),
}


@pytest.mark.filterwarnings("ignore:To copy construct")
@pytest.mark.parametrize("case", CASES)
def test_learning_moves_every_parameter_and_keeps_it_finite(case):
    paddle.seed(0)
    algorithm, batch = CASES[case]()
    parameters = algorithm.params if case == "QMIX" else algorithm.model.parameters()
    for _ in range(2):
        before = [parameter.numpy().copy() for parameter in parameters]
        algorithm.learn(*batch)
        for old, parameter in zip(before, parameters, strict=True):
            assert np.isfinite(parameter.numpy()).all() and (parameter.numpy() != old).any()


def test_these_cases_and_the_guide_name_every_stock_algorithm():
    shipped = {name for name, value in vars(stock).items() if isinstance(value, type)}
    assert {case.partition("-")[0] for case in CASES} == shipped
    assert shipped <= set(re.findall(r"\w+", section("PARL's stock algorithms")))
