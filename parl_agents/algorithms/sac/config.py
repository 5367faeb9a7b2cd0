from dataclasses import dataclass

from parl_agents.config import NUMBER, POSITIVE, ControlConfig, setting


@dataclass
class Config(ControlConfig):
    """Defaults for any environment. presets.json has tuned settings."""

    temperature: float = setting(
        0.05, POSITIVE, "the initial entropy coefficient, alpha, which is then learned"
    )
    target_entropy: float = setting(-1.0, NUMBER, "the policy's target entropy, per action dimension")
