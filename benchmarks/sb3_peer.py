"""The side of Stable-Baselines3 and SBX in the comparisons. It runs in the peers' own environment."""

import importlib
import json
import sys
import time
from typing import Any

import gymnasium as gym
import numpy as np
import workloads
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecMonitor, VecNormalize
from torch import nn

# The RL Baselines3 Zoo's tuned settings. "n_envs", "normalize" and "budget" are no arguments of the model.
ZOO: dict[str, dict[str, Any]] = {
    "ppo CartPole-v1": {
        "n_envs": 8, "budget": 100_000, "n_steps": 32, "batch_size": 256, "n_epochs": 20, "gae_lambda": 0.8,
        "gamma": 0.98, "learning_rate": lambda left: left * 1e-3, "clip_range": lambda left: left * 0.2,
    },
    "dqn CartPole-v1": {
        "budget": 50_000, "learning_rate": 2.3e-3, "batch_size": 64, "buffer_size": 100_000,
        "learning_starts": 1000, "target_update_interval": 10, "train_freq": 256, "gradient_steps": 128,
        "exploration_fraction": 0.16, "exploration_final_eps": 0.04,
        "policy_kwargs": {"net_arch": [256, 256]},
    },
    "ppo Acrobot-v1": {"n_envs": 16, "normalize": True, "n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4},
    "ppo LunarLander-v3": {
        "n_envs": 16, "n_steps": 1024, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01,
    },
    "sac Pendulum-v1": {"budget": 20_000, "learning_rate": 1e-3},
}  # fmt: skip
RENAMED = {
    "rollout_steps": "n_steps", "epochs": "n_epochs", "n_step": "n_steps", "train_every": "train_freq",
    "sync_every": "target_update_interval", "final_epsilon": "exploration_final_eps",
    "buffer_size": "buffer_size", "learning_starts": "learning_starts", "gradient_steps": "gradient_steps",
}  # fmt: skip


class StopWhenSolved(BaseCallback):
    """Plays 10 greedy episodes at a gap that grows like ours, and 100 while their mean holds. No margin."""

    def __init__(self, env: str, target: float) -> None:
        super().__init__()
        self.envs, self.target, self.solved = gym.make_vec(env, 10), target, False
        self.before = 0

    def _on_step(self) -> bool:
        return not self.solved

    def _on_rollout_start(self) -> None:
        before, self.before = self.before, self.num_timesteps
        gap = min(max(1 << (before // 6).bit_length(), 1024), 65536)
        if self.num_timesteps // gap > before // gap:
            returns = self._play(0)
            while len(returns) < 100 and np.mean(returns) >= self.target:
                returns += self._play(len(returns))
            self.solved = bool(np.mean(returns) >= self.target)

    def _play(self, played: int) -> list[float]:
        obs, _ = self.envs.reset(seed=100 * self.num_timesteps + played)
        live, returns, normalizer = np.ones(10, bool), np.zeros(10), self.model.get_vec_normalize_env()
        while live.any():
            seen = normalizer.normalize_obs(obs) if normalizer else obs
            obs, reward, terminated, truncated, _ = self.envs.step(
                self.model.predict(seen, deterministic=True)[0]
            )
            returns += reward * live
            live &= ~(terminated | truncated)
        return returns.tolist()


class Batched(VecEnv):
    """A Gymnasium vector environment, with the least that SB3 needs. Its reset steps count as experience."""

    def __init__(self, envs: gym.vector.VectorEnv) -> None:
        self.envs = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> np.ndarray:
        return self.envs.reset(seed=0)[0]

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> tuple[Any, ...]:
        obs, reward, terminated, truncated, _ = self.envs.step(self.actions)
        return obs, reward, terminated | truncated, [{} for _ in range(self.num_envs)]

    def get_attr(self, *arguments: Any) -> list[Any]:
        return [None] * self.num_envs

    def env_is_wrapped(self, *arguments: Any) -> list[bool]:
        return [False] * self.num_envs

    close = set_attr = env_method = get_attr


class GridLayers(BaseFeaturesExtractor):
    """Those that parl-agents gives a 10x10 grid."""

    def __init__(self, space: gym.spaces.Box, features: int) -> None:
        super().__init__(space, features)
        self.layers = nn.Sequential(
            nn.ReplicationPad2d((0, 1, 0, 1)),
            *(nn.Conv2d(space.shape[0], 16, 3, 2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(32 * 3 * 3, features), nn.ReLU()),
        )

    def forward(self, grids: Any) -> Any:
        return self.layers(grids)


def solve(library: str, algo: str, env: str, target: float, seed: int) -> dict[str, Any]:
    settings = dict(ZOO[f"{algo} {env}"])
    envs, budget = make_vec_env(env, settings.pop("n_envs", 1), seed), settings.pop("budget", 1_000_000)
    envs = VecNormalize(envs) if settings.pop("normalize", False) else envs
    model = getattr(importlib.import_module(library), algo.upper())("MlpPolicy", envs, seed=seed, **settings)
    model.learn(budget, stop := StopWhenSolved(env, target)).save("policy")
    return {"solved": stop.solved, "steps": model.num_timesteps}


def run(algo: str, env: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Train with settings given under our names. The first half of the steps is not timed."""
    common = {"learning_rate": settings["lr"], "batch_size": settings["batch_size"], "seed": 0}
    common |= {"gamma": settings["gamma"], "policy_kwargs": {"net_arch": settings["hidden"]}}
    policy, num_envs = "MlpPolicy", settings["num_envs"]
    if "atari" in settings.get("wrap", []):
        policy, common["policy_kwargs"] = "CnnPolicy", {}
        envs = VecFrameStack(make_atari_env(f"ale_py:{env}", num_envs), 4)
    elif env == "workloads:cartpoles":
        envs = VecMonitor(Batched(workloads.cartpoles(num_envs)))
    elif env.startswith("workloads:"):
        envs = make_vec_env(getattr(workloads, env.partition(":")[2]), num_envs)
        common["policy_kwargs"] = {
            "net_arch": [],
            "features_extractor_class": GridLayers,
            "features_extractor_kwargs": {"features": settings["hidden"][0]},
        }
    else:
        envs = make_vec_env(env, num_envs)
    common |= {theirs: settings[ours] for ours, theirs in RENAMED.items() if ours in settings}
    half = settings["steps"] // 2
    if algo == "dqn":
        common["exploration_fraction"] = settings["exploration_steps"] / settings["steps"]
    model = getattr(importlib.import_module("stable_baselines3"), algo.upper())(policy, envs, **common)
    model.learn(half)
    began, before = time.perf_counter(), model.num_timesteps
    model.learn(half, reset_num_timesteps=False)
    return {"steps": model.num_timesteps - before, "seconds": time.perf_counter() - began}


if __name__ == "__main__":
    print(json.dumps({"solve": solve, "run": run}[sys.argv[1]](*json.loads(sys.argv[2]))))
