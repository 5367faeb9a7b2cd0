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
    sync_every: int = setting(256, COUNT, "steps between copies to the target network")
    n_step: int = setting(3, COUNT, "rewards summed before bootstrapping", most=10_000)
    cut_returns: bool = setting(
        True, SWITCH, "end that sum before an action that was not the greedy one", before=False
    )
    exploration_steps: int = setting(20_000, COUNT, "steps over which epsilon falls from 1")
    final_epsilon: float = setting(0.05, FRACTION, "the share of random actions after that")
    persistence: float = setting(
        0.95,
        BELOW_ONE,
        "the chance that a random action is repeated, in every fourth environment",
        before=0.0,
    )
    dueling: bool = setting(
        False, SWITCH, "learn a state's value apart from each action's advantage", shapes=True
    )
    prioritized: bool = setting(False, SWITCH, "replay steps with large errors more often")
    priority_exponent: float = setting(0.6, FRACTION, "how much more often: 0 is uniform")
    correction_steps: int = setting(
        100_000, COUNT, "steps over which the weights that undo that bias grow from 0.4 to all of it"
    )
