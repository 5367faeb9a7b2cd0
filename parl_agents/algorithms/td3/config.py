from dataclasses import dataclass

from parl_agents.config import COUNT, NON_NEGATIVE, ControlConfig, setting


@dataclass
class Config(ControlConfig):
    """Defaults for any environment. presets.json has tuned settings. Actions span -1 to 1."""

    action_noise: float = setting(0.2, NON_NEGATIVE, "the standard deviation of the noise that explores")
    target_noise: float = setting(0.2, NON_NEGATIVE, "that of the noise that smooths the target's action")
    noise_clip: float = setting(0.5, NON_NEGATIVE, "the limit on that noise")
    policy_delay: int = setting(2, COUNT, "updates of the critics for each of the actor and the targets")
