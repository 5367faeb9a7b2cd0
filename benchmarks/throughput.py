"""Steps per second of PPO, DQN and SAC, learning included, beside Stable-Baselines3 set alike.

python benchmarks/throughput.py [WORDS IN THE NAME OF A ROW]
"""

import json
import sys
from statistics import median

from common import ROOT, measure, print_table, sb3_python

ROUNDS = 3
PPO = {"lr": 3e-4, "gamma": 0.99, "hidden": [64, 64], "num_envs": 8, "steps": 8192}
PPO_ROLLOUT = {"rollout_steps": 256, "batch_size": 64, "epochs": 10}
DQN = {"lr": 1e-3, "gamma": 0.99, "num_envs": 1, "buffer_size": 100_000, "learning_starts": 1000, "n_step": 1}
DQN |= {"batch_size": 64, "sync_every": 256, "exploration_steps": 2000, "final_epsilon": 0.04}
SAC = {"lr": 1e-3, "gamma": 0.99, "num_envs": 1, "hidden": [64, 64], "batch_size": 128, "steps": 1600}
SAC |= {"buffer_size": 100_000, "learning_starts": 200, "n_step": 1, "train_every": 16, "gradient_steps": 8}
PONG = {"wrap": ["atari"], "hidden": [512], "rollout_steps": 128, "batch_size": 256, "epochs": 4}
PONG |= {"steps": 4096}
VECTOR = {"num_envs": 1024, "rollout_steps": 16, "batch_size": 2048, "epochs": 4, "steps": 40 * 16384}
GRID_PPO = PPO | {"hidden": [128], "rollout_steps": 128, "batch_size": 256, "epochs": 4, "steps": 32768}
GRID_DQN = DQN | {"hidden": [128], "train_every": 4, "gradient_steps": 1, "steps": 6000}
CASES = {
    "PPO, CartPole, Zoo's sizes": (
        "ppo",
        "CartPole-v1",
        PPO | {"rollout_steps": 32, "batch_size": 256, "epochs": 20},
    ),
    "PPO, Pendulum, SB3's default sizes": ("ppo", "Pendulum-v1", PPO | PPO_ROLLOUT),
    "DQN, CartPole, Zoo's sizes": (
        "dqn",
        "CartPole-v1",
        DQN | {"hidden": [256, 256], "train_every": 256, "gradient_steps": 128, "steps": 4096},
    ),
    "DQN, CartPole, 64x64, an update every 4 steps": (
        "dqn",
        "CartPole-v1",
        DQN | {"hidden": [64, 64], "train_every": 4, "gradient_steps": 1, "steps": 6000},
    ),
    "SAC, Pendulum, 64x64, an update every 2 steps": ("sac", "Pendulum-v1", SAC),
    "PPO, Pong, the Nature CNN": ("ppo", "PongNoFrameskip-v4", PPO | PONG),
    "PPO, a vector environment of 1,024 copies": ("ppo", "workloads:cartpoles", PPO | VECTOR),
    "PPO, a 10x10 grid of 4 channels": ("ppo", "workloads:catch_4", GRID_PPO),
    "PPO, a 10x10 grid of 10 channels": ("ppo", "workloads:catch_10", GRID_PPO),
    "DQN, a 10x10 grid of 4 channels": ("dqn", "workloads:catch_4", GRID_DQN),
    "DQN, a 10x10 grid of 10 channels": ("dqn", "workloads:catch_10", GRID_DQN),
}
# As on the peer's side, the second half of the steps is timed.
OURS = """
import json, sys, time, parl_agents
sys.path.append(sys.argv.pop(1))
algo, env, settings = json.loads(sys.argv[1])
steps, marks = settings.pop("steps"), []
def mark(row, agent):
    marks.append((row["steps"], time.perf_counter()))
    return row["steps"] >= steps
plain = {"preset": "none", "early_stop": False, "eval_every": 10**9, "eval_episodes": 1, "steps": 10**9}
parl_agents.train(algo, env, **plain, **settings, log_every=steps // 2, callbacks=mark)
print(json.dumps({"steps": marks[1][0] - marks[0][0], "seconds": marks[1][1] - marks[0][1]}))
"""


def main(words: str = "") -> None:
    folder = ROOT / "benchmarks"
    sides = [[sys.executable, "-c", OURS, folder], [sb3_python(), folder / "sb3_peer.py", "run"]]
    rows = []
    for name, case in CASES.items():
        if words not in name:
            continue
        rounds = [[measure(*side, json.dumps(case)).printed for side in sides] for _ in range(ROUNDS)]
        ours, theirs = (
            median(run["steps"] / run["seconds"] for run in runs) for runs in zip(*rounds, strict=True)
        )
        rows.append([name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}"])
    print_table(["Steps per second", "Ours", "SB3", "Ratio"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
