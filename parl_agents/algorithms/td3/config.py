from dataclasses import dataclass

from parl_agents.config import COUNT, NON_NEGATIVE, ControlConfig, setting


@dataclass
class Config(ControlConfig):
    """Defaults for any environment. presets.json has tuned settings. Actions span -1 to 1."""

    action_noise: float = setting(0.2, NON_NEGATIVE, "the standard deviation of the exploration noise")
    target_noise: float = setting(
        0.2, NON_NEGATIVE, "the standard deviation of the target policy's smoothing noise"
    )
    noise_clip: float = setting(0.5, NON_NEGATIVE, "the limit on the size of the smoothing noise")
    policy_delay: int = setting(
        2, COUNT, "critic updates for each update of the actor and the target networks"
    )
