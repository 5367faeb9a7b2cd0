"""Four updates of Stable-Baselines3's SAC or TD3, on the arrays in a file. It runs apart."""

import sys

import gymnasium
import numpy as np
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples

algo, path = sys.argv[1:]
given = {name: torch.tensor(values) for name, values in np.load(path).items()}
env = gymnasium.Env()
env.observation_space, env.action_space = gymnasium.spaces.Box(-9, 9, (3,)), gymnasium.spaces.Box(-1, 1, (2,))
settings = {"learning_rate": 0.01, "tau": 0.1, "buffer_size": 8, "policy_kwargs": {"net_arch": [8]}}
if algo == "sac":
    model = sb3.SAC("MlpPolicy", env, ent_coef="auto_0.2", **settings)
    layers = {"actor.0": [model.actor.latent_pi[0]], "actor.2": [model.actor.mu, model.actor.log_std]}
else:
    model = sb3.TD3("MlpPolicy", env, **settings)
    layers = {f"actor.{n}": [model.actor.mu[n]] for n in (0, 2)}
layers |= {f"critic{k + 1}.{n}": [model.critic.q_networks[k][n]] for k in (0, 1) for n in (0, 2)}
for name, parts in layers.items():
    weights, biases = given[f"{name}.weight"].T.chunk(len(parts)), given[f"{name}.bias"].chunk(len(parts))
    for layer, weight, bias in zip(parts, weights, biases, strict=True):
        layer.load_state_dict({"weight": weight, "bias": bias})
model.critic_target.load_state_dict(model.critic.state_dict())
if algo == "td3":
    model.actor_target.load_state_dict(model.actor.state_dict())

noises = iter(given["noise"])
torch.distributions.normal._standard_normal = lambda *shape, **options: next(noises)
torch.Tensor.normal_ = lambda self, mean, std: next(noises) * std
model.replay_buffer.sample = lambda *size, **options: ReplayBufferSamples(
    given["obs"], given["action"], given["next_obs"], 0 * given["reward"], given["reward"], given["discount"]
)
model.set_logger(Logger(None, []))
losses = []
for _ in range(4):
    model.train(gradient_steps=1)
    losses.append(model.logger.name_to_value["train/critic_loss"])

result = {"losses": losses, "target": model.critic_target.q_networks[0][0].weight.T.detach()}
for name, parts in layers.items():
    result[f"{name}.weight"] = torch.cat([layer.weight for layer in parts]).T.detach()
    result[f"{name}.bias"] = torch.cat([layer.bias for layer in parts]).detach()
np.savez(path, **result, **({"log_temperature": model.log_ent_coef.detach()} if algo == "sac" else {}))
