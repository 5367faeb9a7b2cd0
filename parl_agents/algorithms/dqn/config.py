from dataclasses import dataclass

from parl_agents.config import (
    COUNT,
    FRACTION,
    MAX_REPEATS,
    MAX_STEPS_AT_ONCE,
    NATURAL,
    POSITIVE,
    OnlineConfig,
    setting,
)


@dataclass
class Config(OnlineConfig):
    """Defaults for any environment. presets.json has tuned settings. Steps count all lanes together."""

    steps: int | None = 100_000
    hidden: tuple[int, ...] = (128, 128)
    eval_every: int = 5000
    log_every: int = 500
    batch_size: int = setting(64, COUNT, "steps in each update", most=MAX_STEPS_AT_ONCE)
    max_grad_norm: float = setting(10.0, POSITIVE, "the limit on the norm of all gradients together")
    buffer_size: int = setting(100_000, COUNT, "transitions kept for replay")
    learning_starts: int = setting(1000, NATURAL, "steps of random play before the first update")
    train_every: int = setting(16, COUNT, "steps between rounds of learning", most=MAX_STEPS_AT_ONCE)
    gradient_steps: int = setting(8, COUNT, "updates in each round", most=MAX_REPEATS)
    sync_every: int = setting(500, COUNT, "steps between copies to the target network")
    n_step: int = setting(3, COUNT, "rewards summed before bootstrapping", most=10_000)
    exploration_steps: int = setting(20_000, COUNT, "steps over which epsilon falls from 1")
    final_epsilon: float = setting(0.05, FRACTION, "the share of random actions after that")
