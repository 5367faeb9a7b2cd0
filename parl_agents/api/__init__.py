"""The commands as Python functions. Import them from `parl_agents`."""

from typing import TYPE_CHECKING

from parl_agents import compat  # noqa: F401  (first, as it quiets Paddle's import)
from parl_agents.extras import on_first_use

if TYPE_CHECKING:
    from parl_agents.api.evaluating import evaluate
    from parl_agents.api.exporting import export
    from parl_agents.api.loading import load_agent
    from parl_agents.api.training import train

__all__ = ["evaluate", "export", "load_agent", "train"]
__getattr__ = on_first_use(
    __name__, evaluate="evaluating", export="exporting", load_agent="loading", train="training"
)
