"""Train one learner on one task, and print its score and CPU time. The peer runs in its own environment.

python one_run.py LEARNER TASK SEED [NAME=VALUE ...]
"""

import ast
import json
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from tasks import MOST_STEPS, TASKS, make

EPISODES = 50
FIRST_SEED = 10_000  # of the fresh episodes; neither side trains on these

Trained = tuple[gym.Env, Callable[[Any], Any]]  # an environment, and a policy for it


def ours(algo: str, name: str, seed: int, steps: int, **settings: Any) -> Trained:
    from parl_agents import load_agent, train

    options = {"preset": "none", "early_stop": False, "quiet": True}
    result = train(algo, partial(make, name), steps=steps, seed=seed, **options | settings)
    return make(name), load_agent(result.output).predict


def peer(name: str, seed: int, steps: int) -> Trained:
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    def prepared() -> gym.Env:
        env = gym.wrappers.FlattenObservation(make(name))
        env = gym.wrappers.DtypeObservation(env, np.float32)
        return gym.wrappers.RescaleAction(env, -1, 1) if isinstance(env.action_space, gym.spaces.Box) else env

    torch.set_num_threads(1)  # a second one costs CPU time, and saves none with networks this small
    envs = VecNormalize(make_vec_env(prepared, seed=seed))
    model = PPO("MlpPolicy", envs, seed=seed, device="cpu").learn(steps)
    return prepared(), lambda obs: model.predict(envs.normalize_obs(obs), deterministic=True)[0][()]


def at_random(name: str, seed: int) -> Trained:
    env = make(name)
    env.action_space.seed(seed)
    return env, lambda obs: env.action_space.sample()


def mean_return(env: gym.Env, policy: Callable[[Any], Any]) -> float:
    total = 0.0
    for episode in range(EPISODES):
        obs, _ = env.reset(seed=FIRST_SEED + episode)
        for _ in range(MOST_STEPS):
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            total += float(reward)
            if terminated or truncated:
                break
    return total / EPISODES


def main(learner: str, name: str, seed: str, *words: str) -> None:
    settings = {"steps": TASKS[name].steps}
    settings |= {key: ast.literal_eval(value) for key, value in (word.split("=") for word in words)}
    if learner == "random":
        trained = at_random(name, int(seed))
    elif learner == "sb3":
        trained = peer(name, int(seed), settings["steps"])
    else:
        trained = ours(learner, name, int(seed), **settings)
    seconds = time.process_time()
    print(json.dumps({"score": mean_return(*trained), "cpu_seconds": seconds}))


if __name__ == "__main__":
    main(*sys.argv[1:])
