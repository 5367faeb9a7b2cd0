"""Converting a Stable-Baselines3 model with an MLP policy to a checkpoint of our matching algorithm."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import MultiBinary

from parl_agents.envs.encoder import Encoder
from parl_agents.envs.spaces import Spaces
from parl_agents.errors import InputError
from parl_agents.files import user_path
from parl_agents.runtime.agent import BaseAgent
from parl_agents.storage import sb3
from parl_agents.transforms.normalization import WARM_UP
from parl_agents.types import State

Layer = tuple[np.ndarray, np.ndarray]
NO_STATISTICS = "none"
# For each network of each of our algorithms, Stable-Baselines3's names for its layers, in order.
NETWORKS = {
    "ppo": {
        "actor": ["mlp_extractor.shared_net", "mlp_extractor.policy_net", "action_net"],
        "critic": ["mlp_extractor.shared_net", "mlp_extractor.value_net", "value_net"],
    },
    "dqn": {"layers": ["q_net.q_net"]},
    "sac": {"actor": ["actor.latent_pi", "actor.mu"], "critic1": ["critic.qf0"], "critic2": ["critic.qf1"]},
    "td3": {"actor": ["actor.mu"], "critic1": ["critic.qf0"], "critic2": ["critic.qf1"]},
}


def as_checkpoint(
    path: Path, statistics: str | None, builder_for: Callable[[State], Callable[[Encoder], BaseAgent]]
) -> State:
    archive = sb3.read_archive(path)
    algo = _algorithm(path, archive)
    networks = {name: _layers(archive, *parts) for name, parts in NETWORKS[algo].items()}
    policy = next(iter(networks.values()))
    config: State = {"env": None, "wrap": [], "hidden": [len(bias) for _, bias in policy[:-1]]}
    config["gamma"] = archive.settings["gamma"]
    if algo == "ppo":
        config["activation"] = _activation(archive, algo)
    else:  # its Q-values are in unscaled rewards, and must stay so for --init
        config["auto_scale"] = False
    if algo == "sac":
        policy[-1] = _joined(policy[-1], *_layers(archive, "actor.log_std"))
    if isinstance(archive.action, MultiBinary):  # SB3 has one logit for each bit, and we have two
        weight, bias = (np.stack([0 * part, part], -1).reshape(*part.shape[:-1], -1) for part in policy[-1])
        policy[-1] = weight, bias

    encoder = Encoder(Spaces(archive.observation, archive.action), observed={"obs": None})
    if algo in ("sac", "td3"):
        encoder.require_bounded(algo)
    if found := _statistics(path, statistics, archive, algo):
        encoder.standardize(found.clip)
        encoder.statistics["obs"].merge(found.mean.ravel(), found.var.ravel(), max(found.count, WARM_UP + 1))
        config["wrap"] = ["ObsNorm"]
    header = {"algo": algo, "config": config, "model": None, "preset": None}
    agent = builder_for(header)(encoder)
    _give_weights(agent.alg, networks, archive)
    return header | {"encoder": encoder.state_dict(), "agent": agent.state_dict()}


def _algorithm(path: Path, archive: sb3.Archive) -> str:
    algo = archive.algorithm
    has_extractor = any("features_extractor" in name for name in archive.weights)
    if not algo:
        reason = f"the policy of {archive.policy_module}"
    elif has_extractor or Spaces(archive.observation, archive.action).has_images:
        reason = "images or a features extractor"
    elif archive.settings.get("use_sde") and (algo == "sac" or archive.policy_settings.get("squash_output")):
        reason = "squashed gSDE"
    elif (activation := _activation(archive, algo)) not in ("relu", "tanh" if algo == "ppo" else "relu"):
        reason = f"the activation {activation}"
    elif len(_layers(archive, *next(iter(NETWORKS[algo].values())))) < 2:
        reason = "no hidden layer"
    else:
        return algo
    raise InputError(
        f"{path} is a Stable-Baselines3 model with {reason}. Only the MlpPolicy of PPO, A2C, DQN, SAC and "
        "TD3 is read, with ReLU, or for PPO and A2C tanh. Record its episodes there, and clone it with bc"
    )


def _activation(archive: sb3.Archive, algo: str) -> str:
    default = "tanh" if algo == "ppo" else "relu"
    given = archive.policy_settings.get("activation_fn")
    return getattr(given, "name", "of your own").lower() if given else default


def _layers(archive: sb3.Archive, *parts: str) -> list[Layer]:
    """The (weight, bias) pairs under these names. Weights are transposed from PyTorch's [out, in]."""
    names = [
        name.removesuffix(".weight")
        for part in parts
        for name in archive.weights
        if name.startswith(f"{part}.") and name.endswith(".weight")
    ]
    return [(archive.weights[f"{name}.weight"].T, archive.weights[f"{name}.bias"]) for name in names]


def _joined(first: Layer, second: Layer) -> Layer:
    return np.hstack([first[0], second[0]]), np.hstack([first[1], second[1]])


def _give_weights(algorithm: Any, networks: dict[str, list[Layer]], archive: sb3.Archive) -> None:
    """Copy the layers into our model. A critic whose widths differ from ours keeps its initial weights."""
    model = algorithm.model
    for name, layers in networks.items():
        ours = getattr(model, name).parameters()
        theirs = [part for layer in layers for part in layer]
        if "critic" not in name or [each.shape for each in ours] == [list(each.shape) for each in theirs]:
            for weight, values in zip(ours, theirs, strict=True):
                weight.set_value(np.ascontiguousarray(values))
    if (log_std := archive.weights.get("log_std")) is not None and log_std.ndim == 1:
        model.log_std.set_value(log_std)
    if hasattr(algorithm, "target_model"):
        algorithm.target_model.set_state_dict(model.state_dict())


def _statistics(path: Path, named: str | None, archive: sb3.Archive, algo: str) -> sb3.Statistics | None:
    if named is None:
        _check_none_needed(path, archive, algo)
    found = None if named in (None, NO_STATISTICS) else sb3.read_statistics(user_path(str(named)))
    if found and found.mean.shape != archive.observation.shape:
        raise InputError(
            f"{named} has statistics of the shape {found.mean.shape}, and {path} observes "
            f"{archive.observation.shape}; name the file that was saved with it"
        )
    return found


def _check_none_needed(path: Path, archive: sb3.Archive, algo: str) -> None:
    """Refuse a model that seems to need VecNormalize's statistics.

    PPO and A2C store an original observation only under VecNormalize. The other algorithms' files do not
    show it, so the only sign is a statistics file nearby.
    """
    near = sorted([*path.parent.glob("*.pkl"), *path.parent.glob("*/vecnormalize.pkl")])
    beside = next((file for file in near if file.is_file() and sb3.is_statistics(file)), None)
    if algo == "ppo" and archive.settings.get("_last_original_obs"):
        cause = "was trained under VecNormalize"
    elif algo != "ppo" and beside:
        cause = "has VecNormalize's statistics beside it"
    else:
        return
    raise InputError(
        f"{path} {cause}, and plays wrongly without the right ones. Name both, as "
        f"{path}+{beside or 'vecnormalize.pkl'}; or if its observations were not normalised, as "
        f"{path}+{NO_STATISTICS}"
    )
