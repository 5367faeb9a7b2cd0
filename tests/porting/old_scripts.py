"""Programs in the styles of PARL 2.x and of its courses."""

TRIAD = """
import numpy as np
import paddle
import paddle.nn.functional as F
import parl  # 飞桨的强化学习库


class Model(parl.Model):
    def __init__(self, obs_dim, act_dim):
        super(Model, self).__init__()
        assert isinstance(act_dim, int)
        self.fc1 = paddle.nn.Linear(obs_dim, 32)
        self.fc2 = paddle.nn.Linear(32, act_dim)

    def forward(self, obs):
        return F.softmax(self.fc2(paddle.tanh(self.fc1(obs))))


class Agent(parl.Agent):
    def sample(self, obs):
        prob = self.alg.predict(paddle.to_tensor(obs, dtype='float32')).numpy()
        return np.random.choice(len(prob), p=prob)

    def predict(self, obs):
        prob = self.alg.predict(paddle.to_tensor(obs, dtype='float32'))
        return prob.argmax().numpy()[0]

    def learn(self, obs, act, returns):
        returns = np.array(returns, dtype=np.float)
        returns = (returns - returns.mean()) / (returns.std() + 1e-8)
        columns = zip([obs, np.expand_dims(act, -1), returns[:, None]], ['float32', 'int32', 'float32'])
        loss = self.alg.learn(*[paddle.to_tensor(np.array(x), dtype=kind) for x, kind in columns])
        return loss.numpy()[0]
"""
TRAIN = """
import sys
import gym
import numpy as np
import paddle
from parl.utils import logger
from parl.env import CompatWrapper, is_gym_version_ge
from parl.algorithms import PolicyGradient
from triad import Agent, Model
assert paddle.__version__ == "2.2.0", "please install 2.2.0"


def play(env, choose):
    steps = []
    obs = env.reset()  # 重置
    while True:
        action = choose(obs)
        steps.append((obs, action))
        obs, reward, done, info = env.step(action)  # 走一步
        if done:
            return steps


np.random.seed(0)
paddle.seed(0)
env = gym.make('CartPole-v0')
env = CompatWrapper(env)
env.seed(0)
assert env._max_episode_steps == 200 and is_gym_version_ge('0.10.0')
agent = Agent(PolicyGradient(Model(4, env.action_space.n), lr=0.01))
for episode in range(int(sys.argv[1])):
    obs, act = zip(*play(env, agent.sample))
    logger.info(agent.learn(obs, act, [1 - 0.95 ** left for left in range(len(obs), 0, -1)]))
print(np.mean([len(play(env, agent.predict)) for _ in range(3)]))
"""
CORRIDOR = """
import gym
import numpy as np
from gym import spaces
from gym.utils import seeding


class Corridor(gym.Env):
    metadata = {'render.modes': ['human', 'rgb_array']}

    def __init__(self, length=5):
        self.length, self.viewer = length, None
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.Box(0, 100, (1,))
        self.seed()

    def seed(self, seed=None):
        self.np_random, seed = seeding.np_random(seed)
        return [seed]

    def reset(self):
        self.place, self.luck = 0, self.np_random.randint(10 ** 6)
        return np.array([0.0])

    def step(self, action):
        self.place += action
        return np.array([float(self.place)]), -1.0, self.place == self.length, {}

    def render(self, mode='human'):
        from gym.envs.classic_control import rendering
        if self.viewer is None:
            self.viewer, self.move = rendering.Viewer(60, 20), rendering.Transform()
            box = rendering.FilledPolygon([(0, 0), (0, 5), (9, 5), (9, 0)])
            box.set_color(1, 0, 0)
            box.add_attr(self.move)
            self.viewer.add_geom(box)
        self.move.set_translation(10 * self.place, 0)
        return self.viewer.render(return_rgb_array=mode == 'rgb_array')


gym.envs.registration.register(
    id='Corridor-v0', entry_point='corridor:Corridor', max_episode_steps=3, kwargs={'length': 2})
"""
