from dataclasses import dataclass
from typing import ClassVar

from parl_agents.config import COUNT, DISCOUNT, NON_NEGATIVE, Rule, one_of, setting
from parl_agents.errors import InputError
from parl_agents.imitation.config import ImitationConfig

EXPECTILE = Rule(float, "at least 0.5 and below 1", lambda value: 0.5 <= value < 1)


@dataclass
class Config(ImitationConfig):
    """Defaults for any dataset. `steps` counts gradient updates."""

    imitates: ClassVar[bool] = False

    steps: int | None = 20_000
    hidden: tuple[int, ...] = (128, 128)
    eval_every: int = 2000
    validation: float = 0.0
    gamma: float = setting(0.99, DISCOUNT, "the discount")
    n_step: int = setting(1, COUNT, "rewards summed before bootstrapping", most=1000)
    tau: float = setting(0.005, DISCOUNT, "the rate of the target critics' Polyak update")
    expectile: float = setting(
        0.8,
        EXPECTILE,
        "the expectile of Q that the state value learns; 0.5 is the mean, and near 1 the maximum",
    )
    beta: float = setting(
        3.0, NON_NEGATIVE, "the inverse temperature of the advantage weights; 0 is behaviour cloning"
    )
    endings: str | None = setting(
        None,
        one_of("terminated", "truncated"),
        "how episodes end, if the dataset does not say: terminated or truncated",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.obs_horizon, self.pred_horizon) != (1, 1) or self.frame not in ("world", "raw"):
            raise InputError("iql values one step at a time; leave out the horizons and --frame")
