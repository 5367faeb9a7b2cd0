"""Temporally correlated exploration. Each actor has its own state for it."""

import math

import numpy as np

GREEDY = -1  # in place of a random action
WARM_UP_PERSISTENCE = 0.95  # correlated random actions reach far more states than independent ones


def sampling_options(is_warming_up: bool, persistence: float) -> dict[str, bool | float]:
    """The keywords for the `sample` of SAC and TD3."""
    return {"at_random": is_warming_up, "persistence": WARM_UP_PERSISTENCE if is_warming_up else persistence}


class Noise:
    """Standard normal noise. `persistence` is its correlation between steps, which explores further."""

    def __init__(self) -> None:
        self.last = np.zeros(0, np.float32)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], persistence: float = 0.0) -> np.ndarray:
        fresh = rng.standard_normal(shape, np.float32)
        if not persistence:
            return fresh
        kept: np.ndarray = fresh
        if self.last.shape == shape:
            kept = persistence * self.last + math.sqrt(1 - persistence**2) * fresh
        self.last = kept
        return kept


class Repeats:
    """Repeats an epsilon-greedy choice for several steps, to reach states that independent draws do not.

    See Dabney et al., 2020. Only every fourth row repeats, as some tasks need a new action at each step.
    """

    def __init__(self) -> None:
        self.last = np.empty(0, np.int64)

    def apply(
        self, chosen: np.ndarray, persistence: float, allowed: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        """`chosen` holds a random action or GREEDY for each row."""
        rows = np.arange(len(chosen))
        if self.last.shape == chosen.shape:
            is_kept = (rng.random(len(chosen)) < persistence) & (rows % 4 == 1)
            if allowed is not None:
                is_kept &= (self.last == GREEDY) | allowed[rows, self.last]
            chosen = np.where(is_kept, self.last, chosen)
        self.last = chosen
        return chosen
