"""Stable-Baselines3's side of launch.py and throughput.py. It runs in the peer's own environment."""

import json
import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

RENAMED = {
    "rollout_steps": "n_steps", "epochs": "n_epochs", "n_step": "n_steps", "train_every": "train_freq",
    "sync_every": "target_update_interval", "final_epsilon": "exploration_final_eps",
    "buffer_size": "buffer_size", "learning_starts": "learning_starts", "gradient_steps": "gradient_steps",
}  # fmt: skip


class StopWhenSolved(BaseCallback):
    """Plays 100 greedy episodes as often as our PPO does, on the same fast vector environment."""

    def _on_step(self) -> bool:
        if self.num_timesteps % 2560:
            return True
        envs = gym.make_vec("CartPole-v1", 100)
        obs, _ = envs.reset(seed=self.num_timesteps)
        live, returns = np.ones(100, bool), np.zeros(100)
        while live.any():
            obs, reward, terminated, truncated, _ = envs.step(self.model.predict(obs, deterministic=True)[0])
            returns += reward * live
            live &= ~(terminated | truncated)
        self.solved = bool(returns.mean() >= 475)
        return not self.solved


def solve(seed: int) -> dict[str, Any]:
    """PPO with the RL Baselines3 Zoo's settings for CartPole-v1."""
    stop = StopWhenSolved()
    settings = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gae_lambda": 0.8, "gamma": 0.98}
    schedules = {"learning_rate": lambda left: left * 1e-3, "clip_range": lambda left: left * 0.2}
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 8, seed), seed=seed, **settings, **schedules)
    began = time.perf_counter()
    model.learn(100_000, stop).save("policy")
    return {"solved": stop.solved, "steps": model.num_timesteps, "seconds": time.perf_counter() - began}


def run(algo: str, env: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Train with settings given under our names."""
    common = {"learning_rate": settings["lr"], "batch_size": settings["batch_size"], "seed": 0}
    common |= {"gamma": settings["gamma"], "policy_kwargs": {"net_arch": settings["hidden"]}}
    policy, lanes = "MlpPolicy", settings["num_envs"]
    if "atari" in settings.get("wrap", []):
        policy, common["policy_kwargs"] = "CnnPolicy", {}
        envs = VecFrameStack(make_atari_env(f"ale_py:{env}", lanes), 4)
    else:
        envs = make_vec_env(env, lanes)
    common |= {theirs: settings[ours] for ours, theirs in RENAMED.items() if ours in settings}
    if algo == "dqn":
        common["exploration_fraction"] = settings["exploration_steps"] / settings["steps"]
    model = {"ppo": PPO, "dqn": DQN, "sac": SAC}[algo](policy, envs, **common)
    began = time.perf_counter()
    model.learn(settings["steps"])
    return {"steps": model.num_timesteps, "seconds": time.perf_counter() - began}


if __name__ == "__main__":
    print(json.dumps({"solve": solve, "run": run}[sys.argv[1]](*json.loads(sys.argv[2]))))
