"""The PettingZoo environments of the stored runs. Changing one would change what those runs mean."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

pettingzoo = pytest.importorskip("pettingzoo")


class Pair(pettingzoo.ParallelEnv):
    """Six steps of random observations, with one reward for both agents."""

    seen, chosen = Box(0, 9, (3,)), Discrete(3)
    second_share = 1

    def __init__(self):
        self.metadata, self.possible_agents = {}, ["first", "second"]

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.chosen

    def observe(self):
        return {agent: self.rng.uniform(0, 9, 3).astype(np.float32) for agent in self.possible_agents}

    def reset(self, seed=None, options=None):
        self.rng, self.steps, self.agents = np.random.default_rng(seed), 0, list(self.possible_agents)
        return self.observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.steps += 1
        reward = float(np.sin(actions["first"] - actions["second"] + self.steps))
        rewards = {"first": reward, "second": self.second_share * reward}
        ended = dict.fromkeys(rewards, self.steps == 6)
        self.agents = [agent for agent in rewards if not ended[agent]]
        return self.observe(), rewards, ended, dict.fromkeys(rewards, False), {agent: {} for agent in rewards}


class Duel(Pair):
    second_share = -1
