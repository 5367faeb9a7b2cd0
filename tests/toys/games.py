"""Small PettingZoo environments whose best play is known."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from parl_agents import train

pettingzoo = pytest.importorskip("pettingzoo")
SMALL = {"num_envs": 2, "hidden": 8, "rollout_steps": 15, "batch_size": 30, "epochs": 2, "eval_every": 60}
LEARNER = {"num_envs": 8, "rollout_steps": 16, "batch_size": 128, "epochs": 4, "eval_every": 10**6}


def small_run(output, env, **settings):
    settings = SMALL | {"steps": 60, "eval_episodes": 2} | settings
    return train("ppo", env, output=output, quiet=True, device="cpu", **settings)


def learn(env, steps, **settings):
    return train("ppo", env, steps=steps, output="run", quiet=True, device="cpu", **LEARNER | settings)


class Together(pettingzoo.ParallelEnv):
    """Each step, each agent earns 1 for naming the coin that it sees."""

    length = 4
    names = "left", "right"

    def __init__(self):
        self.metadata, self.possible_agents = {}, list(self.names)
        self.spaces = {agent: self.spaces_of(agent) for agent in self.names}

    def spaces_of(self, agent):
        return Discrete(2), Discrete(2)

    def observation_space(self, agent):
        return self.spaces[agent][0]

    def action_space(self, agent):
        return self.spaces[agent][1]

    def reset(self, seed=None, options=None):
        self.rng, self.time = np.random.default_rng(seed), 0
        self.agents = self.present()
        self.toss()
        return {a: self.see(a) for a in self.agents}, {a: self.info(a) for a in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        rewards = {agent: self.reward(agent, actions) for agent in actions}
        self.time += 1
        is_late = self.time == self.length
        self.agents = [] if is_late else self.present()
        self.toss()
        everyone = [agent for agent in self.names if agent in actions or agent in self.agents]
        return (
            {agent: self.see(agent) for agent in everyone},
            {agent: rewards.get(agent, 0) for agent in everyone},
            {agent: agent not in self.agents and not is_late for agent in everyone},
            dict.fromkeys(everyone, is_late),
            {agent: self.info(agent) for agent in everyone},
        )

    def toss(self):
        self.coins = {agent: int(self.rng.integers(2)) for agent in self.names}

    def present(self):
        return list(self.names)

    def see(self, agent):
        return self.coins[agent]

    def info(self, agent):
        return {}

    def reward(self, agent, actions):
        return float(actions[agent] == self.coins[agent])


class Contrary(Together):
    """The second must name the other side, so a shared policy has to know which agent it is."""

    def reward(self, agent, actions):
        return float((actions[agent] == self.coins[agent]) == (agent == "left"))


class Shifts(Together):
    """One leaves after two steps, and the other joins after one. The pay is the time, from 1."""

    def present(self):
        return ["left"] * (self.time < 2) + ["right"] * (self.time > 0)

    def reward(self, agent, actions):
        return self.time + 1.0


class Pennies(Together):
    def reward(self, agent, actions):
        return 1.0 if (actions["left"] == actions["right"]) == (agent == "left") else -1.0


class Plant(Together):
    """Unlike spaces in real units: a valve, and a pump with a mode as well. The best return is 0."""

    names = "valve", "pump 1/2"

    def spaces_of(self, agent):
        flow = Box(1000, 3000, (1,))
        return Box(-np.inf, np.inf, (1,)), flow if agent == "valve" else Dict(mode=Discrete(2), flow=flow)

    def see(self, agent):
        return np.float32([101_000 + 500 * self.coins[agent]])

    def reward(self, agent, actions):
        action, coin = actions[agent], self.coins[agent]
        flow, is_wrong = (action, False) if agent == "valve" else (action["flow"], action["mode"] != coin)
        return -abs(float(flow[0]) - 1500 - 1000 * coin) - 1000.0 * is_wrong


class Doors(Together):
    """The higher of the open doors pays more. The mask is in the info, and a shut door is an error."""

    def spaces_of(self, agent):
        return Discrete(2), Discrete(3)

    def info(self, agent):
        return {"action_mask": np.int8([1, 1, self.coins[agent]])}

    def reward(self, agent, actions):
        assert self.info(agent)["action_mask"][actions[agent]]
        return float(actions[agent])


class Recall(Together):
    """Only the first step shows the coin, and only the last pays."""

    length = 3

    def spaces_of(self, agent):
        return Discrete(3), Discrete(2)

    def toss(self):
        if self.time == 0:
            super().toss()

    def see(self, agent):
        return 2 if self.time else self.coins[agent]

    def reward(self, agent, actions):
        return super().reward(agent, actions) * (self.time == self.length - 1)


class Cameras(Together):
    def spaces_of(self, agent):
        return Box(0, 255, (36, 36, 3), np.uint8), Discrete(2)

    def see(self, agent):
        return np.full((36, 36, 3), 255 * self.coins[agent], np.uint8)


class WithState(Together):
    def state(self):
        return {"coins": list(self.coins.values()), "time": self.time}


class Turns(pettingzoo.AECEnv):
    """The movers come in the given `order`. Each move pays the mover 1, and the other 10."""

    order = "a", "a", "b", "a", "b"

    def __init__(self):
        self.metadata, self.possible_agents = {}, ["a", "b"]
        self.seen = Dict(observation=Discrete(6), action_mask=MultiBinary(3))
        self.moves = Discrete(3)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.agents, self.time, self.agent_selection = ["a", "b"], 0, self.order[0]
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = {"a": False, "b": False}, {"a": False, "b": False}
        self.infos = {"a": {}, "b": {}}

    def observe(self, agent):
        is_moving = agent == self.agent_selection
        return {"observation": np.int64(self.time), "action_mask": np.int8([1, 1, 0]) * is_moving}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        assert action in (0, 1)
        self._cumulative_rewards[mover] = 0
        self.rewards = self.pay(mover, action)
        self._accumulate_rewards()
        self.time += 1
        self.terminations = dict.fromkeys(self.agents, self.time == len(self.order))
        self.agent_selection = self.order[self.time % len(self.order)]

    def pay(self, mover, action):
        return {agent: 1 if agent == mover else 10 for agent in self.agents}


class Bids(Turns):
    """Action 1 takes a point from the other. With equal play a, who moves more often, wins by 1."""

    def pay(self, mover, action):
        return {agent: action if agent == mover else -action for agent in self.agents}


class Relay(Turns):
    """A team that takes turns."""

    def pay(self, mover, action):
        return dict.fromkeys(self.agents, action)
