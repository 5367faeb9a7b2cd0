from dataclasses import dataclass

from parl_agents.config import (
    BELOW_ONE,
    COUNT,
    FRACTION,
    SWITCH,
    ReplayConfig,
    setting,
)


@dataclass
class Config(ReplayConfig):
    """Defaults for any environment. presets.json has tuned settings."""

    steps: int | None = 100_000
    hidden: tuple[int, ...] = (128, 128)
    num_envs: int = 8
    eval_every: int | None = None
    gradient_steps: int = 4
    log_every: int = 500
    sync_every: int = setting(256, COUNT, "environment steps between updates of the target network")
    n_step: int = setting(3, COUNT, "rewards summed before bootstrapping", most=10_000)
    cut_returns: bool = setting(
        True, SWITCH, "cut an n-step return short before an action that was not greedy", before=False
    )
    exploration_steps: int = setting(20_000, COUNT, "steps over which epsilon falls from 1")
    final_epsilon: float = setting(
        0.05, FRACTION, "the probability of a random action after --exploration-steps"
    )
    persistence: float = setting(
        0.95,
        BELOW_ONE,
        "the chance that a random action is repeated, in every fourth environment",
        before=0.0,
    )
    dueling: bool = setting(
        False, SWITCH, "use a dueling network, with separate heads for value and advantage", shapes=True
    )
    prioritized: bool = setting(
        False, SWITCH, "use prioritised replay, which samples large TD errors more often"
    )
    priority_exponent: float = setting(0.6, FRACTION, "alpha of prioritised replay; 0 samples uniformly")
    correction_steps: int = setting(
        100_000, COUNT, "steps over which prioritised replay's importance-sampling beta grows from 0.4 to 1"
    )
