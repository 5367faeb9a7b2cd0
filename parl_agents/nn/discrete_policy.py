"""Prepares a network of action probabilities for a run: the built-in one or a user's, under any mask."""

from collections.abc import Callable
from typing import Any

from paddle.nn import functional as F

from parl_agents.compat import parl
from parl_agents.nn.contract import Method, Output, build_model
from parl_agents.nn.fused import fuse_layers
from parl_agents.nn.masking import masked


def discrete_policy(encoder: Any, built_in: Callable[[int, int], parl.Model], own: Any = None) -> parl.Model:
    """Build `own(obs_dim, act_dim)` and check it on a trial batch, or else build `built_in` likewise."""
    (obs_dim,) = encoder.model_shape
    act_dim = encoder.act_dim
    if own:
        obs = {"obs": (obs_dim,)}
        forward = Method(obs, [Output("probabilities", [act_dim], sums_to_one=True)])
        logits = Method(obs, [Output("logits", [act_dim])], optional=True, as_forward=F.softmax)
        network = build_model(own, {"obs_dim": obs_dim, "act_dim": act_dim}, forward=forward, logits=logits)
    else:
        network = built_in(obs_dim, act_dim)
        fuse_layers(network)
    return masked(network, encoder, probabilities=True)
