"""Reinforcement learning on PaddlePaddle and PARL."""

from typing import TYPE_CHECKING

from parl_agents import extras, startup

if TYPE_CHECKING:
    from parl_agents.api import evaluate, export, load_agent, train
    from parl_agents.envs.checking import check

__all__ = ["check", "evaluate", "export", "load_agent", "train"]
# So that `parl_agents.envs`, `parl_agents.data` and --help work without Paddle.
__getattr__ = extras.on_first_use(
    __name__, check="envs.checking", evaluate="api", export="api", load_agent="api", train="api"
)

startup.choose_matrix_kernel()
