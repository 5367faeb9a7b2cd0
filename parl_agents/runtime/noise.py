"""Exploration noise for continuous actions."""

import math

import numpy as np

WARM_UP_PERSISTENCE = 0.95  # random play that drifts gets much further than jitter does


class Noise:
    """Standard normal. With `persistence` it drifts, which carries a body further than jitter does."""

    def __init__(self) -> None:
        self.last = np.zeros(0, np.float32)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], persistence: float = 0.0) -> np.ndarray:
        fresh = rng.standard_normal(shape, np.float32)
        if not persistence:
            return fresh
        kept = (
            persistence * self.last + math.sqrt(1 - persistence**2) * fresh
            if self.last.shape == shape
            else fresh
        )
        self.last = kept
        return kept
