from dataclasses import dataclass
from typing import ClassVar

from parl_agents.config import BELOW_ONE, SWITCH, OnlineConfig, setting


@dataclass
class Config(OnlineConfig):
    """Defaults for any environment. presets.json has the settings for CartPole and the tutorial."""

    unit: ClassVar[str] = "episodes"

    episodes: int | None = 10_000
    num_envs: int = 32  # each plays one episode per update
    hidden: tuple[int, ...] = (64,)
    lr: float = 0.01
    eval_every: int = 320
    eval_episodes: int = 20
    momentum: float = setting(0.9, BELOW_ONE, "Adam's beta1; with large batches, 0 reacts sooner")
    baseline: bool = setting(True, SWITCH, "subtract the mean return at each time step, and rescale")
