"""How fast Ray workers collect PPO rollouts, and what each round costs the learner."""

import pickle
import time
from functools import partial
from statistics import median
from typing import Any

import gymnasium as gym
from common import print_table

from parl_agents.compat import parl  # noqa: F401  # isort: skip  (first, as it quiets Paddle's import)
from parl_agents.algorithms.ppo.config import Config
from parl_agents.algorithms.ppo.train import build_agent, minibatches, with_advantages
from parl_agents.envs.encoder import Encoder
from parl_agents.envs.factory import EnvFactory
from parl_agents.envs.probe import probe
from parl_agents.runtime import Actor, Learner
from parl_agents.runtime.remote import RemoteActors

CONFIG = Config(num_envs=8, rollout_steps=256, batch_size=64, epochs=10)


class Delayed(gym.Wrapper):
    def __init__(self, wait: float = 0, compute: float = 0) -> None:
        super().__init__(gym.make("CartPole-v1"))
        self.wait, self.compute = wait, compute

    def step(self, action: Any) -> Any:
        time.sleep(self.wait)
        until = time.thread_time() + self.compute
        while time.thread_time() < until:
            pass
        return self.env.step(action)


CASES = {  # the environment, and the steps of each of its 8 copies in one round
    "waits 10 ms a step": (partial(Delayed, wait=0.01), 32),
    "computes 2 ms a step": (partial(Delayed, compute=0.002), 64),
    "CartPole, rounds of 256 steps": ("CartPole-v1", 32),
    "CartPole, rounds of 8 steps": ("CartPole-v1", 1),
}


def seconds(work: Any, rounds: int = 3) -> float:
    times = []
    for _ in range(rounds + 1):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return median(times[1:])


def rate(source: Any, steps: int, actors: int) -> float:
    probe(task := EnvFactory(source))
    encoder = Encoder.for_task(task, images=True)
    build = partial(build_agent, CONFIG, encoder)
    actor: Any = Actor(task, build().sample, CONFIG.num_envs)
    try:
        if actors:
            actor = RemoteActors(task, build(), build, CONFIG.num_envs, encoder=encoder, seed=0)
            actor.start(actors, None)
        return steps * CONFIG.num_envs / seconds(lambda: actor.collect(steps), 3 if callable(source) else 200)
    finally:
        actor.close()


def learner_cost() -> None:
    actor = Actor("CartPole-v1", lambda obs: agent.sample(obs), CONFIG.num_envs, with_valid=True)
    agent = build_agent(CONFIG, actor.encoder)
    rollout, count = actor.collect(CONFIG.rollout_steps), CONFIG.rollout_steps * CONFIG.num_envs

    def learn() -> None:
        batches = minibatches(with_advantages(rollout, agent, CONFIG), CONFIG.batch_size, agent.rng)
        Learner(agent.learn, batches).run(CONFIG.epochs * count // CONFIG.batch_size)

    print(
        f"\nWeights: {len(pickle.dumps(dict(agent.get_weights()))):,} bytes per actor and round. "
        f"Batches: {len(pickle.dumps(rollout)) / count:.0f} bytes per step. "
        f"Learning: {seconds(learn) / count * 1e6:.0f} microseconds per step."
    )


if __name__ == "__main__":
    table = []
    for name, (source, steps) in CASES.items():
        local, one, four = (rate(source, steps, actors) for actors in (0, 1, 4))
        table.append([name, f"{local:,.0f}", f"{one:,.0f}", f"{four:,.0f}", f"{four / one:.2f}"])
    print_table(["Steps collected per second", "No Ray", "1 actor", "4 actors", "4 over 1"], table)
    learner_cost()
