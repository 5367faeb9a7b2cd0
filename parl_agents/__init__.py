"""Reinforcement learning on PaddlePaddle and PARL."""

import importlib
from typing import TYPE_CHECKING, Any

from parl_agents import moved, startup

if TYPE_CHECKING:
    from parl_agents.api import evaluate, export, load_agent, train
    from parl_agents.envs.checking import check

__all__ = ["check", "evaluate", "export", "load_agent", "train"]

startup.choose_matrix_kernel()
moved.install()


def __getattr__(name: str) -> Any:
    # On first use, so that `parl_agents.envs`, `parl_agents.data` and --help work without Paddle.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(
        importlib.import_module(f"parl_agents.{'envs.checking' if name == 'check' else 'api'}"), name
    )
