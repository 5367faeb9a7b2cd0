"""Reinforcement learning on PaddlePaddle and PARL."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parl_agents.api import evaluate, export, load_agent, train

__all__ = ["evaluate", "export", "load_agent", "train"]


def __getattr__(name: str) -> Any:
    # On first use, so that `parl_agents.envs`, `parl_agents.data` and --help work without Paddle.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from parl_agents.startup import choose_matrix_kernel

    choose_matrix_kernel()
    from parl_agents import api

    return getattr(api, name)
