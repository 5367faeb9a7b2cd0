from dataclasses import dataclass

from parl_agents.imitation.config import ImitationConfig


@dataclass
class Config(ImitationConfig):
    """Defaults for any dataset. presets.json has tuned settings. `steps` counts gradient updates."""

    steps: int | None = 5000
    hidden: tuple[int, ...] = (128, 128)
    eval_every: int = 500
