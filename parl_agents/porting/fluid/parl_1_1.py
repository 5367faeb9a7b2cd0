"""The names and arguments that PARL 1.1 had, on the classes of 1.4."""

import sys
from collections.abc import Callable
from typing import Any

from parl_agents.compat import parl
from parl_agents.porting.launch.patching import around

Original = Callable[..., Any]
_STOCK = {"dqn": "DQN", "policy_gradient": "PolicyGradient", "ddpg": "DDPG"}


def patch(core: Any, algorithms: Any) -> None:
    parl.framework = core
    sys.modules.update(
        {
            "parl.layers": core.layers,
            "parl.plutils": core.plutils,
            "parl.framework": core,
            "parl.framework.policy_distribution": core.policy_distribution,
            **{
                f"parl.framework.{name}_base": getattr(core, name) for name in ("model", "algorithm", "agent")
            },
            **{f"parl.algorithms.{name}": getattr(algorithms, name) for name in _STOCK},
        }
    )
    core.Model.sync_params_to = _sync_params_to
    core.Model.parameter_names = property(core.Model.parameters)
    around(core.Algorithm, "__init__")(_keep_hyperparas)
    for name in _STOCK.values():
        kind = getattr(algorithms, name)
        around(kind, "__init__")(_unpack_hyperparas)
        kind.define_predict, kind.define_learn = kind.predict, kind.learn


def _sync_params_to(
    model: Any, target_net: Any, gpu_id: Any = None, decay: float = 0.0, **hints: Any
) -> None:
    model.sync_weights_to(target_net, decay)


def _keep_hyperparas(original: Original, algorithm: Any, model: Any = None, hyperparas: Any = None) -> None:
    original(algorithm, model)
    algorithm.hp = hyperparas


def _unpack_hyperparas(
    original: Original, algorithm: Any, model: Any, *arguments: Any, **options: Any
) -> None:
    hyperparas = arguments[0] if arguments else options.get("hyperparas")
    if not isinstance(hyperparas, dict):
        return original(algorithm, model, *arguments, **options)
    known = {"action_dim": "act_dim"} | {
        name: name for name in ("gamma", "lr", "tau", "actor_lr", "critic_lr")
    }
    original(algorithm, model, **{known[name]: hyperparas[name] for name in known.keys() & hyperparas})
    if sync := getattr(algorithm, "sync_target", None):  # its first argument was then a GPU's number
        algorithm.sync_target = lambda gpu_id=None, *later, **named: sync(*later, **named)
