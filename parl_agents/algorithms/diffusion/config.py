from dataclasses import KW_ONLY, dataclass

from parl_agents.config import BELOW_ONE, FRACTION, setting, up_to
from parl_agents.errors import InputError
from parl_agents.imitation.config import ImitationConfig

LEVELS = up_to(10_000)


@dataclass
class Config(ImitationConfig):
    """Defaults for any dataset. presets.json has tuned settings. `steps` counts gradient updates."""

    steps: int | None = 20_000
    hidden: tuple[int, ...] = ()  # two residual blocks, whose width follows the action sequence's size
    eval_every: int = 2000
    obs_horizon: int = 2
    pred_horizon: int = 16
    action_horizon: int = 8
    noise_levels: int = setting(100, LEVELS, "steps of the DDPM noise schedule")
    sampling_steps: int = setting(10, LEVELS, "DDIM steps from noise to actions")
    ema_decay: float = setting(
        0.999, BELOW_ONE, "the decay of the weights' moving average, which the policy acts with"
    )
    temperature: float = setting(
        1.0, FRACTION, "the scale of the noise that predict starts from; lower gives more typical actions"
    )
    _: KW_ONLY
    noise_draws: int = setting(
        1, up_to(64), "noise samples for each window in a batch; they share one pass of the image encoder"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sampling_steps > self.noise_levels:
            raise InputError(f"--sampling-steps can be at most --noise-levels, which is {self.noise_levels}")
