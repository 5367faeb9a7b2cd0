"""Adapting PARL 2.0's PPO calls to today's PPO. Its models returned `mean, log_std`, and no flag said so."""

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
    twin = _twin(ppo, batch[0]) if batch else None
    if not twin:
        return original(ppo, *batch, **options)
    obs, action, *columns = batch
    losses = original(twin, obs, action, *(column.flatten() for column in columns))
    return tuple(paddle.to_tensor([loss]).numpy() for loss in losses)


def _twin(ppo: Any, obs: paddle.Tensor) -> Any:
    """A copy of `ppo` that shares its optimiser and behaves as in PARL 2.0. None for a newer script."""
    if "_twin" not in vars(ppo):
        ppo._twin = None
        if not ppo.continuous_action and isinstance(ppo.model.policy(obs), tuple):
            note("old-ppo")

            def policy(obs: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
                mean, log_std = ppo.model.policy(obs)
                return mean, log_std.exp()

            twin = ppo._twin = copy.copy(ppo)
            twin.model = SimpleNamespace(policy=policy, value=ppo.model.value)
            twin.continuous_action = True
            twin.norm_adv = False
    return ppo._twin
