"""The commands as Python functions. Import them from `parl_agents`."""

from parl_agents import compat  # noqa: F401  (first, as it quiets Paddle's import)
from parl_agents.api.evaluating import evaluate
from parl_agents.api.loading import export, load_agent
from parl_agents.api.training import train

__all__ = ["evaluate", "export", "load_agent", "train"]
