"""d3rlpy's side of offline.py. It runs in an environment of its own."""

import json
import sys
import time

import d3rlpy
import gymnasium
import numpy as np
import torch

path, name, seed, updates = sys.argv[1:]
torch.set_num_threads(1)
d3rlpy.seed(int(seed))
env, log = gymnasium.make(name), np.load(path)
dataset = d3rlpy.dataset.MDPDataset(
    *(log[key] for key in ("observations", "actions", "rewards", "terminals", "timeouts"))
)
scalers = {"observation_scaler": d3rlpy.preprocessing.StandardObservationScaler()}
if isinstance(env.action_space, gymnasium.spaces.Discrete):
    config = d3rlpy.algos.DiscreteCQLConfig(batch_size=256, **scalers)
else:  # its policy gives -1 to 1
    config = d3rlpy.algos.IQLConfig(action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(), **scalers)
learner = config.create()
learner.fit(
    dataset,
    int(updates),
    int(updates),
    logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
    show_progress=False,
)
trained_at, returns = time.time(), []
for episode in range(100):
    (obs, _), done = env.reset(seed=episode), False
    returns.append(0.0)
    while not done:
        obs, reward, terminated, truncated, _ = env.step(learner.predict(obs[None])[0])
        returns[-1], done = returns[-1] + float(reward), terminated or truncated
print(json.dumps({"score": np.mean(returns), "trained_at": trained_at}))
