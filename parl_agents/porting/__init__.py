"""Running old PARL scripts unedited, and reading them for what to change."""

from parl_agents.porting.launch.start import enable

__all__ = ["enable"]
