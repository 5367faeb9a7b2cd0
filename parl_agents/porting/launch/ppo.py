"""PARL 2.0's interface to PPO, on today's. Its models gave `mean, log_std`, with no flag to say so."""

import copy
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import paddle

from parl_agents.porting.notes import note

Original = Callable[..., Any]


def sample(original: Original, ppo: Any, obs: paddle.Tensor) -> Any:
    if not (twin := _twin(ppo, obs)):
        return original(ppo, obs)
    value, action, log_prob, _ = original(twin, obs)
    return value, action, log_prob.unsqueeze(-1)


def predict(original: Original, ppo: Any, obs: paddle.Tensor) -> Any:
    return original(_twin(ppo, obs) or ppo, obs)


def learn(original: Original, ppo: Any, *batch: Any, **options: Any) -> Any:
    if not (twin := batch and _twin(ppo, batch[0])):
        return original(ppo, *batch, **options)
    obs, action, *columns = batch
    losses = original(twin, obs, action, *(column.flatten() for column in columns))
    return tuple(paddle.to_tensor([loss]).numpy() for loss in losses)


def _twin(ppo: Any, obs: paddle.Tensor) -> Any:
    """The same algorithm and optimiser, set as 2.0's was. None if the script is written for today's."""
    if "_twin" not in vars(ppo):
        ppo._twin = None
        if not ppo.continuous_action and isinstance(ppo.model.policy(obs), tuple):
            note("old-ppo")

            def policy(obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
                mean, log_std = ppo.model.policy(obs)
                return mean, log_std.exp()

            twin = ppo._twin = copy.copy(ppo)
            twin.model = SimpleNamespace(policy=policy, value=ppo.model.value)
            twin.continuous_action, twin.norm_adv = True, False
    return ppo._twin
